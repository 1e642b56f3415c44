//! Make for data: describe flows of rows once, and Flumen runs them in parallel stages.
//!
//! A [`Pipe`] is a lazy stream of rows, and each step of `flumen.yaml` is one of its methods. Nothing is read until an
//! [action](Actions) or a [`Cascade`] runs it on an [`Engine`].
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
//! let counts = lines.split(Split::on("text", " ", "word")).group_by(["word"]).every("n", count());
//! let top: Vec<Count> = counts.top(1, ["n desc"]).collect(&Engine::new()?)?;
//! assert_eq!(top, [Count { word: "be".into(), n: 2 }]);
//! # Ok::<(), flumen::Error>(())
//! ```
//!
//! To extend it, implement [`Function`], [`Filter`] or [`Generator`] for each row, and [`Fold`], [`Aggregator`] or
//! [`Buffer`] for groups. [`App`] then makes a program the whole command line, with those operations in it.

mod actions;
mod cli;
mod page;
mod picture;
mod words;

/// The manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/library.md")]
mod manual {}

pub use actions::Actions;
pub use arrow;
pub use cli::App;
pub use flumen_cascade::*;
#[cfg(feature = "cluster")]
pub use flumen_cluster as cluster;
pub use flumen_engine::{
    Backend, Batches, Embedded, Engine, Explanation, Interrupt, LogicalStep, Metrics,
    OperatorMetrics, Progress, Services, Settings, Stage, StageMetrics, Summary, TaskMetrics,
};
pub use flumen_graph::*;
pub use flumen_schemes as schemes;
pub use flumen_spec::Pipeline;
pub use flumen_taps as taps;

/// What most programs need.
pub mod prelude {
    pub use crate::{
        Actions, App, Buffer, Cascade, CoGroup, Engine, Expr, FieldType, Flow, Fold, Group, How,
        Join, Parse, Pipe, ReadOptions, Settings, Sink, Source, Split, Unpivot, Value,
        WriteOptions, count,
    };
}
