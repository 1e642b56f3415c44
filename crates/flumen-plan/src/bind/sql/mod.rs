//! The `sql` step. DataFusion plans the query, and each node of that plan is then rebuilt with the
//! primitives that steps use, so that a query follows the same rules for types, order and bad rows.

mod correlation;
mod false_aliases;
mod from_scope;
mod joins;
mod lower;
mod output_names;
mod own_tables;
mod query;
mod subqueries;
mod tables;
mod total;
mod using_joins;
mod volatile_ctes;

pub(crate) use query::{QueryInputs, lower_query};
pub(crate) use subqueries::lower_subquery_expr;
