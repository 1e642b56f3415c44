//! `flumen check`: reports as many mistakes as it can find, without running anything.
//!
//! Flows are checked in order. Each one leaves placeholders for its outputs, with the right fields
//! and no rows, against which the flows that read them are checked.

use std::collections::{BTreeSet, HashMap};

use flumen_cascade::Links;
use flumen_engine::Run;
use flumen_graph::{Error, ErrorKind, Expr, Flow, Pipe, Result, Step};

use crate::cli::args::ProjectArgs;
use crate::cli::config::AppConfig;
use crate::cli::console::{Console, MessageStyle};
use crate::cli::project::load_project;
use crate::format::plural;

pub(in crate::cli) fn check(
    app: &AppConfig,
    args: &ProjectArgs,
    console: &mut Console,
) -> Result<()> {
    let definition = load_project(app, args);
    console.source_texts = definition.texts;
    let engine = args.engine.start(definition.settings)?;
    let cascade = definition.cascade;

    let mut checker = PipelineChecker {
        run: cascade.start(&engine)?,
        has_unparsed_flows: !definition.mistakes.is_empty(),
        outputs: HashMap::new(),
        mistakes: definition.mistakes,
        notes: Vec::new(),
    };
    match cascade.links(&engine) {
        Ok(flows) => {
            for (flow, links) in flows {
                checker.check_flow(flow, &links);
            }
        }
        Err(error) => {
            checker.check_unordered(cascade.flows());
            checker.mistakes.push(error);
        }
    }
    engine.settings().interrupt.check()?;
    checker.print(console);
    Ok(())
}

/// How much is known of the fields that a flow writes, from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum SchemaCertainty {
    Exact,
    /// The fields depend on the data, so only the files that the flow last wrote can tell.
    DataDependent,
    /// The flow has a mistake, or needs a flow that has one.
    Unknown,
}

struct PipelineChecker {
    run: Run,
    /// Whether the file has mistakes of syntax. A flow with one is missing from the cascade, so an
    /// input that seems to be missing may be its output.
    has_unparsed_flows: bool,
    /// What is known of the outputs of each flow that has been checked, by the flow's name.
    outputs: HashMap<String, SchemaCertainty>,
    mistakes: Vec<Error>,
    /// What could not be checked, and why.
    notes: Vec<String>,
}

impl PipelineChecker {
    /// Checks a flow. The flows that it needs must have been checked before.
    fn check_flow(&mut self, flow: &Flow, links: &Links) {
        let mut inputs = if self.has_unparsed_flows {
            SchemaCertainty::DataDependent
        } else {
            SchemaCertainty::Exact
        };
        for needed in &links.needs {
            inputs = inputs.max(self.outputs[needed]);
        }
        let mut outputs = self.check_against(flow, inputs);
        // The flows that wait for a check read nothing of it.
        if flow.is_check() {
            outputs = SchemaCertainty::Exact;
        }
        self.outputs.insert(flow.name().into(), outputs);
    }

    /// Checks a flow, given what is known of its inputs. Returns what is known of its outputs.
    fn check_against(&mut self, flow: &Flow, inputs: SchemaCertainty) -> SchemaCertainty {
        let name = flow.name();
        if inputs == SchemaCertainty::Unknown {
            self.notes.push(format!(
                "`{name}` is not checked, since a flow that it needs has a mistake"
            ));
            return SchemaCertainty::Unknown;
        }
        let may_be_unbuilt = inputs == SchemaCertainty::DataDependent;
        match self.run.plan_dry(flow) {
            Ok(true) => SchemaCertainty::Exact,
            Ok(false) => {
                self.notes.push(format!(
                    "`{name}` is checked as far as a step whose fields depend on the data"
                ));
                SchemaCertainty::DataDependent
            }
            Err(error) if error.kind() == ErrorKind::Io && may_be_unbuilt => {
                let why = error.message();
                self.notes.push(format!("`{name}` is not checked: {why}"));
                SchemaCertainty::DataDependent
            }
            Err(error) => {
                let later = find_later_mistakes(&mut self.run, flow, &error);
                self.mistakes.push(error);
                self.mistakes.extend(later);
                SchemaCertainty::Unknown
            }
        }
    }

    /// Checks each flow against the files that exist, for a cascade that cannot be put in order.
    fn check_unordered(&mut self, flows: &[Flow]) {
        for flow in flows {
            if let Err(error) = self.run.check(flow)
                && error.kind() == ErrorKind::Mistake
            {
                self.mistakes.push(error);
            }
        }
    }

    fn print(self, console: &mut Console) {
        // Flows that share a pipe each find the mistakes in it.
        let mut mistakes = self.mistakes;
        mistakes.sort_by_cached_key(|mistake| (mistake.location().cloned(), mistake.to_string()));
        mistakes.dedup();
        for mistake in &mistakes {
            console.error(mistake);
        }
        console.notes(&self.notes);
        if mistakes.is_empty() {
            let flows = plural(self.outputs.len() as u64, "flow");
            let text = format!("{flows}: no mistakes");
            console.status(MessageStyle::Success, "checked", text);
        } else {
            let text = plural(mistakes.len() as u64, "mistake");
            console.status(MessageStyle::Failure, "found", text);
        }
    }
}

/// Finds the mistakes that come after a flow's `first` one.
///
/// The engine stops at the first mistake. To see past it, the step at fault is replaced by one that
/// cannot fail and has the same fields, and the flow is checked again, for as long as that works.
fn find_later_mistakes(run: &mut Run, flow: &Flow, first: &Error) -> Vec<Error> {
    let mut flow = flow.clone();
    let mut latest = first.clone();
    let mut mistakes = Vec::new();
    let mut bypassed_locations = BTreeSet::new();
    let mut has_lost_types = false;
    while let Some(faulty) = step_at_fault(&latest, &flow) {
        let is_new = bypassed_locations.insert(faulty.location().clone());
        if !is_new {
            break;
        }
        let Some(bypass) = StepBypass::of(faulty.step()) else {
            break;
        };
        has_lost_types |= matches!(bypass, StepBypass::Replace(_));
        flow = bypass.apply(&flow, &faulty);
        let Err(error) = run.check(&flow) else {
            break;
        };
        // Once a field has lost its type, an error about types may be the replacement's fault. An
        // unknown name is still a real mistake.
        let is_reliable = !has_lost_types || error.unknown_name().is_some();
        if error.kind() == ErrorKind::Mistake && is_reliable {
            mistakes.push(error.clone());
        }
        latest = error;
    }
    mistakes
}

/// The step that a mistake points at or into: the last one in the file that starts no later.
fn step_at_fault(mistake: &Error, flow: &Flow) -> Option<Pipe> {
    let location = mistake.location()?;
    flow.pipes()
        .into_iter()
        .filter(|pipe| pipe.location().file == location.file && pipe.location() <= location)
        .max_by_key(|pipe| pipe.location())
        .cloned()
}

/// How to get a faulty step out of the way, and leave the names of the fields as they would be.
enum StepBypass {
    Remove,
    Replace(Box<Step>),
}

impl StepBypass {
    /// Returns `None` if the step's fields cannot be told without understanding the step.
    fn of(step: &Step) -> Option<Self> {
        match step {
            // These steps pass on the fields of their input.
            Step::Filter(_)
            | Step::Assert(_)
            | Step::Unique(_)
            | Step::References(_)
            | Step::Sort(_)
            | Step::Top { .. }
            | Step::Distinct(_)
            | Step::Sample { .. }
            | Step::Partition { .. }
            | Step::Trap(_)
            | Step::Write(_) => Some(Self::Remove),
            Step::Derive(fields) => {
                let names = fields.iter().map(|(name, _)| name.clone());
                let nulls = names.map(|name| (name, Expr::new("null"))).collect();
                Some(Self::Replace(Box::new(Step::Derive(nulls))))
            }
            _ => None,
        }
    }

    /// A copy of `flow` in which the step of `faulty` is bypassed.
    fn apply(&self, flow: &Flow, faulty: &Pipe) -> Flow {
        let tails = Pipe::rewrite(flow.tails(), |pipe: &Pipe, inputs: Vec<Pipe>| {
            if pipe != faulty {
                return pipe.over(inputs);
            }
            match self {
                Self::Remove => inputs[0].clone(),
                Self::Replace(step) => Pipe::new((**step).clone(), inputs, pipe.location().clone()),
            }
        });
        tails.iter().fold(Flow::new(flow.name()), Flow::tail)
    }
}
