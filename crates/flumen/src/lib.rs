//! Make for data: describe flows of rows once, and Flumen runs them in parallel stages.
//!
//! A [`Pipe`] is a lazy stream of rows, and each step of `flumen.yaml` is one of its methods.
//! Nothing is read until an [action](Actions) or a [`Cascade`] runs the pipe on an [`Engine`].
//!
//! ```
//! use flumen::prelude::*;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Line {
//!     text: String,
//! }
//!
//! #[derive(Debug, PartialEq, Deserialize)]
//! struct Count {
//!     word: String,
//!     n: i64,
//! }
//!
//! let lines = Pipe::from_rows([Line { text: "to be or not to be".into() }]);
//! let words = lines.split(Split::on("text", " ", "word"));
//! let counts = words.group_by(["word"]).every("n", count());
//! let top: Vec<Count> = counts.top(1, ["n desc"]).collect(&Engine::new()?)?;
//! assert_eq!(top, [Count { word: "be".into(), n: 2 }]);
//! # Ok::<(), flumen::Error>(())
//! ```
//!
//! To extend Flumen, implement [`Function`], [`Filter`] or [`Generator`] for each row, and
//! [`Fold`], [`Aggregator`] or [`Buffer`] for groups. [`App`] then gives a program the whole
//! command line, with those operations in it.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `cli` | Yes | [`App`] and the `flumen` program |
//! | `cluster` | Yes | The module `cluster`, and `--cluster` on the command line |
//! | `hdfs`, `sftp` | Yes | `hdfs://` and `sftp://` paths |
//! | `postgres`, `sqlite`, `delta` | Yes | Tables of those databases, and of Delta Lake |

mod actions;
#[cfg(feature = "cli")]
mod cli;
mod compute;
#[cfg(feature = "cli")]
mod format;
#[cfg(feature = "cli")]
mod page;
#[cfg(feature = "cli")]
mod picture;
mod project;

/// Compiles and runs the examples in the manual.
#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
mod manual {}

// Describing flows: pipes, the arguments of their steps, and expressions.
pub use compute::compute;
pub use flumen_graph::{
    Aggregate, CoGroup, Command, Expr, FieldType, Flow, GroupBy, Grouped, How, IntoAggregate, Join,
    Merged, Missing, Nulls, Old, Params, Parse, Pipe, Query, ReadOptions, Secret, Sheets, Sink,
    SortKey, Source, Split, SqlText, Step, Tolerance, Trap, Unpivot, Value, WriteOptions, count,
    sql_name,
};
pub use flumen_spec::Pipeline;
pub use project::Project;

// Errors.
pub use flumen_graph::{Error, ErrorKind, Location, Result};

// Writing operations.
pub use arrow;
pub use flumen_graph::{
    Aggregator, Buffer, Code, Context, Filter, Fold, Function, Generated, Generator, Group,
    GroupRows, IntoCode, Op, Operations, Partials, fields_of, from_batch, to_batch,
};

// Writing formats, stores and other kinds of tables.
pub use flumen_schemes as schemes;
pub use flumen_tables as tables;
pub use flumen_taps as taps;

// Running pipes.
pub use actions::Actions;
#[cfg(feature = "cluster")]
pub use flumen_cluster as cluster;
pub use flumen_engine::{Batches, Engine, Summary};
pub use flumen_exec::{Backend, Embedded, Interrupt, Settings};
pub use flumen_tables::Services;

// Plans and metrics.
pub use flumen_exec::{
    Explanation, LogicalStep, Metrics, OperatorMetrics, Progress, Stage, StageMetrics, TaskMetrics,
};

// Running cascades, and what they report.
pub use flumen_cascade::{
    Cascade, Event, FlowReport, FlowRun, FlowStatus, FlowVerdict, Freshness, LastRun, Links,
    Report, State, Status, Verdict, Verification, Workload,
};

// The command line.
#[cfg(feature = "cli")]
pub use cli::{App, embedding};

/// The names that most programs need.
pub mod prelude {
    #[cfg(feature = "cli")]
    pub use crate::App;
    pub use crate::{
        Actions, Buffer, Cascade, CoGroup, Engine, Expr, FieldType, Flow, Fold, Group, How, Join,
        Parse, Pipe, ReadOptions, Settings, Sink, Source, Split, Unpivot, Value, WriteOptions,
        count,
    };
}
