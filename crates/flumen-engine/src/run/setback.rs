//! Why an attempt ends early.

use datafusion::common::DataFusionError;
use flumen_graph::Error;

use crate::error::{from_datafusion, to_datafusion};

pub(crate) type Outcome<T> = Result<T, Setback>;

pub(crate) enum Setback {
    /// A guess was wrong, and has been corrected.
    Again,
    /// A step's fields depend on data, and the attempt may not run anything.
    NeedsData,
    /// A job failed. A more careful or a more frugal plan may say why, or succeed.
    Crashed(Error),
    Failed(Error),
}

impl Setback {
    /// Changes the error of a failure.
    pub(crate) fn map(self, change: impl FnOnce(Error) -> Error) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(change(error)),
            other => other,
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<DataFusionError> for Setback {
    fn from(error: DataFusionError) -> Self {
        Self::Failed(from_datafusion(error))
    }
}

/// For the closures that rewrite DataFusion's trees. They run no job, so they can only fail.
impl From<Setback> for DataFusionError {
    fn from(setback: Setback) -> Self {
        to_datafusion(match setback {
            Setback::Failed(error) | Setback::Crashed(error) => error,
            Setback::Again | Setback::NeedsData => {
                Error::internal("a job was started from inside an expression")
            }
        })
    }
}
