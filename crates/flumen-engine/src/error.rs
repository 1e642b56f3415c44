//! Between DataFusion's errors and ours.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};
use flumen_graph::{Error, ErrorKind, Result, unknown_name};

use crate::bind::is_hidden;

/// The error that DataFusion carried for us, or its own in our words.
pub fn from_datafusion(error: DataFusionError) -> Error {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
        cause.source()
    });
    if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    match error.find_root() {
        DataFusionError::ResourcesExhausted(why) => {
            let why = why.lines().last().unwrap_or_default();
            Error::new(ErrorKind::Memory, format!("the job does not fit in its memory: {why}"))
                .with_hint("raise `--memory`, or lower `--parallelism`")
        }
        DataFusionError::SchemaError(error, _) => from_schema(error),
        DataFusionError::NotImplemented(why) if why.contains("does not support logical expression") => {
            Error::mistake("this subquery cannot be planned").with_hint(
                "outside `WHERE`, write `(SELECT count(*) …) > 0` for `EXISTS` or `IN`; tie it to the outer row by `=`; or use a join",
            )
        }
        DataFusionError::Plan(why) | DataFusionError::NotImplemented(why) => Error::mistake(first_sentence(why)),
        DataFusionError::SQL(why, _) => Error::mistake(why),
        DataFusionError::Execution(why) => Error::data(first_sentence(why)),
        DataFusionError::IoError(why) => Error::io(why),
        DataFusionError::ArrowError(error, _) => match &**error {
            ArrowError::DivideByZero => ArrowError::DivideByZero.into(),
            ArrowError::CastError(why) | ArrowError::ParseError(why) | ArrowError::ComputeError(why) => {
                Error::data(first_sentence(why))
            }
            ArrowError::IoError(why, _) => Error::io(why),
            other => Error::data(other),
        },
        other => Error::internal(other.strip_backtrace()),
    }
}

fn from_schema(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound {
            field,
            valid_fields,
        } => {
            let names = valid_fields
                .iter()
                .map(|column| column.name.as_str())
                .filter(|name| !is_hidden(name));
            let elsewhere =
                field.relation.is_some() && names.clone().any(|name| name == field.name);
            unknown_name(
                "field",
                &if elsewhere {
                    field.flat_name()
                } else {
                    field.name.clone()
                },
                names,
            )
        }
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

/// DataFusion goes on to list every signature that a function has.
fn first_sentence(message: &str) -> String {
    let line = message
        .lines()
        .next()
        .unwrap_or_default()
        .trim_end_matches('.');
    let (is_keyword, mut letters) = (
        line.chars().nth(1).is_some_and(char::is_uppercase),
        line.chars(),
    );
    if is_keyword {
        line.into()
    } else {
        letters
            .next()
            .into_iter()
            .flat_map(char::to_lowercase)
            .chain(letters)
            .collect()
    }
}

/// `?` across the border, in either direction.
pub(crate) trait Ours<T> {
    fn ours(self) -> Result<T>;
}

impl<T> Ours<T> for Result<T, DataFusionError> {
    fn ours(self) -> Result<T> {
        self.map_err(from_datafusion)
    }
}

pub(crate) fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Calls an operation, so that its panic is an error like any other.
pub(crate) fn contain<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let why = panic
            .downcast_ref::<&str>()
            .copied()
            .or(panic.downcast_ref::<String>().map(String::as_str));
        Err(Error::operation(format!(
            "the code panicked: {}",
            why.unwrap_or("no message")
        )))
    })
}
