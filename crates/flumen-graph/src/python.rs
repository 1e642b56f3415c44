//! The step `python`, and the function that it calls, as plain data.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use flumen_base::ContentHash;
use serde::{Deserialize, Serialize};

use crate::{FieldType, SortKey};

/// A Python function, and how rows are given to it.
#[derive(Clone, Debug, Serialize)]
pub struct PythonStep {
    /// The function.
    pub function: PythonFunction,
    /// The keys of the groups that the function gets whole. With no keys, it gets all rows at once.
    /// If `None`, it gets rows or batches.
    pub by: Option<Vec<String>>,
    /// The order of the rows in a group.
    pub order: Vec<SortKey>,
    /// Types for the fields that the function returns.
    pub types: BTreeMap<String, FieldType>,
    /// Stands for whatever the function's fingerprint cannot see.
    pub version: Option<String>,
}

impl PythonStep {
    /// Why no later run can tell whether the step would give the same rows, in words that follow
    /// the step's name.
    pub fn why_always_stale(&self) -> Option<String> {
        if self.version.is_some() {
            return None;
        }
        if self.function.kind == PythonKind::Source {
            return Some("may give other rows each time; with a `version` it runs once".into());
        }
        let name = self.function.uncomparable.as_ref()?;
        Some(format!(
            "uses `{name}`, which Flumen cannot compare; give the step a `version` that changes \
             with it"
        ))
    }

    /// If the fingerprint does not tell this function from others, an id that does so within this
    /// process. A function that is found by its name holds only what its module's code has made.
    pub fn private_id(&self) -> Option<&str> {
        let PythonFunction {
            uncomparable,
            launch,
            ..
        } = &self.function;
        let is_pickled = matches!(launch.target, PythonTarget::Pickled { .. });
        (is_pickled && uncomparable.is_some()).then_some(&launch.id)
    }

    /// Whether each of the step's rows follows from one row of its input.
    pub fn is_narrow(&self) -> bool {
        self.by.is_none() && self.function.kind != PythonKind::Source
    }
}

/// A Python function that an interpreter has looked at.
#[derive(Clone, Debug, Serialize)]
pub struct PythonFunction {
    /// The name for plans and messages, such as `steps:clean`.
    pub name: String,
    /// What the function takes.
    pub kind: PythonKind,
    /// A hash of the function's code, of the code that it imports and of the values that it holds.
    pub fingerprint: String,
    /// The name of a value that the function uses and that the fingerprint leaves out.
    pub uncomparable: Option<String>,
    /// How a process gets the function. This differs from run to run, and is no part of the step's
    /// meaning.
    #[serde(skip)]
    pub launch: Arc<PythonLaunch>,
}

/// What a Python function takes, which the annotation of its first parameter says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PythonKind {
    /// Nothing.
    Source,
    /// One row, as a dict.
    Row,
    /// A Polars `DataFrame`.
    Polars,
    /// A pandas `DataFrame`.
    Pandas,
    /// A pyarrow `Table`.
    Pyarrow,
}

/// All that a process needs in order to start a worker and load a function into it.
#[derive(Clone, Serialize, Deserialize)]
pub struct PythonLaunch {
    /// Tells the function from all others, also from itself after its module is loaded again.
    pub id: String,
    /// Where the function runs.
    pub session: PythonSession,
    /// The function.
    pub target: PythonTarget,
    /// What each module was when the function was looked at. A worker checks its own against these.
    pub modules: BTreeMap<String, String>,
    /// The most seconds that one call may take.
    pub timeout: Option<f64>,
}

// The target is left out, as it holds the function's arguments, which may be secrets.
impl fmt::Debug for PythonLaunch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)
    }
}

/// Functions of one session share worker processes, and so import each module once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PythonSession {
    /// Tells the session from all others.
    pub id: String,
    /// The workers' current folder, in which they look for modules first.
    pub folder: PathBuf,
    /// The interpreter. If `None`, each machine chooses one.
    pub interpreter: Option<PathBuf>,
}

/// How a worker finds a function.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PythonTarget {
    /// By importing it.
    Named {
        /// `module:function`.
        name: String,
        /// Its keyword arguments.
        arguments: serde_json::Map<String, serde_json::Value>,
    },
    /// By unpickling it, with the Python package `flumen`.
    Pickled {
        /// The pickle, in Base64.
        pickle: String,
        /// The value for `sys.path`.
        path: Vec<String>,
    },
}

/// The fields that a Python function has been seen to return.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionFields {
    /// The fields by their positions, and then by their names.
    pub fields: Vec<FunctionField>,
    /// If the function has returned nothing so far, the first exception that it has raised.
    pub raised: Option<String>,
}

/// One of some [`FunctionFields`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionField {
    /// The field's name.
    pub name: String,
    /// The most keys that a row has had ahead of this one. It is `None` for a field that is only
    /// declared, which comes last.
    pub position: Option<usize>,
    /// The type that holds all its values so far.
    pub data_type: DataType,
    /// If the field has had only nulls, its type is a guess that any value overrules.
    pub has_values: bool,
}

/// What a function has done in one task.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FunctionReport {
    /// The fields of its results there.
    pub fields: Vec<FunctionField>,
    /// The entries in which those results are saved.
    pub saved: Vec<ContentHash>,
}

impl FunctionFields {
    /// The names and types.
    pub fn to_arrow(&self) -> Fields {
        let to_field =
            |field: &FunctionField| Field::new(&field.name, field.data_type.clone(), true);
        self.fields.iter().map(to_field).collect()
    }
}
