//! Subqueries in expressions, which mostly refer to the row of some query around them.

use super::expressions::COMPARISONS;
use super::scope::{FromClause, QueryGenerator, SqlValue};
use super::tables::SqlType;

impl QueryGenerator {
    pub fn condition(&mut self, scope: &[SqlValue]) -> String {
        if !self.nests(0.45) {
            return self.value(scope, SqlType::Bool, 2);
        }
        let test = self.subquery_test(scope);
        match self.pick(&["", "", "AND", "OR"]) {
            "" => test,
            connective => {
                let other = self.value(scope, SqlType::Bool, 1);
                format!("{test} {connective} {other}")
            }
        }
    }

    pub fn subquery_value(&mut self, scope: &[SqlValue]) -> SqlValue {
        if self.chance(0.4) {
            SqlValue::new(format!("({})", self.subquery_test(scope)), SqlType::Bool)
        } else {
            self.inside(scope, Self::scalar_subquery)
        }
    }

    /// A condition on the fields of a query and an outer row, if there is one.
    pub fn tie(&mut self, inner: &[SqlValue], unequal: f64) -> Option<String> {
        if self.outer.is_empty() || self.chance(0.25) {
            return None;
        }
        let outer = self.outer.clone();
        if self.chance(0.15) {
            return Some(self.value(&[inner, &outer].concat(), SqlType::Bool, 2));
        }
        let field = self.pick(&outer);
        let inner = SqlValue::new(self.field(inner, field.sql_type)?, field.sql_type);
        Some(self.link(&[field], &[inner], unequal))
    }

    fn subquery_test(&mut self, scope: &[SqlValue]) -> String {
        let not = self.pick(&["", "", "NOT "]);
        match self.below(10) {
            0..=2 => {
                let rows = self.inside(scope, Self::tied_rows);
                let having = self.pick(&["", "", "", " HAVING count(*) < 2"]);
                format!("{not}EXISTS (SELECT 1 FROM {}{having})", rows.sql)
            }
            3 | 4 => {
                let subquery = self.inside(scope, Self::scalar_subquery);
                let value = self.value(scope, subquery.sql_type, 1);
                format!("({value} {} {})", self.pick(&COMPARISONS), subquery.sql)
            }
            5 => {
                let rows = self.inside(scope, Self::tied_rows);
                let members = [self.pick(&rows.scope), self.pick(&rows.scope)];
                let values = members
                    .each_ref()
                    .map(|member| self.value(scope, member.sql_type, 1));
                // Engines differ in whether a pair that has a null is unknown or unequal.
                format!(
                    "({} IS NOT NULL AND {} IS NOT NULL AND ({}) IN (SELECT {}, {} FROM {})) IS TRUE",
                    values[0],
                    values[1],
                    values.join(", "),
                    members[0].sql,
                    members[1].sql,
                    rows.sql
                )
            }
            _ => {
                let subquery = self.inside(scope, Self::subquery_of_members);
                let operator = match self.below(4) {
                    0 => format!("{} {}", self.pick(&COMPARISONS), self.pick(&["ANY", "ALL"])),
                    _ => format!("{not}IN"),
                };
                let value = self.value(scope, subquery.sql_type, 1);
                format!("({value} {operator} {})", subquery.sql)
            }
        }
    }

    /// The `FROM` and `WHERE` of a subquery.
    fn tied_rows(&mut self) -> FromClause {
        let mut rows = self.joins();
        let mut conditions = Vec::from_iter(self.tie(&rows.scope, 0.3));
        if self.chance(0.4) {
            conditions.push(format!("({})", self.condition(&rows.scope)));
        }
        if !conditions.is_empty() {
            rows.sql += &format!(" WHERE {}", conditions.join(" AND "));
        }
        rows
    }

    fn subquery_of_members(&mut self) -> SqlValue {
        let rows = self.tied_rows();
        let mut group = String::new();
        let member = match self.below(6) {
            0 => self.window_call(&rows.scope, true),
            1 => {
                group = format!(" GROUP BY {}", self.pick(&rows.scope).sql);
                self.aggregate_call(&rows.scope)
            }
            2 => self.any_value(&[&rows.scope[..], &self.outer].concat(), 1),
            _ => self.any_value(&rows.scope, 1),
        };
        let sql = format!("(SELECT {} FROM {}{group})", member.sql, rows.sql);
        SqlValue { sql, ..member }
    }

    fn scalar_subquery(&mut self) -> SqlValue {
        let rows = self.tied_rows();
        let (value, tail) = if self.chance(0.25) {
            let tail = format!(" ORDER BY 1{} LIMIT 1", self.direction());
            (self.any_value(&rows.scope, 1), tail)
        } else {
            let call = self.aggregate_call(&rows.scope);
            if self.chance(0.5) {
                (call, String::new())
            } else {
                let having = self.pick(&["count(*) >= 0", "count(*) <> 1", "count(*) > 1"]);
                let scope = [&[call.clone(), call.clone(), call][..], &self.outer].concat();
                (self.any_value(&scope, 1), format!(" HAVING {having}"))
            }
        };
        let sql = format!("(SELECT {} FROM {}{tail})", value.sql, rows.sql);
        SqlValue { sql, ..value }
    }
}
