//! Flumen's lazy graph: pipes, flows, expressions, operations and errors.
//!
//! A [`Pipe`] is an immutable [`Step`] over other pipes. Building one reads nothing and cannot fail: each step
//! remembers the [`Location`] that made it, and its mistakes are reported there when an engine binds it to data.

mod expr;
mod flow;
mod group;
mod operation;
mod options;
mod pipe;
mod query;
mod sql_text;
mod step;
mod types;
mod value;
mod verbs;

pub use expr::{Expr, count, sql_name};
pub use flow::Flow;
pub use flumen_base::{Error, ErrorKind, Location, Result, find_name, nearest, unknown_name};
pub use group::{CoGroup, GroupBy, Grouped, IntoAggregate};
pub use operation::{
    Aggregator, Buffer, Code, Context, Filter, Fold, Function, Generated, Generator, Group,
    IntoCode, Op, Operations, Partials, Rows, fields_of, from_batch, to_batch,
};
pub use options::{Missing, Old, ReadOptions, WriteOptions};
pub use pipe::Pipe;
pub use query::{Query, Table};
pub use sql_text::SqlText;
pub use step::{
    Aggregate, Command, How, Join, Kept, Memory, Nulls, Parse, Sink, SortKey, Source, Split, Step,
    Tolerance, Trap, Unpivot,
};
pub use types::{FieldType, type_name};
pub use value::{Params, Value};
