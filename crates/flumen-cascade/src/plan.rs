//! What a flow means, apart from its data.

use std::collections::{BTreeMap, HashMap};

use flumen_engine::{Settings, code_of, digest, is_standard_input};
use flumen_graph::{Flow, Op, Operations, Result, Step};
use flumen_taps::ContentHash;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Plan {
    flumen: String,
    timezone: Option<String>,
    /// Only to explain with: those that matter are in the steps.
    params: BTreeMap<String, String>,
    /// Inputs first.
    steps: Vec<PlannedStep>,
    /// Why no two runs of it can be told to be the same.
    #[serde(skip)]
    pub(crate) never_fresh: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct PlannedStep {
    shown: String,
    meaning: ContentHash,
    code: Vec<ContentHash>,
    inputs: Vec<usize>,
}

impl Plan {
    pub(crate) fn of(flow: &Flow, settings: &Settings) -> Result<Self> {
        let (mut steps, mut places, mut never_fresh) = (Vec::new(), HashMap::new(), Vec::new());
        for pipe in flow.pipes() {
            let step = pipe.step();
            let ops = operations_in(step, &settings.services.operations);
            let code: Option<Vec<ContentHash>> = ops.iter().map(code_of).collect();
            never_fresh.extend(why_never_fresh(step, code.is_some()));
            // These serialise to their address, or with their operations' types, which another process has elsewhere.
            let is_opaque = matches!(step, Step::Persist(_) | Step::Rows(_)) || code.is_none();
            let meaning = if is_opaque {
                digest(&step.name())?
            } else {
                digest(step)?
            };
            let inputs = pipe.inputs().iter().map(|input| places[input]).collect();
            places.insert(pipe, steps.len());
            steps.push(PlannedStep {
                shown: step.to_string(),
                meaning,
                code: code.unwrap_or_default(),
                inputs,
            });
        }
        let params = flow
            .params()
            .iter()
            .map(|(name, value)| (name.clone(), value.to_string()))
            .collect();
        Ok(Self {
            flumen: env!("CARGO_PKG_VERSION").into(),
            timezone: settings.timezone.clone(),
            params,
            steps,
            never_fresh,
        })
    }

    /// How it differs in meaning from `old`; in nothing if it does not.
    pub(crate) fn changes_since(&self, old: &Self) -> Vec<String> {
        let mut changes = Vec::new();
        if self.flumen != old.flumen {
            changes.push(format!(
                "it was built by Flumen {}, and this is {}",
                old.flumen, self.flumen
            ));
        }
        if self.timezone != old.timezone {
            changes.push("`timezone` changed".into());
        }
        if !self
            .steps
            .iter()
            .map(PlannedStep::essence)
            .eq(old.steps.iter().map(PlannedStep::essence))
        {
            let explained = [self.params_changed(old), self.steps_changed(old)].concat();
            changes.extend(if explained.is_empty() {
                vec!["its steps were rearranged".into()]
            } else {
                explained
            });
        }
        changes
    }

    fn params_changed(&self, old: &Self) -> Vec<String> {
        let changed = self.params.iter().filter_map(|(name, value)| {
            let before = old.params.get(name).filter(|before| *before != value)?;
            Some(format!(
                "the parameter `{name}` changed from {before} to {value}"
            ))
        });
        changed.collect()
    }

    fn steps_changed(&self, old: &Self) -> Vec<String> {
        let (new, gone) = (self.steps_not_in(old), old.steps_not_in(self));
        let has_new_params = !self.params_changed(old).is_empty();
        let mut changes = Vec::new();
        for step in &new {
            let shown = &step.shown;
            changes.push(match gone.iter().find(|before| before.shown == *shown) {
                Some(before) if before.code != step.code => {
                    format!("the code of `{shown}` changed")
                }
                Some(_) if has_new_params && shown.contains('$') => continue,
                Some(_) => format!("the step `{shown}` changed"),
                None => format!("the step `{shown}` is new"),
            });
        }
        let gone = gone
            .iter()
            .filter(|before| new.iter().all(|step| step.shown != before.shown));
        changes.extend(gone.map(|before| format!("the step `{}` is no more", before.shown)));
        changes
    }

    fn steps_not_in(&self, other: &Self) -> Vec<&PlannedStep> {
        let is_in = |step: &PlannedStep| {
            other
                .steps
                .iter()
                .any(|its| (its.meaning, &its.code) == (step.meaning, &step.code))
        };
        self.steps.iter().filter(|step| !is_in(step)).collect()
    }
}

impl PlannedStep {
    fn essence(&self) -> impl PartialEq {
        (self.meaning, &self.code, &self.inputs)
    }
}

/// Those that it is given, and those that its expressions may call by name.
fn operations_in(step: &Step, registered: &Operations) -> Vec<Op> {
    let texts = step.sql();
    let is_called = |name: &&str| {
        texts
            .iter()
            .flat_map(|text| text.words())
            .any(|word| word.to_lowercase() == *name)
    };
    let called = registered
        .names()
        .filter(is_called)
        .flat_map(|name| registered.get(name, serde_json::json!({})));
    step.ops().into_iter().chain(called).collect()
}

fn why_never_fresh(step: &Step, has_known_code: bool) -> Option<String> {
    let why = match step {
        Step::Rows(_) => {
            "takes rows from the program's memory; read them from a file to skip the flow when they are the same"
        }
        Step::Read(source) if is_standard_input(source) => "reads standard input",
        _ if !has_known_code => {
            "holds values that Flumen cannot compare; give it a `version` that changes with them"
        }
        _ if step.sql().iter().any(|text| text.is_volatile()) => "differs from run to run",
        _ => return None,
    };
    Some(format!("it always runs, because `{step}` {why}"))
}
