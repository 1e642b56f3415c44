//! Lowers steps to DataFusion's logical plans.
//!
//! Rows pass between the lowering functions as a `Relation`: a plan, with its fields, its order and
//! the origin of its rows. Each module uses only those after it:
//!
//! | Module | Job |
//! |---|---|
//! | `walk` | Binds each step in turn, has `diagnose` judge its errors, and binds the `outputs` |
//! | `steps` | Lowers each kind of step. **To add a step, start in `steps/dispatch.rs`** |
//! | `sql` | Resolves the names of a query, and builds its clauses from the primitives |
//! | `primitives` | Relational operators, which alone carry hidden columns and find bad rows |
//! | `expr` | Parses expressions, and applies Flumen's rules for names and types |
//!
//! Since steps and queries are made of the same primitives, they follow the same rules.

mod ambiguity;
mod binder;
mod diagnose;
mod expr;
mod lineage;
mod order;
mod outputs;
mod primitives;
mod prune_columns;
mod relation;
mod sink_keys;
mod sql;
mod steps;
mod walk;

pub use walk::bind;
