//! The `sql` step. A query's syntax tree is bound clause by clause to the primitives that steps
//! use, so that it follows the same rules for types, order and bad rows. DataFusion plans only its
//! scalar expressions.
//!
//! Every column has a unique hidden name, and a `NameScope` says what the query calls it. So names
//! may repeat and hide each other as SQL allows, and DataFusion never has to tell two apart.
//!
//! The grammar is recursive, so most files here add methods to the one `QueryBinder`.
//!
//! | File | Binds |
//! |---|---|
//! | `step` | A whole step |
//! | `query`, `recursion`, `set_operations`, `pipes` | `WITH`, `VALUES`, `LIMIT`, `UNION`, `\|>` |
//! | `select`, `items`, `grouping` | The clauses of a `SELECT` |
//! | `from`, `joins`, `table_functions`, `pivot` | Tables |
//! | `values`, `subqueries` | Expressions |
//! | `decorrelate` | A subquery that refers to the outer row, as ordinary joins |

mod context;
mod decorrelate;
mod from;
mod grouping;
mod items;
mod joins;
mod pipes;
mod pivot;
mod query;
mod recursion;
mod scope;
mod select;
mod set_operations;
mod sharing;
mod state;
mod step;
mod subqueries;
mod table_functions;
mod values;

pub(crate) use step::{QueryInputs, bind_row_expr, lower_query};
