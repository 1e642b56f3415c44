//! What the binder knows about the query that it is lowering. The query's subqueries share it.

use std::collections::{HashMap, HashSet};

use datafusion::logical_expr::LogicalPlan;

use super::relation::Relation;

/// The scope is empty outside an `sql` step.
#[derive(Default)]
pub(crate) struct QueryScope {
    /// The step's inputs, under the names by which the query reads them.
    pub(crate) tables: Vec<(String, Relation)>,
    /// The `WITH` queries that must be computed only once, each with its rows once it has been
    /// lowered. All the uses of one point at the same plan, whose address is the key.
    pub(crate) volatile_ctes: HashMap<*const LogicalPlan, Option<Relation>>,
    pub(crate) key_references: KeyReferences,
}

/// How the SQL around a `USING` join names fields, which the query's plan no longer shows.
#[derive(Default)]
pub(crate) struct KeyReferences {
    /// As in `k` and `*`.
    pub(crate) unqualified: NameSet,
    /// As in `a.k` and `a.*`.
    pub(crate) qualified: NameSet,
}

/// Names of fields, whatever their letter case.
#[derive(Default)]
pub(crate) struct NameSet {
    lower_case: HashSet<String>,
    has_wildcard: bool,
}

impl NameSet {
    pub(crate) fn insert(&mut self, name: &str) {
        self.lower_case.insert(name.to_lowercase());
    }

    pub(crate) fn insert_wildcard(&mut self) {
        self.has_wildcard = true;
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.has_wildcard || self.lower_case.contains(&name.to_lowercase())
    }
}
