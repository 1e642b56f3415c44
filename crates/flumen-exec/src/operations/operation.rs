//! An operation as plain data, and the code that it stands for.

use std::sync::Arc;

use arrow::datatypes::DataType;
use flumen_base::Result;
use flumen_graph::{Code, Operations, Parse, Split};
use flumen_interpreter::{PythonCall, PythonGenerator};
use serde::{Deserialize, Serialize};

use super::cast::CastFunction;
use super::explode::ExplodeGenerator;
use super::expressions::{ComputeFunction, KeepFilter, RequireFilter};
use super::parse::ParseFunction;
use super::sample::SampleFilter;
use super::split::SplitGenerator;
use super::unpivot::UnpivotGenerator;

/// A narrow operation, as a plan names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    /// A user's operation, by its key.
    User(String),
    /// Replaces its arguments with what a Python function returns for them.
    Python(Arc<PythonCall>),
    /// Yields its arguments as its results.
    Compute,
    /// Makes a result of each argument in turn, as one operation after another would. A node for
    /// each would make planning take time by the cube of their number. If any turn reads an earlier
    /// result, a stand-in for each result follows as a further argument.
    InTurn(Vec<Turn>),
    /// Keeps the rows whose argument is true.
    Keep,
    /// Rejects, for this reason, the rows whose argument is not true.
    Require(String),
    /// Converts its argument to this type, and rejects the rows whose value would change.
    Cast(DataType),
    /// Makes a field of each named group of a pattern, with these types.
    Parse(Parse, Vec<DataType>),
    /// Makes a row of each token of a text.
    Split(Split),
    /// Makes a row of each element of a list.
    Explode,
    /// Makes a row of each argument, with its name and its value.
    Unpivot,
    /// Keeps rows at random. Its arguments are the keys of the rows' order.
    Sample {
        /// The chance that a row is kept.
        fraction: f64,
        /// The same seed keeps the same rows.
        seed: u64,
    },
}

/// What [`Operation::InTurn`] does with one argument.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    /// A function of one argument that has one result.
    pub operation: Operation,
    /// The earlier turns whose stand-ins the argument reads, in the order in which it does.
    pub reads: Vec<usize>,
}

impl Operation {
    /// The operation's code. Fails if its options are a mistake, or if `operations` lacks it.
    pub fn code(&self, operations: &Operations) -> Result<Code> {
        Ok(match self {
            Self::User(key) => operations.find(key)?,
            Self::Python(call) => Code::Generator(Arc::new(PythonGenerator::new(Arc::clone(call)))),
            // An `EachExec` takes the turns itself.
            Self::Compute | Self::InTurn(_) => Code::Function(Arc::new(ComputeFunction)),
            Self::Keep => Code::Filter(Arc::new(KeepFilter)),
            Self::Require(why) => Code::Filter(Arc::new(RequireFilter { why: why.clone() })),
            Self::Cast(to) => Code::Function(Arc::new(CastFunction { to: to.clone() })),
            Self::Parse(parse, types) => {
                Code::Function(Arc::new(ParseFunction::new(parse, types)?))
            }
            Self::Split(split) => Code::Generator(Arc::new(SplitGenerator::new(split)?)),
            Self::Explode => Code::Generator(Arc::new(ExplodeGenerator)),
            Self::Unpivot => Code::Generator(Arc::new(UnpivotGenerator)),
            Self::Sample { fraction, seed } => {
                Code::Filter(Arc::new(SampleFilter::new(*fraction, *seed)?))
            }
        })
    }
}
