//! `FROM` clauses: tables, table functions, pivots and joins.

use super::scope::{FromClause, QueryGenerator, SqlValue, comma_list};
use super::tables::{FIELDS, SqlType, TABLES};

impl QueryGenerator {
    pub fn joins(&mut self) -> FromClause {
        let mut left = self.table();
        while self.nests(0.4) {
            left.scope.retain(|field| field.sql != "k");
            match self.below(20) {
                0..=2 => self.join_lateral(&mut left),
                3 => self.join_unnest(&mut left),
                4 => self.join_as_of(&mut left),
                5 => self.join_semi(&mut left),
                _ => self.join(&mut left),
            }
        }
        left
    }

    fn join(&mut self, left: &mut FromClause) {
        let right = self.table();
        let kind = self.pick(&["", "", "LEFT ", "LEFT ", "RIGHT ", "FULL ", "CROSS "]);
        let is_using = kind != "CROSS " && left.has_key && right.has_key && self.chance(0.25);
        left.sql += &format!(" {kind}JOIN {}", right.sql);
        if is_using {
            left.sql += " USING (k)";
        } else if kind != "CROSS " {
            left.sql += &format!(" ON {}", self.link(&left.scope, &right.scope, 0.3));
            let both = [&left.scope[..], &right.scope].concat();
            if kind != "FULL " && self.chance(0.2) {
                left.sql += &format!(" AND ({})", self.condition(&both));
            } else if self.chance(0.25) {
                left.sql += &format!(" AND {}", self.value(&both, SqlType::Bool, 1));
            }
        }
        left.scope.extend(right.scope);
        left.has_key = is_using;
        if is_using {
            left.scope.push(SqlValue::new("k", SqlType::Int));
        }
    }

    fn join_semi(&mut self, left: &mut FromClause) {
        let right = self.table();
        let kind = self.pick(&["SEMI", "ANTI"]);
        let link = self.link(&left.scope, &right.scope, 0.3);
        left.sql += &format!(" {kind} JOIN {} ON {link}", right.sql);
    }

    /// Only the keys and the time of the right side are used, since engines choose differently
    /// among the rows that tie in them.
    fn join_as_of(&mut self, left: &mut FromClause) {
        let right = self.file_table();
        let mut conditions = Vec::new();
        for field in right.scope {
            let is_time = conditions.is_empty();
            if (is_time || self.chance(0.5))
                && let Some(own) = self.field(&left.scope, field.sql_type)
            {
                let operators: &[&str] = if is_time {
                    &[">=", ">", "<=", "<"]
                } else {
                    &["="]
                };
                conditions.push((
                    format!("{own} {} {}", self.pick(operators), field.sql),
                    field,
                ));
            }
        }
        if !conditions.is_empty() {
            let (conditions, fields): (Vec<_>, Vec<_>) = conditions.into_iter().unzip();
            let kind = self.pick(&["", "LEFT "]);
            left.sql += &format!(
                " ASOF {kind}JOIN {} ON {}",
                right.sql,
                conditions.join(" AND ")
            );
            left.scope.extend(fields);
            left.has_key = false;
        }
    }

    fn join_lateral(&mut self, left: &mut FromClause) {
        let query = self.inside(&left.scope, Self::query);
        let kind = self.pick(&["", "LEFT "]);
        let right = self.with_alias(format!("({})", query.sql), query.fields);
        left.sql += &format!(" {kind}JOIN LATERAL {} ON true", right.sql);
        left.scope.extend(right.scope);
        left.has_key &= !right.has_key;
    }

    fn join_unnest(&mut self, left: &mut FromClause) {
        let first = self.value(&left.scope, SqlType::Int, 1);
        let call = match self.below(3) {
            0 => format!("generate_series(1, {first} % 4)"),
            1 => format!(
                "unnest([{first}, {}])",
                self.value(&left.scope, SqlType::Int, 1)
            ),
            _ => format!("unnest({})", self.value(&left.scope, SqlType::List, 1)),
        };
        let alias = self.fresh_name("a");
        let kind = self.pick(&["", "LEFT "]);
        left.sql += &format!(" {kind}JOIN {call} WITH ORDINALITY {alias}(v, o) ON true");
        let fields = ["v", "o"].map(|name| SqlValue::new(format!("{alias}.{name}"), SqlType::Int));
        left.scope.extend(fields);
    }

    /// A comparison of a value of each scope, which is not `=` in the share `unequal` of cases.
    pub fn link(&mut self, left: &[SqlValue], right: &[SqlValue], unequal: f64) -> String {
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
        let left = self.value(left, field.sql_type, 1);
        format!("({left} {operator} {right})")
    }

    fn table(&mut self) -> FromClause {
        if !self.named.is_empty() && self.chance(0.6) {
            let (name, fields) = self.pick(&self.named.clone());
            self.with_alias(name, fields)
        } else if self.nests(0.35) {
            let query = self.query();
            self.with_alias(format!("({})", query.sql), query.fields)
        } else if self.nests(0.06) {
            self.pivot()
        } else if self.nests(0.06) {
            self.unpivot()
        } else {
            self.file_table()
        }
    }

    pub fn file_table(&mut self) -> FromClause {
        let fields = FIELDS.map(|(name, sql_type)| SqlValue::new(name, sql_type));
        let path = self.path();
        self.with_alias(format!("'{path}'"), fields.into())
    }

    pub fn path(&mut self) -> String {
        let format = self.pick(&["csv", "parquet"]);
        format!("{}/*.{format}", self.pick(&TABLES))
    }

    fn pivot(&mut self) -> FromClause {
        let [key, heading, cell] = ["c", "c", "c"].map(|prefix| self.fresh_name(prefix));
        let table = self.file_table();
        let value = self.any_value(&table.scope, 1);
        let mut fields = vec![SqlValue::new(&key, table.scope[0].sql_type)];
        let (function, sql_type) = self.pick(&[("max", value.sql_type), ("count", SqlType::Int)]);
        let mut values = Vec::new();
        for number in 0..=self.below(3) {
            let name = self.fresh_name("c");
            values.push(format!("{number} AS {name}"));
            fields.push(SqlValue::new(name, sql_type));
        }
        let sql = format!(
            "(SELECT {} AS {key}, k AS {heading}, {} AS {cell} FROM {}) \
             PIVOT ({function}({cell}) FOR {heading} IN ({}))",
            table.scope[0].sql,
            value.sql,
            table.sql,
            values.join(", ")
        );
        self.with_alias(sql, fields)
    }

    fn unpivot(&mut self) -> FromClause {
        let nulls = self.pick(&["", "INCLUDE NULLS "]);
        let unpivoted = ["k", "n"].map(|name| SqlValue::new(name, SqlType::Int));
        let sql = format!(
            "(FROM '{}') UNPIVOT {nulls}(amount FOR label IN ({}))",
            self.path(),
            comma_list(&unpivoted)
        );
        let fields = [
            ("amount", SqlType::Int),
            ("label", SqlType::Text),
            ("d", SqlType::Date),
        ];
        let fields = fields.map(|(name, sql_type)| SqlValue::new(name, sql_type));
        self.with_alias(sql, fields.into())
    }

    fn with_alias(&mut self, sql: String, mut scope: Vec<SqlValue>) -> FromClause {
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
}
