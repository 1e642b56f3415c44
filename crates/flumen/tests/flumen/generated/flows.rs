//! Flows of steps, each with a query that has the same rows.

use flumen::prelude::*;

use super::scope::{GeneratedQuery, QueryGenerator, SqlValue, comma_list};
use super::tables::{FIELDS, SqlType};

/// The fields have bare names, which no other flow's have.
#[derive(Clone)]
struct GeneratedFlow {
    pipe: Pipe,
    sql: String,
    fields: Vec<SqlValue>,
}

impl GeneratedFlow {
    fn names(&self) -> Vec<String> {
        names_of(&self.fields)
    }
}

fn names_of(fields: &[SqlValue]) -> Vec<String> {
    fields.iter().map(|field| field.sql.clone()).collect()
}

impl QueryGenerator {
    pub fn statement_or_flow(&mut self) -> GeneratedQuery {
        if !self.chance(0.15) {
            return self.statement();
        }
        let flow = self.steps();
        GeneratedQuery {
            steps: Some(flow.pipe),
            ..GeneratedQuery::unordered(flow.sql, flow.fields)
        }
    }

    fn steps(&mut self) -> GeneratedFlow {
        let mut flow = self.read_step();
        for _ in 0..=self.below(4) {
            flow = match self.below(10) {
                0 | 1 => self.filter_step(flow),
                2 | 3 => self.derive_step(flow),
                4 => self.group_step(flow),
                5 => self.top_step(flow),
                6 if self.nests(0.9) => self.merge_step(flow),
                7 | 8 if self.nests(0.9) => self.join_step(flow),
                _ => GeneratedFlow {
                    pipe: flow.pipe.distinct(flow.names()),
                    sql: format!("SELECT DISTINCT * FROM ({})", flow.sql),
                    ..flow
                },
            };
        }
        flow
    }

    fn read_step(&mut self) -> GeneratedFlow {
        let path = self.path();
        let mut pipe = Pipe::read(path.as_str());
        let mut items = Vec::new();
        let mut fields = Vec::new();
        for _ in 0..4 {
            let (field, sql_type) = self.pick(&FIELDS);
            let name = self.fresh_name("c");
            pipe = pipe.derive(&name, field);
            items.push(format!("{field} AS {name}"));
            fields.push(SqlValue::new(name, sql_type));
        }
        GeneratedFlow {
            pipe: pipe.select(names_of(&fields)),
            sql: format!("SELECT {} FROM '{path}'", items.join(", ")),
            fields,
        }
    }

    fn filter_step(&mut self, flow: GeneratedFlow) -> GeneratedFlow {
        let condition = self.value(&flow.fields, SqlType::Bool, 2);
        GeneratedFlow {
            pipe: flow.pipe.filter(condition.as_str()),
            sql: format!("SELECT * FROM ({}) WHERE {condition}", flow.sql),
            ..flow
        }
    }

    fn derive_step(&mut self, mut flow: GeneratedFlow) -> GeneratedFlow {
        for _ in 0..=self.below(3) {
            let value = match self.below(8) {
                0 | 1 => self.window_call(&flow.fields, false),
                2 => self.nested_value(&flow.fields),
                _ => self.any_value(&flow.fields, 2),
            };
            let name = self.fresh_name("c");
            flow.sql = format!("SELECT *, {} AS {name} FROM ({})", value.sql, flow.sql);
            flow.fields.push(SqlValue::new(&name, value.sql_type));
            flow.pipe = flow.pipe.derive(name, value.sql);
        }
        flow
    }

    fn group_step(&mut self, flow: GeneratedFlow) -> GeneratedFlow {
        let mut fields = flow.fields.clone();
        fields.retain(|_| self.chance(0.3));
        let keys = names_of(&fields);
        let mut items = keys.clone();
        let mut calls = Vec::new();
        for _ in 0..=self.below(3) {
            let call = self.aggregate_call(&flow.fields);
            let name = self.fresh_name("c");
            items.push(format!("{} AS {name}", call.sql));
            fields.push(SqlValue::new(&name, call.sql_type));
            calls.push((name, call.sql));
        }
        let (name, call) = calls.remove(0);
        let mut groups = flow.pipe.group_by(keys).every(name, call);
        for (name, call) in calls {
            groups = groups.every(name, call);
        }
        GeneratedFlow {
            pipe: groups.into(),
            sql: format!(
                "SELECT {} FROM ({}) GROUP BY ALL",
                items.join(", "),
                flow.sql
            ),
            fields,
        }
    }

    fn top_step(&mut self, flow: GeneratedFlow) -> GeneratedFlow {
        let count = 1 + self.below(3);
        let order = comma_list(&flow.fields);
        let (pipe, partition) = if self.chance(0.5) {
            (flow.pipe.sort(flow.names()).limit(count), String::new())
        } else {
            let key = self.pick(&flow.fields).sql;
            let groups = flow.pipe.group_by([key.as_str()]);
            (
                groups.top(count, flow.names()),
                format!("PARTITION BY {key}"),
            )
        };
        let number = format!("row_number() OVER ({partition} ORDER BY {order})");
        GeneratedFlow {
            pipe,
            sql: format!("SELECT * FROM ({}) QUALIFY {number} <= {count}", flow.sql),
            ..flow
        }
    }

    /// Both sides stem from one pipe, which is therefore shared.
    fn merge_step(&mut self, flow: GeneratedFlow) -> GeneratedFlow {
        let other = self.filter_step(flow.clone());
        GeneratedFlow {
            pipe: flow.pipe.merge([&other.pipe]),
            sql: format!("({}) UNION ALL ({})", flow.sql, other.sql),
            ..flow
        }
    }

    fn join_step(&mut self, left: GeneratedFlow) -> GeneratedFlow {
        let mut right = self.steps();
        let key = self.pick(&left.fields);
        let Some(right_key) = self.field(&right.fields, key.sql_type) else {
            return left;
        };
        let (how, kind) = self.pick(&[
            (How::Inner, "INNER"),
            (How::Left, "LEFT"),
            (How::Right, "RIGHT"),
            (How::Full, "FULL"),
            (How::Semi, "SEMI"),
            (How::Anti, "ANTI"),
            (How::Asof, "ASOF LEFT"),
        ]);
        let mut join = Join::on_pairs([(&key.sql, &right_key)]).how(how);
        let mut operator = "=";
        if how == How::Asof {
            // Engines choose differently among the rows of one time.
            right.fields.retain(|field| field.sql == right_key);
            right.pipe = right.pipe.select([&right_key]);
            right.sql = format!("SELECT {right_key} FROM ({})", right.sql);
            operator = ">=";
        } else if self.chance(0.3) {
            join = join.nulls_match();
            operator = "IS NOT DISTINCT FROM";
        }
        let mut fields = left.fields;
        if !matches!(how, How::Semi | How::Anti) {
            fields.extend(right.fields);
        }
        GeneratedFlow {
            pipe: left.pipe.join(&right.pipe, join),
            sql: format!(
                "SELECT * FROM ({}) {kind} JOIN ({}) ON {} {operator} {right_key}",
                left.sql, right.sql, key.sql
            ),
            fields,
        }
    }
}
