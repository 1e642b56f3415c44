//! Flumen's lazy graph: pipes, flows, expressions and the traits of user-defined operations.
//!
//! This crate describes work and runs none. Most programs use it through the `flumen` crate, which
//! re-exports these types and adds the engine.
//!
//! ```
//! use flumen_graph::{Flow, Join, Pipe};
//!
//! let orders = Pipe::read("orders/*.csv").filter("amount > 0");
//! let customers = Pipe::read("customers.csv");
//! let totals = orders
//!     .join(&customers, Join::on(["customer"]))
//!     .group_by(["country"])
//!     .every("total", "sum(amount)");
//! let flow = Flow::new("totals").sink(&totals, "out/totals.csv");
//! assert_eq!(flow.pipes().len(), 6);
//! ```
//!
//! # Pipes and flows
//!
//! A [`Pipe`] is one [`Step`] applied to other pipes, like a lazy data frame in Spark or
//! DataFusion. Each method returns a new pipe and leaves the old one as it was, so pipes form a
//! directed acyclic graph. A [`Flow`] names the pipes that are run and published together.
//!
//! Building a pipe reads nothing and cannot fail. Each step remembers the [`Location`] of the code
//! that made it, and an engine reports the step's mistakes there when it binds the graph to data.
//!
//! # Expressions
//!
//! Steps take SQL: an [`Expr`] for one value, or a [`Query`] for a whole `SELECT`. Both may have
//! parameters, written `$name`, which are bound to a typed [`Value`].
//!
//! # Your own code
//!
//! | To | Call with a closure | Or implement |
//! |---|---|---|
//! | Add fields to each row | | [`Function`] |
//! | Keep some rows | [`Pipe::filter_with`] | [`Filter`] |
//! | Replace each row with others | [`Pipe::map`], [`Pipe::flat_map`] | [`Generator`] |
//! | Make one value of a group | [`Pipe::reduce_by_key`] | [`Fold`], [`Aggregator`] |
//! | Make rows of an ordered group | | [`Buffer`] |
//!
//! A task may run more than once, so your code must give the same rows for the same input and have
//! no other effect. Register it in [`Operations`] to call it from a pipeline file.
//!
//! # Bad rows
//!
//! A *bad row* is one that a step cannot handle, such as a value that does not fit its type or a
//! failed assertion. A bad row fails the flow unless a later [`Pipe::trap`] catches it.

mod arguments;
mod database_query;
mod dialect;
mod expr;
mod field_type;
mod file_functions;
mod flow;
mod group;
mod in_memory;
mod lambda_syntax;
mod operation;
mod operator_syntax;
mod param_tokens;
mod pipe;
mod python;
mod query;
mod query_file;
mod secret;
mod sql_forms;
mod sql_place;
mod sql_text;
mod sql_tokens;
mod step;
mod value;
mod verbs;

pub use arguments::{
    Command, How, Join, Merged, Missing, Nulls, Old, Parse, ReadOptions, Sheets, Sink, SortKey,
    Source, Split, Tolerance, Trap, Unpivot, WriteOptions,
};
pub use database_query::bind_database_query;
pub use dialect::FlumenDialect;
pub use expr::{Expr, count, sql_name};
pub use field_type::{FieldType, type_name};
pub use file_functions::FILE_FUNCTIONS;
pub use flow::Flow;
pub use flumen_base::{Error, ErrorKind, Location, Result, find_name, nearest, unknown_name};
pub use group::{CoGroup, GroupBy, Grouped, IntoAggregate};
pub use in_memory::{MemoryRows, PersistCache};
pub use lambda_syntax::call_of;
pub use operation::{
    Aggregator, Buffer, Code, Context, Filter, Fold, Function, Generated, Generator, Group,
    GroupRows, IntoCode, Op, Operations, Partials, fields_of, from_batch, to_batch,
};
pub use pipe::Pipe;
pub use python::{
    FunctionField, FunctionFields, FunctionReport, PythonFunction, PythonKind, PythonLaunch,
    PythonSession, PythonStep, PythonTarget,
};
pub use query::{Query, TableRef};
pub use secret::Secret;
pub use sql_text::SqlText;
pub use sql_tokens::PIVOT_GROUPS;
pub use step::{Aggregate, Step};
pub use value::{Params, Value};
