//! Conversions between DataFusion's errors and Flumen's.

use arrow::error::ArrowError;
use datafusion::common::{Column, DataFusionError, SchemaError};
use flumen_base::{Error, ErrorKind, Result, unknown_name};

use crate::functions::infinite_time_error;
use crate::hidden::is_hidden;
use crate::workarounds::{
    bad_pattern, first_sentence, in_plain_words, is_broken_plan, is_cast_of_infinite_time,
    is_clash_of_types,
};

/// Wraps an error so that DataFusion carries it. [`from_datafusion`] gives it back unchanged.
pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The Flumen error that DataFusion carried, or else DataFusion's own error in Flumen's words.
pub fn from_datafusion(error: DataFusionError) -> Error {
    let outermost: &dyn std::error::Error = &error;
    let mut causes = std::iter::successors(Some(outermost), |cause| cause.source());
    if let Some(carried) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return carried.clone();
    }
    match error.find_root() {
        DataFusionError::ResourcesExhausted(why) => {
            let why = why.lines().last().unwrap_or_default();
            let message = format!("the job does not fit in its memory: {why}");
            Error::new(ErrorKind::Memory, message)
                .with_hint("raise `--memory`, or lower `--parallelism`")
        }
        DataFusionError::SchemaError(error, _) => from_schema(error),
        DataFusionError::Plan(why) if is_broken_plan(why) => Error::internal(
            "an operator's rows would not be in the order or the partitions that it needs",
        ),
        DataFusionError::Plan(why) | DataFusionError::NotImplemented(why) => {
            Error::mistake(in_plain_words(why))
        }
        DataFusionError::Internal(why) if is_clash_of_types(why) => {
            Error::mistake(in_plain_words(why))
        }
        other if let Some(reason) = bad_pattern(&other.to_string()) => {
            Error::data(format!("a regular expression is not valid: {reason}"))
        }
        DataFusionError::SQL(why, _) => Error::mistake(why),
        DataFusionError::Execution(why) if is_clash_of_types(why) => {
            Error::mistake(in_plain_words(why))
        }
        DataFusionError::Execution(why) => Error::data(first_sentence(why)),
        DataFusionError::IoError(why) => Error::io(why),
        DataFusionError::ArrowError(error, _) => from_arrow(error),
        other => Error::internal(other.strip_backtrace()),
    }
}

/// Lets a function that returns Flumen's [`Result`] use `?` on one of DataFusion's.
pub trait IntoFlumenResult<T> {
    /// Converts the error with [`from_datafusion`].
    fn into_flumen(self) -> Result<T>;
}

impl<T> IntoFlumenResult<T> for Result<T, DataFusionError> {
    fn into_flumen(self) -> Result<T> {
        self.map_err(from_datafusion)
    }
}

fn from_arrow(error: &ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => ArrowError::DivideByZero.into(),
        ArrowError::CastError(why) if is_cast_of_infinite_time(why) => infinite_time_error(),
        ArrowError::CastError(why)
        | ArrowError::ParseError(why)
        | ArrowError::ComputeError(why) => Error::data(first_sentence(why)),
        ArrowError::IoError(why, _) => Error::io(why),
        other => Error::data(other),
    }
}

fn from_schema(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound {
            field,
            valid_fields,
        } => unknown_field(field, valid_fields),
        SchemaError::AmbiguousReference { field } => {
            Error::mistake(format!("several tables have a field `{}`", field.name))
                .with_hint("put the table's name and a dot before it")
        }
        SchemaError::DuplicateQualifiedField { name, .. }
        | SchemaError::DuplicateUnqualifiedField { name } => {
            Error::mistake(format!("two fields are named `{name}`"))
        }
    }
}

fn unknown_field(field: &Column, valid_fields: &[Column]) -> Error {
    let names = valid_fields
        .iter()
        .map(|column| column.name.as_str())
        .filter(|name| !is_hidden(name));
    // If another table has the field, then the table's name is the mistake, and must be shown.
    let is_in_other_table =
        field.relation.is_some() && names.clone().any(|name| name == field.name);
    if is_in_other_table {
        unknown_name("field", &field.flat_name(), names)
    } else {
        unknown_name("field", &field.name, names)
    }
}
