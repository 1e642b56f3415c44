//! Whole queries: tables, joins, subqueries, groups, set operations and limits.

use super::expressions::COMPARISONS;
use super::scope::{QueryGenerator, SqlValue, comma_list};
use super::tables::{FIELDS, SqlType, TABLES};

pub struct GeneratedQuery {
    pub sql: String,
    /// The names and types of the result's fields.
    fields: Vec<SqlValue>,
    pub is_ordered: bool,
}

/// A `FROM` clause, or a part of one.
struct FromClause {
    sql: String,
    scope: Vec<SqlValue>,
    /// Whether a bare `k` is exactly one field, so that `USING (k)` can follow.
    has_key: bool,
}

impl QueryGenerator {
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
        let FromClause { sql, mut scope, .. } = self.joins();
        let mut clauses = format!(" FROM {sql}");
        if self.chance(0.55) {
            clauses += &format!(" WHERE {}", self.condition(&scope));
        }
        let is_grouped = self.chance(0.3);
        if is_grouped {
            scope = self.group(&scope, &mut clauses);
        }
        let mut items = Vec::new();
        let mut fields = Vec::new();
        let mut may_order_ties = true;
        for position in 0..like.map_or(1 + self.below(4), <[_]>::len) {
            let value = if let Some(like) = like {
                let sql_type = like[position].sql_type;
                let sql = self.value(&scope, sql_type, 1);
                SqlValue { sql, sql_type }
            } else if self.chance(0.15) {
                let call = self.window_call(&scope, may_order_ties);
                may_order_ties = !self.is_portable;
                call
            } else if !is_grouped && self.nests(0.12) {
                self.scalar_subquery(&scope)
            } else {
                self.any_value(&scope, 2)
            };
            let name = if position == 0 && value.sql_type == SqlType::Int {
                "k".into()
            } else {
                self.fresh_name("c")
            };
            items.push(format!("{} AS {name}", value.sql));
            fields.push(SqlValue { sql: name, ..value });
        }
        let distinct = if self.chance(0.12) { "DISTINCT " } else { "" };
        GeneratedQuery {
            sql: format!("SELECT {distinct}{}{clauses}", items.join(", ")),
            fields,
            is_ordered: false,
        }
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

    fn joins(&mut self) -> FromClause {
        let mut left = self.table();
        while self.nests(0.4) {
            if self.chance(0.1) {
                self.join_lateral(&mut left);
                continue;
            }
            let right = self.table();
            let kind = self.pick(&["", "", "LEFT ", "LEFT ", "RIGHT ", "FULL ", "CROSS "]);
            let is_using = kind != "CROSS " && left.has_key && right.has_key && self.chance(0.25);
            left.scope.retain(|field| field.sql != "k");
            left.sql += &format!(" {kind}JOIN {}", right.sql);
            if is_using {
                left.sql += " USING (k)";
            } else if kind != "CROSS " {
                left.sql += &format!(" ON {}", self.link(&left.scope, &right.scope, 0.3));
                if self.chance(0.35) {
                    let both = [&left.scope[..], &right.scope].concat();
                    left.sql += &format!(" AND {}", self.value(&both, SqlType::Bool, 1));
                }
            }
            left.scope.extend(right.scope);
            left.has_key = is_using;
            if is_using {
                left.scope.push(SqlValue {
                    sql: "k".into(),
                    sql_type: SqlType::Int,
                });
            }
        }
        left
    }

    fn join_lateral(&mut self, left: &mut FromClause) {
        let is_total = self.chance(0.5);
        let rows = self.tied_rows(&left.scope, if is_total { 0.0 } else { 0.3 });
        let value = if is_total {
            self.aggregate_call(&rows.scope)
        } else {
            self.any_value(&rows.scope, 1)
        };
        let kind = self.pick(&["", "LEFT "]);
        let alias = self.fresh_name("a");
        let subquery = format!("SELECT {} AS v FROM {}", value.sql, rows.sql);
        left.sql += &format!(" {kind}JOIN LATERAL ({subquery}) {alias} ON true");
        let sql = format!("{alias}.v");
        left.scope.push(SqlValue { sql, ..value });
    }

    /// A comparison of a value of each scope, which is not `=` in the share `unequal` of cases.
    fn link(&mut self, left: &[SqlValue], right: &[SqlValue], unequal: f64) -> String {
        let field = self.pick(right);
        let right = if self.chance(0.8) {
            field.sql
        } else {
            self.value(right, field.sql_type, 1)
        };
        let operator = if self.chance(unequal) {
            self.pick(&["IS NOT DISTINCT FROM", "IS NOT DISTINCT FROM", "<", ">="])
        } else {
            "="
        };
        format!(
            "({} {operator} {right})",
            self.value(left, field.sql_type, 1)
        )
    }

    fn table(&mut self) -> FromClause {
        let (sql, mut scope) = if self.nests(0.35) {
            let query = self.query();
            (format!("({})", query.sql), query.fields)
        } else {
            let format = self.pick(&["csv", "parquet"]);
            let fields = FIELDS.map(|(name, sql_type)| SqlValue {
                sql: name.into(),
                sql_type,
            });
            (
                format!("'{}/*.{format}'", self.pick(&TABLES)),
                fields.into(),
            )
        };
        let has_key = scope.iter().any(|field| field.sql == "k");
        let alias = self.fresh_name("a");
        // Fewer fields meet each other more often.
        while scope.len() > 4 {
            scope.swap_remove(self.below(scope.len()));
        }
        for field in &mut scope {
            field.sql = format!("{alias}.{}", field.sql);
        }
        FromClause {
            sql: format!("{sql} {alias}"),
            scope,
            has_key,
        }
    }

    fn condition(&mut self, scope: &[SqlValue]) -> String {
        if !self.nests(0.45) {
            return self.value(scope, SqlType::Bool, 2);
        }
        let not = self.pick(&["", "", "NOT "]);
        let test = if self.chance(0.3) {
            let rows = self.tied_rows(scope, 0.3);
            let having = self.pick(&["", "", "", " HAVING count(*) < 2"]);
            format!("{not}EXISTS (SELECT 1 FROM {}{having})", rows.sql)
        } else {
            let is_scalar = self.chance(0.3);
            let subquery = if is_scalar || self.chance(0.15) {
                self.scalar_subquery(scope)
            } else {
                self.subquery_of_members(scope)
            };
            let operator = match self.below(4) {
                _ if is_scalar => self.pick(&COMPARISONS).into(),
                0 => format!("{} {}", self.pick(&COMPARISONS), self.pick(&["ANY", "ALL"])),
                _ => format!("{not}IN"),
            };
            let value = self.value(scope, subquery.sql_type, 1);
            format!("({value} {operator} {})", subquery.sql)
        };
        match self.pick(&["", "", "AND", "OR"]) {
            "" => test,
            connective => format!(
                "{test} {connective} {}",
                self.value(scope, SqlType::Bool, 1)
            ),
        }
    }

    /// The `FROM` and `WHERE` of a subquery, which mostly refers to the `outer` row.
    fn tied_rows(&mut self, outer: &[SqlValue], unequal: f64) -> FromClause {
        let mut rows = self.joins();
        let mut conditions = Vec::new();
        let outer: Vec<SqlValue> = outer
            .iter()
            .filter(|field| field.sql != "k")
            .cloned()
            .collect();
        if self.chance(0.75) {
            let field = self.pick(&outer);
            if let Some(inner) = self.field(&rows.scope, field.sql_type) {
                let inner = [SqlValue {
                    sql: inner,
                    ..field.clone()
                }];
                conditions.push(self.link(&[field], &inner, unequal));
            }
        }
        if self.chance(0.4) {
            conditions.push(self.value(&rows.scope, SqlType::Bool, 1));
        }
        if !conditions.is_empty() {
            rows.sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        rows
    }

    fn subquery_of_members(&mut self, outer: &[SqlValue]) -> SqlValue {
        let rows = self.tied_rows(outer, 0.1);
        let mut group = String::new();
        let member = match self.below(6) {
            0 => self.window_call(&rows.scope, true),
            1 => {
                group = format!(" GROUP BY {}", self.pick(&rows.scope).sql);
                self.aggregate_call(&rows.scope)
            }
            _ => self.any_value(&rows.scope, 1),
        };
        let sql = format!("(SELECT {} FROM {}{group})", member.sql, rows.sql);
        SqlValue { sql, ..member }
    }

    fn scalar_subquery(&mut self, outer: &[SqlValue]) -> SqlValue {
        let rows = self.tied_rows(outer, 0.0);
        let (value, tail) = if self.chance(0.25) {
            let tail = format!(" ORDER BY 1{} LIMIT 1", self.direction());
            (self.any_value(&rows.scope, 1), tail)
        } else {
            let total = [self.aggregate_call(&rows.scope)];
            let having = self.pick(&["count(*) >= 0", "count(*) <> 1", "count(*) > 1"]);
            (self.any_value(&total, 1), format!(" HAVING {having}"))
        };
        let sql = format!("(SELECT {} FROM {}{tail})", value.sql, rows.sql);
        SqlValue { sql, ..value }
    }
}
