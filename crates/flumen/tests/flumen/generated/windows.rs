//! Calls of window functions.

use super::scope::{QueryGenerator, SqlValue, comma_list};
use super::tables::SqlType::{Date, Decimal, Float, Int, Timestamp};

impl QueryGenerator {
    /// With `may_order_ties`, the value may depend on which of two equal rows comes first. Engines
    /// agree on one such call, but may pair the values of two differently.
    pub fn window_call(&mut self, scope: &[SqlValue], may_order_ties: bool) -> SqlValue {
        let key = if self.chance(0.8) {
            self.pick(scope)
        } else {
            self.any_value(scope, 1)
        };
        let mut window = String::new();
        if self.chance(0.5) {
            window += &format!("PARTITION BY {} ", self.pick(scope).sql);
        }
        let order = format!("ORDER BY {}{}", key.sql, self.direction());
        let total_order = if self.is_portable {
            format!("{order}, {}", comma_list(scope))
        } else {
            order.clone()
        };
        let value = self.any_value(scope, 1);
        let with_type = |sql: String, sql_type| SqlValue { sql, sql_type };
        let call = match self.below(if may_order_ties { 9 } else { 5 }) {
            0 => self.aggregate_call(scope),
            1 => {
                window += &order;
                let (name, sql_type) = self.pick(&[
                    ("rank", Int),
                    ("dense_rank", Int),
                    ("percent_rank", Float),
                    ("cume_dist", Float),
                ]);
                with_type(format!("{name}()"), sql_type)
            }
            2..=4 => {
                window += &(order + &self.frame_of_ties(&key));
                self.aggregate_call(scope)
            }
            5 => {
                window += &total_order;
                let call = self.pick(&["row_number()", "ntile(3)"]);
                with_type(call.into(), Int)
            }
            6 => {
                window += &total_order;
                let name = self.pick(&["lag", "lead"]);
                let offset = self.pick(&["", ", 2"]);
                with_type(format!("{name}({}{offset})", value.sql), value.sql_type)
            }
            7 => {
                window += &(total_order + &self.frame("ROWS", &["1", "2"]));
                self.aggregate_call(scope)
            }
            _ => {
                window += &total_order;
                window += &if self.is_portable || self.chance(0.3) {
                    self.frame("ROWS", &["1", "2"])
                } else {
                    self.frame_of_ties(&key)
                };
                let forms = ["first_value({})", "last_value({})", "nth_value({}, 2)"];
                let nulls = self.pick(&[")", ")", " IGNORE NULLS)"]);
                let form = self.pick(&forms).replace(')', nulls);
                with_type(form.replace("{}", &value.sql), value.sql_type)
            }
        };
        with_type(format!("{} OVER ({window})", call.sql), call.sql_type)
    }

    /// A frame that has all or none of the rows that tie in `key`.
    fn frame_of_ties(&mut self, key: &SqlValue) -> String {
        let offsets: &[&str] = match key.sql_type {
            Int | Decimal => &["1", "2", "1.5"],
            Date | Timestamp => &["INTERVAL '12 hours'", "INTERVAL '1 day'"],
            _ => &[],
        };
        match self.below(4) {
            0 => String::new(),
            1 => self.frame("GROUPS", &["1", "2"]),
            _ => self.frame("RANGE", offsets),
        }
    }

    fn frame(&mut self, units: &str, offsets: &[&str]) -> String {
        let mut bounds = vec!["UNBOUNDED PRECEDING".to_owned()];
        if offsets.is_empty() {
            bounds.push("CURRENT ROW".into());
        } else {
            bounds.push(format!("{} PRECEDING", self.pick(offsets)));
            bounds.push("CURRENT ROW".into());
            bounds.push(format!("{} FOLLOWING", self.pick(offsets)));
        }
        bounds.push("UNBOUNDED FOLLOWING".into());
        let start = self.below(bounds.len() - 1);
        let end = start.max(1) + self.below(bounds.len() - start.max(1));
        format!(" {units} BETWEEN {} AND {}", bounds[start], bounds[end])
    }
}
