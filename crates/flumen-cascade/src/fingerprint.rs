//! The fingerprint of a flow: what it computes, apart from its data.
//!
//! A record holds the whole fingerprint and not just a hash of it, so that a later run can say
//! which step or parameter has changed.

use std::collections::{BTreeMap, HashMap};

use flumen_base::{ContentHash, Result, digest};
use flumen_engine::{EPOCH, secret_params};
use flumen_exec::Settings;
use flumen_graph::{Flow, Step};
use flumen_incremental::code_hash;
use flumen_plan::{StepFacts, step_facts};
use flumen_tables::is_standard_input;

/// What stands before the keyed hash of a secret, in place of a parameter's value.
const HASH_PREFIX: &str = "secret #";

/// Everything besides the input files that decides what a flow writes.
pub(crate) struct FlowFingerprint {
    /// The [`EPOCH`] of the program that computes the flow.
    pub(crate) epoch: String,
    pub(crate) timezone: Option<String>,
    /// The parameters' values, which only serve to explain a change. A parameter that the flow uses
    /// is already part of a step's hash, and one that it does not use must not make it stale.
    pub(crate) params: BTreeMap<String, String>,
    /// The steps, each after its inputs.
    pub(crate) steps: Vec<StepFingerprint>,
}

/// One step of a [`FlowFingerprint`].
pub(crate) struct StepFingerprint {
    /// The step as messages show it. Two steps that differ may be shown alike.
    pub(crate) label: String,
    /// A hash of the step's kind and arguments.
    pub(crate) definition: ContentHash,
    /// A hash of each user-defined operation that the step may call.
    pub(crate) code: Vec<ContentHash>,
    /// The indexes of the step's inputs in [`FlowFingerprint::steps`].
    pub(crate) inputs: Vec<usize>,
}

impl FlowFingerprint {
    pub(crate) fn new(flow: &Flow, settings: &Settings) -> Result<Self> {
        let mut steps = Vec::new();
        #[allow(clippy::mutable_key_type, reason = "a pipe is hashed by its address")]
        let mut index_of_pipe = HashMap::new();
        for pipe in flow.pipes() {
            let step = pipe.step();
            let code = code_hashes(&step_facts(step, &settings.services.operations));
            // These steps serialise to a memory address, or to the type ids of their operations.
            // Both differ from one process to the next, so only the step's name is hashed.
            let is_opaque = matches!(step, Step::Persist(_) | Step::Rows(_)) || code.is_none();
            let definition = if is_opaque {
                digest(&step.name())?
            } else {
                digest(step)?
            };
            let mut code = code.unwrap_or_default();
            if let Step::Python(python) = step {
                code.push(digest(&python.function)?);
            }
            let inputs = pipe.inputs().iter().map(|input| index_of_pipe[input]);
            steps.push(StepFingerprint {
                label: step.to_string(),
                definition,
                code,
                inputs: inputs.collect(),
            });
            index_of_pipe.insert(pipe, steps.len() - 1);
        }
        let secrets = secret_params(flow);
        let mut params = BTreeMap::new();
        for (name, value) in flow.params() {
            if let Some(secret) = value.as_secret() {
                params.insert(name.clone(), format!("{HASH_PREFIX}{}", digest(secret)?));
            } else if !secrets.contains(name) {
                params.insert(name.clone(), value.to_string());
            }
        }
        Ok(Self {
            epoch: EPOCH.clone(),
            timezone: settings.timezone.clone(),
            params,
            steps,
        })
    }

    /// Describes how the flow differs from `old`. The list is empty if both compute the same.
    pub(crate) fn changes_since(&self, old: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        if self.epoch != old.epoch {
            changes.push(format!(
                "it was built by Flumen {}, and this is {}",
                old.epoch, self.epoch
            ));
        }
        if self.timezone != old.timezone {
            changes.push("`timezone` changed".into());
        }
        if !self.has_same_graph(old) {
            let param_changes = self.param_changes(old);
            let step_changes = self.step_changes(old, !param_changes.is_empty());
            if param_changes.is_empty() && step_changes.is_empty() {
                changes.push("its steps were rearranged".into());
            }
            changes.extend(param_changes);
            changes.extend(step_changes);
        }
        changes
    }

    fn has_same_graph(&self, other: &Self) -> bool {
        let mut pairs = self.steps.iter().zip(&other.steps);
        self.steps.len() == other.steps.len()
            && pairs.all(|(a, b)| a.computes_same(b) && a.inputs == b.inputs)
    }

    fn param_changes(&self, old: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        for (name, value) in &self.params {
            if let Some(before) = old.params.get(name)
                && before != value
            {
                let is_secret = value.starts_with(HASH_PREFIX) || before.starts_with(HASH_PREFIX);
                changes.push(if is_secret {
                    format!("the secret `{name}` changed")
                } else {
                    format!("the parameter `{name}` changed from {before} to {value}")
                });
            }
        }
        changes
    }

    /// Describes the steps that are in only one of the two fingerprints. An added step and a
    /// removed step with the same label count as one step that changed.
    fn step_changes(&self, old: &Self, have_params_changed: bool) -> Vec<String> {
        let added = self.steps_not_in(old);
        let removed = old.steps_not_in(self);
        let mut changes = Vec::new();
        for step in &added {
            let label = &step.label;
            match removed.iter().find(|before| before.label == *label) {
                Some(before) if before.code != step.code => {
                    changes.push(format!("the code of `{label}` changed"));
                }
                // The parameter's new value explains this change already.
                Some(_) if have_params_changed && label.contains('$') => {}
                Some(_) => changes.push(format!("the step `{label}` changed")),
                None => changes.push(format!("the step `{label}` is new")),
            }
        }
        for before in &removed {
            if added.iter().all(|step| step.label != before.label) {
                changes.push(format!("the step `{}` is no more", before.label));
            }
        }
        changes
    }

    fn steps_not_in(&self, other: &Self) -> Vec<&StepFingerprint> {
        let is_missing =
            |step: &&StepFingerprint| !other.steps.iter().any(|theirs| theirs.computes_same(step));
        self.steps.iter().filter(is_missing).collect()
    }
}

impl StepFingerprint {
    /// Whether both steps would give the same rows for the same input.
    fn computes_same(&self, other: &Self) -> bool {
        self.definition == other.definition && self.code == other.code
    }
}

/// The reasons why a flow is stale on every run: one for each step whose result no fingerprint can
/// capture.
pub(crate) fn always_stale_reasons(flow: &Flow, settings: &Settings) -> Vec<String> {
    let mut reasons = Vec::new();
    for pipe in flow.pipes() {
        let step = pipe.step();
        let facts = step_facts(step, &settings.services.operations);
        let of_function;
        let why = match step {
            Step::Python(python) if let Some(why) = python.why_always_stale() => {
                of_function = why;
                &of_function
            }
            Step::Rows(_) => {
                "takes rows from the program's memory; read them from a file to skip the flow \
                 when they are the same"
            }
            Step::Read(source) if is_standard_input(source) => "reads standard input",
            _ if code_hashes(&facts).is_none() => {
                "holds values that Flumen cannot compare; give it a `version` that changes with \
                 them"
            }
            _ if facts.is_volatile => "differs from run to run",
            _ => continue,
        };
        reasons.push(format!("it always runs, because `{step}` {why}"));
    }
    reasons
}

/// Whether any step of a flow calls a function such as `random()` or `now()`.
pub(crate) fn is_volatile(flow: &Flow, settings: &Settings) -> bool {
    flow.pipes()
        .iter()
        .any(|pipe| step_facts(pipe.step(), &settings.services.operations).is_volatile)
}

/// A hash of each operation that a step calls, or `None` if one of them cannot be hashed.
fn code_hashes(facts: &StepFacts) -> Option<Vec<ContentHash>> {
    facts.operations.iter().map(code_hash).collect()
}
