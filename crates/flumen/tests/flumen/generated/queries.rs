//! Whole queries: `WITH`, the clauses of a `SELECT`, set operations and limits.

use super::scope::{GeneratedQuery, QueryGenerator, SqlValue, comma_list};
use super::tables::SqlType;

impl QueryGenerator {
    /// A query that may start with `WITH`.
    pub fn statement(&mut self) -> GeneratedQuery {
        let mut definitions = Vec::new();
        while self.nests(0.15) {
            let name = self.fresh_name("w");
            let query = if self.chance(0.3) {
                self.recursion(&name)
            } else {
                self.query()
            };
            let hint = self.pick(&["", "", "MATERIALIZED ", "NOT MATERIALIZED "]);
            definitions.push(format!("{name} AS {hint}({})", query.sql));
            self.named.push((name, query.fields));
        }
        let mut query = self.query();
        if !definitions.is_empty() {
            query.sql = format!("WITH RECURSIVE {} {}", definitions.join(", "), query.sql);
        }
        query
    }

    /// Walks from row to row of a table, a few times or until it finds nothing new.
    fn recursion(&mut self, name: &str) -> GeneratedQuery {
        let first = self.file_table();
        let next = self.file_table();
        let value = self.pick(&first.scope);
        let fields = vec![
            SqlValue::new(self.fresh_name("c"), value.sql_type),
            SqlValue::new(self.fresh_name("c"), SqlType::Int),
        ];
        let [own, depth] = [0, 1].map(|at| format!("{name}.{}", fields[at].sql));
        let link = self.link(&[SqlValue::new(own, value.sql_type)], &next.scope, 0.2);
        let found = self.field(&next.scope, value.sql_type);
        let found = found.unwrap_or_else(|| format!("{name}.{}", fields[0].sql));
        let (operator, deeper) = if self.chance(0.5) {
            ("UNION ALL", format!("{depth} + 1"))
        } else {
            ("UNION", format!("({depth} + 1) % 2"))
        };
        let sql = format!(
            "SELECT {} AS {}, 0 AS {} FROM {} {operator} \
             SELECT {found}, {deeper} FROM {name} JOIN {} ON {link} WHERE {depth} < 2",
            value.sql, fields[0].sql, fields[1].sql, first.sql, next.sql
        );
        GeneratedQuery::unordered(sql, fields)
    }

    pub fn query(&mut self) -> GeneratedQuery {
        let mut query = self.select(None);
        while self.nests(0.12) {
            let operators = ["UNION ALL", "UNION ALL", "UNION", "INTERSECT", "EXCEPT"];
            let mut operator = self.pick(&operators).to_owned();
            if !operator.starts_with("UNION") && self.chance(0.4) {
                operator += " ALL";
            }
            let right = self.select(Some(&query.fields));
            query.sql = format!("({}) {operator} ({})", query.sql, right.sql);
        }
        if self.chance(0.45) {
            let mut keys = Vec::new();
            let mut fields = query.fields.clone();
            while !fields.is_empty() && (keys.is_empty() || self.is_portable || self.chance(0.3)) {
                let field = fields.swap_remove(self.below(fields.len()));
                keys.push(field.sql + self.direction());
            }
            query.sql += &format!(" ORDER BY {}", keys.join(", "));
            query.is_ordered = true;
        }
        if (query.is_ordered || !self.is_portable) && self.chance(0.45) {
            query.sql += self.pick(&[" LIMIT 1", " LIMIT 3", " LIMIT 5", " LIMIT 5", ""]);
            query.sql += self.pick(&["", "", " OFFSET 1", " OFFSET 2"]);
        }
        query
    }

    /// A SELECT, whose fields have the types of `like` if that is given.
    fn select(&mut self, like: Option<&[SqlValue]>) -> GeneratedQuery {
        let from = self.joins();
        let mut scope = from.scope;
        let mut conditions = Vec::from_iter(self.tie(&scope, 0.3));
        if self.chance(0.55) {
            conditions.push(format!("({})", self.condition(&scope)));
        }
        let mut clauses = String::new();
        let is_grouped = self.chance(0.3);
        if is_grouped {
            scope = self.group(&scope, &mut clauses);
        }
        let mut items = Vec::new();
        let mut fields = Vec::new();
        let mut may_order_ties = true;
        // The items that later ones, and `WHERE`, may name.
        let mut aliases = Vec::new();
        for position in 0..like.map_or(1 + self.below(4), <[_]>::len) {
            let mut is_plain = false;
            let value = if let Some(like) = like {
                let sql_type = like[position].sql_type;
                SqlValue::new(self.value(&scope, sql_type, 1), sql_type)
            } else if self.chance(0.15) {
                let call = self.window_call(&scope, may_order_ties);
                may_order_ties = !self.is_portable;
                call
            } else if !is_grouped && self.nests(0.15) {
                self.subquery_value(&scope)
            } else if self.chance(0.1) {
                self.nested_value(&scope)
            } else {
                is_plain = !is_grouped;
                self.any_value(&[&scope[..], &aliases].concat(), 2)
            };
            let name = if position == 0 && value.sql_type == SqlType::Int {
                "k".into()
            } else {
                self.fresh_name("c")
            };
            items.push(format!("{} AS {name}", value.sql));
            let field = SqlValue::new(name, value.sql_type);
            if is_plain && field.sql != "k" && self.chance(0.4) {
                aliases.push(field.clone());
            }
            fields.push(field);
        }
        if !aliases.is_empty() && self.chance(0.4) {
            conditions.push(self.value(&aliases, SqlType::Bool, 1));
        }
        if !conditions.is_empty() {
            clauses = format!(" WHERE {}{clauses}", conditions.join(" AND "));
        }
        if self.chance(0.05) {
            let call = self.window_call(&scope, false);
            let test = self.value(std::slice::from_ref(&call), SqlType::Bool, 1);
            clauses += &format!(" QUALIFY {test} OR {} IS NULL", call.sql);
        }
        let distinct = if self.chance(0.12) { "DISTINCT " } else { "" };
        let select = format!("SELECT {distinct}{}", items.join(", "));
        let sql = if self.chance(0.1) {
            format!("FROM {} {select}{clauses}", from.sql)
        } else {
            format!("{select} FROM {}{clauses}", from.sql)
        };
        GeneratedQuery::unordered(sql, fields)
    }

    /// Adds `GROUP BY` and `HAVING`, and returns the keys and some aggregates.
    fn group(&mut self, scope: &[SqlValue], clauses: &mut String) -> Vec<SqlValue> {
        let mut keys: Vec<SqlValue> = Vec::new();
        for _ in 0..self.below(3) {
            let key = self.any_value(scope, 1);
            let reads_field = scope.iter().any(|field| key.sql.contains(&field.sql));
            if reads_field && keys.iter().all(|known| known.sql != key.sql) {
                keys.push(key);
            }
        }
        let mut values = keys.clone();
        for _ in 0..=self.below(3) {
            values.push(self.aggregate_call(scope));
        }
        if keys.is_empty() {
            // This makes it a total even if no item calls an aggregate.
            *clauses += " HAVING count(*) >= 0";
            return values;
        }
        let list = comma_list(&keys);
        *clauses += &match self.below(8) {
            0 => format!(" GROUP BY ROLLUP ({list})"),
            1 => format!(" GROUP BY CUBE ({list})"),
            2 => format!(" GROUP BY GROUPING SETS (({list}), ({}))", keys[0].sql),
            _ => format!(" GROUP BY {list}"),
        };
        if self.chance(0.3) {
            *clauses += &format!(" HAVING {}", self.value(&values, SqlType::Bool, 1));
        }
        values
    }
}
