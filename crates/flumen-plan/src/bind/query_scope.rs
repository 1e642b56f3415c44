//! What the binder knows about the query that it is lowering. The query's subqueries share it.

use std::collections::HashMap;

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
}
