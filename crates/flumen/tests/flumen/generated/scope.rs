//! The generator's state, and the names that an expression can use.

use flumen::Pipe;
use rand::prelude::*;

use super::tables::SqlType;

/// A field, or any SQL that stands for a value.
#[derive(Clone)]
pub struct SqlValue {
    pub sql: String,
    pub sql_type: SqlType,
}

impl SqlValue {
    pub fn new(sql: impl Into<String>, sql_type: SqlType) -> Self {
        let sql = sql.into();
        Self { sql, sql_type }
    }
}

pub struct GeneratedQuery {
    pub sql: String,
    /// The names and types of the result's fields.
    pub fields: Vec<SqlValue>,
    pub is_ordered: bool,
    /// Steps that have the same rows as the query, and are run in its place.
    pub steps: Option<Pipe>,
}

impl GeneratedQuery {
    pub fn unordered(sql: String, fields: Vec<SqlValue>) -> Self {
        Self {
            sql,
            fields,
            is_ordered: false,
            steps: None,
        }
    }

    pub fn pipe(&self) -> Pipe {
        let steps = self.steps.clone();
        steps.unwrap_or_else(|| Pipe::query(self.sql.as_str(), []))
    }
}

/// A `FROM` clause, or a part of one.
pub struct FromClause {
    pub sql: String,
    pub scope: Vec<SqlValue>,
    /// Whether a bare `k` is exactly one field, so that `USING (k)` can follow.
    pub has_key: bool,
}

pub struct QueryGenerator {
    pub random: StdRng,
    /// Whether to leave no ties where their order matters, so that any engine has the same answer.
    pub is_portable: bool,
    /// The fields of the queries around the one that is being made.
    pub outer: Vec<SqlValue>,
    /// The `WITH` queries, each with its fields.
    pub named: Vec<(String, Vec<SqlValue>)>,
    /// How many more subqueries, joins and set operations the query may have.
    budget: u32,
    names: u32,
}

impl QueryGenerator {
    pub fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        Self {
            is_portable: random.random_bool(0.8),
            budget: random.random_range(0..=4),
            outer: Vec::new(),
            named: Vec::new(),
            names: 0,
            random,
        }
    }

    pub fn chance(&mut self, share: f64) -> bool {
        self.random.random_bool(share)
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.random.random_range(0..end)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    /// Whether to nest something here, which uses up some of the budget.
    pub fn nests(&mut self, share: f64) -> bool {
        let nests = self.budget > 0 && self.chance(share);
        self.budget -= u32::from(nests);
        nests
    }

    /// Makes a subquery of a query that has the fields of `scope`.
    pub fn inside<T>(&mut self, scope: &[SqlValue], make: fn(&mut Self) -> T) -> T {
        let depth = self.outer.len();
        // A bare name could mean a field of the subquery.
        let fields = scope.iter().filter(|field| field.sql != "k");
        self.outer.extend(fields.cloned());
        let made = make(self);
        self.outer.truncate(depth);
        made
    }

    pub fn fresh_name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn field(&mut self, scope: &[SqlValue], sql_type: SqlType) -> Option<String> {
        let fields = scope.iter().filter(|field| field.sql_type == sql_type);
        Some(fields.choose(&mut self.random)?.sql.clone())
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST"])
    }
}

pub fn comma_list(values: &[SqlValue]) -> String {
    let values: Vec<&str> = values.iter().map(|value| value.sql.as_str()).collect();
    values.join(", ")
}
