//! Why an attempt ends early, and what the next attempt is told.

use std::collections::BTreeMap;

use datafusion::common::DataFusionError;
use flumen_base::{ContentHash, Error, Location};
use flumen_exec::{from_datafusion, to_datafusion};
use flumen_graph::FunctionFields;
use flumen_interpreter::SavedCalls;
use flumen_tables::{SegmentId, SourceId};
use flumen_taps::Address;

/// The result of any phase of an attempt.
pub type AttemptResult<T> = Result<T, AttemptError>;

/// Why an attempt ends early.
#[derive(Debug)]
pub enum AttemptError {
    /// Another attempt may succeed, once the driver has learnt from the cause.
    Restart(RestartCause),
    /// A step's fields depend on data, and this attempt may not run anything.
    NeedsData,
    /// No other attempt would do better.
    Failed(Error),
}

/// What an attempt has found wrong with its guesses or its plan.
#[derive(Debug)]
pub enum RestartCause {
    /// A step names a field, and all its sources are `optional` and absent. The next attempt is to
    /// [assume](Hints::assumed_fields) that this source has the field.
    MissingField {
        /// The source that lacks the field.
        source: SourceId,
        /// The field's name, as the step spells it.
        name: String,
    },
    /// A step does not fit fields or types that were guessed from samples. The driver is to survey
    /// every value, after which the step binds or the mistake stands.
    SampledTypes {
        /// The sources to survey.
        sources: Vec<SourceId>,
    },
    /// In each of these segments, a split did not start where the one before it ended.
    WrongBoundaries(Vec<(SourceId, SegmentId)>),
    /// The evidence from the tasks has changed these sources' schemas. Each comes with a hash of
    /// its new state, by which the driver can tell whether it is getting anywhere.
    WiderTypes(Vec<(SourceId, ContentHash)>),
    /// The Python function with this key has returned these fields, which the next attempt is to
    /// [expect](Hints::function_fields).
    FunctionFields(ContentHash, FunctionFields),
    /// The fields that an earlier run has learnt of the functions with these keys may not be
    /// today's. The next attempt is to learn them as a first run would.
    StaleFunctionFields(Vec<ContentHash>),
    /// These files of saved work could not be read.
    DamagedCache(Vec<Address>),
    /// An expression failed for a row that is not known. The next attempt is to
    /// [track origins](Hints::track_origins).
    ExpressionFailed(Error),
    /// A job ran out of memory. The next attempt is to [be able to spill](Hints::force_spillable).
    OutOfMemory(Error),
}

/// What earlier attempts have learnt about how to plan.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    /// Rows carry their origin and each step is computed where it stands, to find the row that
    /// fails.
    pub track_origins: bool,
    /// Joins sort and merge, so that they can spill.
    pub force_spillable: bool,
    /// The fields that each absent source is taken to have, because steps ask for them.
    pub assumed_fields: BTreeMap<SourceId, Vec<String>>,
    /// The fields that each Python function returns, by the `fields_key` of its call.
    pub function_fields: BTreeMap<ContentHash, FunctionFields>,
    /// Where each Python function's results are saved, by a hash of its code.
    pub saved_calls: BTreeMap<ContentHash, SavedCalls>,
}

impl Hints {
    pub(crate) fn assumed_fields_of(&self, source: SourceId) -> &[String] {
        self.assumed_fields.get(&source).map_or(&[], Vec::as_slice)
    }
}

impl AttemptError {
    /// Points a failure at the user's line, unless it has a more exact one.
    #[must_use]
    pub fn at(self, location: &Location) -> Self {
        match self {
            Self::Failed(error) => Self::Failed(error.at(location)),
            other => other,
        }
    }
}

impl From<RestartCause> for AttemptError {
    fn from(cause: RestartCause) -> Self {
        Self::Restart(cause)
    }
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<DataFusionError> for AttemptError {
    fn from(error: DataFusionError) -> Self {
        Self::Failed(from_datafusion(error))
    }
}

/// For the closures that rewrite DataFusion's trees. They evaluate nothing, so they can only fail.
impl From<AttemptError> for DataFusionError {
    fn from(error: AttemptError) -> Self {
        to_datafusion(match error {
            AttemptError::Failed(error) => error,
            AttemptError::Restart(_) | AttemptError::NeedsData => {
                Error::internal("a job was started from inside an expression")
            }
        })
    }
}
