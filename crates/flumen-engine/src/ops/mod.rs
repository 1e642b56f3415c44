//! The built-in narrow steps, on the same traits as users' operations.

mod cast;
mod explode;
mod parse;
mod plain;
mod sample;
mod split;
mod unpivot;

use std::sync::Arc;

use arrow::datatypes::DataType;
use flumen_graph::{Code, Error, Operations, Result};
pub(crate) use parse::group_names;
use regex::Regex;
use serde::{Deserialize, Serialize};

/// An operation as a plan names it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Operation {
    /// The user's, by its key.
    User(String),
    /// Its results are its arguments.
    Compute,
    /// Keeps the rows whose argument is true.
    Keep,
    /// Rejects, for this reason, the rows whose argument is not true.
    Require(String),
    Cast(DataType),
    /// With the type of each named group.
    Parse(flumen_graph::Parse, Vec<DataType>),
    Split(flumen_graph::Split),
    Explode,
    Unpivot,
    Sample {
        fraction: f64,
        seed: u64,
    },
}

impl Operation {
    pub(crate) fn code(&self, operations: &Operations) -> Result<Code> {
        Ok(match self {
            Self::User(key) => operations.find(key)?,
            Self::Compute => Code::Function(Arc::new(plain::Compute)),
            Self::Keep => Code::Filter(Arc::new(plain::Keep)),
            Self::Require(why) => Code::Filter(Arc::new(plain::Require(why.clone()))),
            Self::Cast(to) => Code::Function(Arc::new(cast::Cast(to.clone()))),
            Self::Parse(parse, types) => Code::Function(Arc::new(parse::Parse::new(parse, types)?)),
            Self::Split(split) => Code::Generator(Arc::new(split::Split::new(split)?)),
            Self::Explode => Code::Generator(Arc::new(explode::Explode)),
            Self::Unpivot => Code::Generator(Arc::new(unpivot::Unpivot)),
            Self::Sample { fraction, seed } => {
                Code::Filter(Arc::new(sample::Sample::new(*fraction, *seed)?))
            }
        })
    }
}

fn regex(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| {
        let why = error.to_string();
        let why = why
            .lines()
            .last()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        Error::mistake(format!("`{pattern}` is not a regular expression: {why}"))
    })
}
