//! The arguments of steps, and the values of parameters, as `_values.py` hands them over.

use flumen::{Result, Value};
use flumen_spec::ProgramValue;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

/// Converts text, lists and dicts. Any other value counts as the unquoted word that `str` gives.
pub(crate) fn program_value(value: &Bound<'_, PyAny>) -> PyResult<ProgramValue> {
    if value.is_instance_of::<PyString>() {
        return Ok(ProgramValue::Text(value.extract()?));
    }
    if let Ok(list) = value.cast::<PyList>() {
        let items = list.iter().map(|item| program_value(&item));
        return Ok(ProgramValue::List(items.collect::<PyResult<_>>()?));
    }
    if let Ok(dict) = value.cast::<PyDict>() {
        let mut entries = Vec::new();
        for (key, item) in dict {
            entries.push((key.extract()?, program_value(&item)?));
        }
        return Ok(ProgramValue::Map(entries));
    }
    if value.is_none() {
        return Ok(ProgramValue::Word("null".into()));
    }
    Ok(ProgramValue::Word(value.str()?.extract()?))
}

/// The value of a parameter.
#[derive(FromPyObject)]
pub(crate) enum NativeParam {
    /// The name of a type, or `secret`, and the value's text.
    Single(String, String),
    List(Vec<(String, String)>),
}

impl NativeParam {
    pub(crate) fn to_value(&self) -> Result<Value> {
        let single = |kind: &str, text: &str| match kind {
            "secret" => Ok(Value::secret(text)),
            _ => Value::parse(text, kind.parse()?),
        };
        match self {
            Self::Single(kind, text) => single(kind, text),
            Self::List(items) => {
                let items = items.iter().map(|(kind, text)| single(kind, text));
                Value::list(items.collect::<Result<Vec<_>>>()?)
            }
        }
    }
}
