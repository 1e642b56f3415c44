//! What the driver learns from the cause of a restart.
//!
//! Each cause teaches a lesson that makes that cause impossible. A cause that teaches nothing new
//! is therefore an error, which bounds the number of attempts without counting them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use flumen_base::{ContentHash, Error, Result, digest};
use flumen_graph::FunctionFields;
use flumen_incremental::{Cache, LearntModes};
use flumen_interpreter::SavedCalls;
use flumen_plan::{Hints, RestartCause};
use flumen_tables::{Catalog, SegmentId, SourceId};
use flumen_taps::Address;

/// What the attempts at some flows have taught so far.
#[derive(Default)]
pub(crate) struct Learner {
    hints: Hints,
    lessons: HashSet<Lesson>,
    /// The keys of the functions whose expected fields stem from an earlier run.
    remembered_fields: BTreeSet<ContentHash>,
}

#[derive(PartialEq, Eq, Hash)]
enum Lesson {
    Field(SourceId, String),
    Survey(SourceId),
    Boundaries(SourceId, SegmentId),
    Schema(SourceId, ContentHash),
    Damaged(Address),
    FunctionFields(ContentHash),
}

impl Learner {
    /// Starts from the modes that earlier runs have needed.
    pub(crate) fn new(modes: LearntModes) -> Self {
        let hints = Hints {
            track_origins: modes.track_origins,
            force_spillable: modes.force_spillable,
            ..Hints::default()
        };
        Self {
            hints,
            ..Self::default()
        }
    }

    /// Starts from the fields that Python functions have returned in earlier runs.
    pub(crate) fn expect_function_fields(&mut self, fields: BTreeMap<ContentHash, FunctionFields>) {
        self.remembered_fields = fields.keys().copied().collect();
        self.hints.function_fields = fields;
    }

    pub(crate) fn remembered_fields(&self) -> &BTreeSet<ContentHash> {
        &self.remembered_fields
    }

    pub(crate) fn use_saved_calls(&mut self, places: BTreeMap<ContentHash, SavedCalls>) {
        self.hints.saved_calls = places;
    }

    pub(crate) fn hints(&self) -> &Hints {
        &self.hints
    }

    /// The modes that a later run should start from. What was learnt about a source is remembered
    /// with that source instead, in its memo.
    pub(crate) fn modes(&self) -> LearntModes {
        LearntModes {
            track_origins: self.hints.track_origins,
            force_spillable: self.hints.force_spillable,
        }
    }

    /// Makes sure that the next attempt does not end for the same cause, or fails.
    pub(crate) fn learn(
        &mut self,
        cause: RestartCause,
        catalog: &mut Catalog,
        cache: &mut Cache,
    ) -> Result<()> {
        let known_before = self.lessons.len();
        match cause {
            RestartCause::ExpressionFailed(error) => {
                return turn_on(&mut self.hints.track_origins, error);
            }
            RestartCause::OutOfMemory(error) => {
                return turn_on(&mut self.hints.force_spillable, error);
            }
            RestartCause::MissingField { source, name } => {
                self.hints
                    .assumed_fields
                    .entry(source)
                    .or_default()
                    .push(name.clone());
                self.lessons.insert(Lesson::Field(source, name));
            }
            RestartCause::SampledTypes { sources } => {
                for source in sources {
                    cache.keep_memo(source);
                    self.lessons.insert(Lesson::Survey(source));
                }
            }
            RestartCause::WrongBoundaries(segments) => {
                for (source, segment) in segments {
                    catalog[source].require_true_boundaries(segment);
                    cache.keep_memo(source);
                    self.lessons.insert(Lesson::Boundaries(source, segment));
                }
            }
            // Validation has already revised these sources' schemas.
            RestartCause::WiderTypes(schemas) => {
                for (source, schema) in schemas {
                    cache.keep_memo(source);
                    self.lessons.insert(Lesson::Schema(source, schema));
                }
            }
            RestartCause::FunctionFields(key, fields) => {
                self.lessons
                    .insert(Lesson::FunctionFields(digest(&(key, &fields))?));
                self.hints.function_fields.insert(key, fields);
            }
            // Each function's fields are forgotten once at most.
            RestartCause::StaleFunctionFields(keys) => {
                for key in &keys {
                    self.remembered_fields.remove(key);
                    self.hints.function_fields.remove(key);
                }
                (self.lessons).retain(|lesson| !matches!(lesson, Lesson::FunctionFields(_)));
                return Ok(());
            }
            RestartCause::DamagedCache(files) => {
                cache.discard(&files);
                self.lessons.extend(files.into_iter().map(Lesson::Damaged));
            }
        }
        if self.lessons.len() > known_before {
            return Ok(());
        }
        // What was true of the input in one attempt was false in the next.
        Err(Error::data("the input keeps changing while it is read")
            .with_hint("`settle` leaves out files that are still being written"))
    }
}

/// Turns a mode on. If it was on already, then the `error` that asked for it stands.
fn turn_on(mode: &mut bool, error: Error) -> Result<()> {
    if *mode {
        return Err(error);
    }
    *mode = true;
    Ok(())
}
