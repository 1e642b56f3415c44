//! The steps of some flows as one graph, in which equal steps are merged so that each is computed
//! once.

use std::collections::{BTreeSet, HashMap};

use flumen_base::{ContentHash, digest};
use flumen_graph::{Error, Flow, Op, Operations, Pipe, Result, Source, Step};
use flumen_graph::{PersistCache, PythonKind, PythonStep};
use flumen_incremental::code_hash;
use index_vec::IndexVec;
use serde::Serialize;

use crate::facts::{StepFacts, step_facts};

/// Planning and execution both recurse along a chain of steps.
const MAX_DEPTH: usize = 1000;

index_vec::define_index_type! {
    /// A step of a [`StepGraph`]. A step's inputs have lower ids than the step.
    pub struct StepId = u32;
}

/// The steps of the flows that run together.
pub struct StepGraph {
    /// Every step, after its inputs.
    pub steps: IndexVec<StepId, StepNode>,
    /// The steps of each flow, in the order in which the flows were given.
    pub flows: Vec<FlowSteps>,
    /// What the flows are run for.
    pub purpose: Purpose,
    /// By the key of the operation.
    operation_places: HashMap<String, OperationPlace>,
}

/// Where a program uses an operation that has only a version to be known by.
///
/// A version says that an operation is the same as in the last run, and not that it is the same as
/// another with that version. So two of them must not share saved work, and only their places tell
/// them apart.
#[derive(Serialize)]
struct OperationPlace {
    flow: String,
    /// Its position among the flow's operations of this kind.
    position: usize,
    /// How many those are. If one is added or removed, the positions mean something else.
    count: usize,
}

/// What pipes are run for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The flows of a cascade.
    Flows,
    /// An action, for its sinks, traps and counters.
    Effects,
    /// An action that wants its rows, even if they are written too.
    Rows,
}

impl Purpose {
    /// Whether `persist` keeps rows. In a cascade it does not, since a flow's rows must follow from
    /// its inputs alone.
    pub fn persists(self) -> bool {
        self != Self::Flows
    }
}

/// One step of a [`StepGraph`].
pub struct StepNode {
    /// The first of the equal pipes that were merged into this step.
    pub pipe: Pipe,
    /// The steps that it reads. A `persist` whose rows an earlier action has kept reads none.
    pub inputs: Vec<StepId>,
    /// What its syntax says.
    pub facts: StepFacts,
    /// How many steps, sinks and loose ends read the rows that this step makes.
    pub(crate) readers: usize,
    /// Whether any flow has a trap for this step's bad rows.
    pub(crate) is_trapped: bool,
    /// Whether the step is a Python function of rows, or its rows reach one. Such a function may be
    /// too costly to run a second time just to name a bad row.
    pub(crate) feeds_row_function: bool,
    /// The results of a Python function that is called once, for the attempts after the first.
    pub kept_rows: PersistCache,
    /// The length of the longest chain of steps that ends here.
    depth: usize,
}

/// The part of a [`StepGraph`] that one flow uses. Flows may share steps.
pub struct FlowSteps {
    /// All the flow's steps.
    pub steps: BTreeSet<StepId>,
    /// The tails whose rows are collected, or are computed only for their bad rows.
    pub loose_ends: Vec<StepId>,
    /// For each step that has a trap below it, the nearest one.
    pub caught_by: HashMap<StepId, StepId>,
}

impl StepGraph {
    /// The graph of some flows. `operations` are those that SQL can call.
    pub fn new(flows: &[&Flow], purpose: Purpose, operations: &Operations) -> Result<Self> {
        let mut graph = Self {
            steps: IndexVec::new(),
            flows: Vec::new(),
            purpose,
            operation_places: HashMap::new(),
        };
        let mut by_identity: HashMap<String, StepId> = HashMap::new();
        #[expect(clippy::mutable_key_type, reason = "a pipe is hashed by its address")]
        let mut by_pipe: HashMap<&Pipe, StepId> = HashMap::new();
        let has_kept_rows = |pipe: &Pipe| {
            purpose.persists()
                && matches!(pipe.step(), Step::Persist(kept) if kept.slot().is_some())
        };
        for flow in flows {
            let tails = flow.tails();
            graph.add_operation_places(flow);
            let mut steps = BTreeSet::new();
            for pipe in Pipe::upstream(tails, has_kept_rows) {
                let inputs = if has_kept_rows(pipe) {
                    Vec::new()
                } else {
                    pipe.inputs().iter().map(|input| by_pipe[input]).collect()
                };
                let facts = step_facts(pipe.step(), operations);
                let identity = identity(pipe, &inputs, &facts)?;
                let step = match by_identity.get(&identity) {
                    Some(&equal) => equal,
                    None => graph.add_step(pipe, inputs, facts)?,
                };
                by_identity.insert(identity, step);
                by_pipe.insert(pipe, step);
                steps.insert(step);
            }
            graph.add_flow(steps, tails.iter().map(|tail| by_pipe[tail]).collect());
        }
        graph.mark_feeders_of_row_functions();
        Ok(graph)
    }

    /// What a step does.
    pub fn step(&self, step: StepId) -> &Step {
        self.steps[step].pipe.step()
    }

    /// All the steps whose rows reach this one.
    pub(crate) fn upstream(&self, step: StepId) -> BTreeSet<StepId> {
        let mut upstream = BTreeSet::new();
        let mut pending = self.steps[step].inputs.clone();
        while let Some(step) = pending.pop() {
            if upstream.insert(step) {
                pending.extend(&self.steps[step].inputs);
            }
        }
        upstream
    }

    /// What stands for an operation's code in the keys of saved work, if anything can.
    pub(crate) fn code_key(&self, op: &Op) -> Option<ContentHash> {
        digest(&(code_hash(op)?, self.operation_places.get(&op.key()))).ok()
    }

    /// What stands for a Python function in the keys of saved work, if anything can.
    pub fn python_key(&self, step: &PythonStep) -> Option<ContentHash> {
        if step.why_always_stale().is_some() {
            return None;
        }
        let place = step
            .private_id()
            .and_then(|id| self.operation_places.get(id));
        digest(&(step, place)).ok()
    }

    fn mark_feeders_of_row_functions(&mut self) {
        for step in self.steps.indices().rev() {
            let is_one = matches!(self.step(step), Step::Python(python) if python.function.kind == PythonKind::Row);
            if is_one || self.steps[step].feeds_row_function {
                for feeder in self.steps[step].inputs.clone().into_iter().chain([step]) {
                    self.steps[feeder].feeds_row_function = true;
                }
            }
        }
    }

    fn add_operation_places(&mut self, flow: &Flow) {
        let mut versioned: Vec<String> = Vec::new();
        for step in flow.pipes().into_iter().map(Pipe::step) {
            let ops = step.ops().into_iter().filter(Op::is_known_by_version);
            versioned.extend(ops.map(|op| op.key()).chain(private_function_id(step)));
        }
        for (position, key) in versioned.iter().enumerate() {
            let place = OperationPlace {
                flow: flow.name().into(),
                position,
                count: versioned.len(),
            };
            self.operation_places.entry(key.clone()).or_insert(place);
        }
    }

    /// The `read` steps, whose sources must be opened before the graph is bound.
    pub fn reads(&self) -> impl Iterator<Item = (StepId, &Source)> {
        self.steps
            .indices()
            .filter_map(|step| match self.step(step) {
                Step::Read(source) => Some((step, &**source)),
                _ => None,
            })
    }

    fn add_step(&mut self, pipe: &Pipe, inputs: Vec<StepId>, facts: StepFacts) -> Result<StepId> {
        let deepest_input = inputs.iter().map(|&input| self.steps[input].depth).max();
        let depth = 1 + deepest_input.unwrap_or_default();
        if depth > MAX_DEPTH {
            return Err(
                Error::mistake(format!("this flow is over {MAX_DEPTH} steps long"))
                    .with_hint("cut it in two: write a file, or `persist` a pipe and run it")
                    .at(pipe.location()),
            );
        }
        if !self.is_pass_through(pipe.step()) {
            for &input in &inputs {
                self.add_reader(input);
            }
        }
        Ok(self.steps.push(StepNode {
            pipe: pipe.clone(),
            inputs,
            facts,
            readers: 0,
            is_trapped: false,
            feeds_row_function: false,
            kept_rows: PersistCache::default(),
            depth,
        }))
    }

    fn add_flow(&mut self, steps: BTreeSet<StepId>, tails: Vec<StepId>) {
        let caught_by = self.nearest_traps(&steps);
        for &step in caught_by.keys() {
            self.steps[step].is_trapped = true;
        }
        let is_write = |step: StepId| matches!(self.step(step), Step::Write(_));
        let writes: Vec<StepId> = steps
            .iter()
            .copied()
            .filter(|&step| is_write(step))
            .collect();
        let mut loose_ends = tails;
        if self.purpose != Purpose::Rows {
            loose_ends.retain(|&tail| !self.with_same_rows(tail).any(is_write));
        }
        for &reader in writes.iter().chain(&loose_ends) {
            self.add_reader(reader);
        }
        self.flows.push(FlowSteps {
            steps,
            loose_ends,
            caught_by,
        });
    }

    fn nearest_traps(&self, steps: &BTreeSet<StepId>) -> HashMap<StepId, StepId> {
        let mut caught_by = HashMap::new();
        for &step in steps.iter().rev() {
            let trap = match self.step(step) {
                Step::Trap(_) => Some(step),
                // Persisted rows are computed once, perhaps for an action that has no such trap.
                Step::Persist(_) => None,
                _ => caught_by.get(&step).copied(),
            };
            if let Some(trap) = trap {
                for &input in &self.steps[step].inputs {
                    caught_by.insert(input, trap);
                }
            }
        }
        caught_by
    }

    /// Whether a step's result is its input, with nothing computed in between.
    fn is_pass_through(&self, step: &Step) -> bool {
        match step {
            Step::Write(_) | Step::Trap(_) => true,
            Step::Persist(_) => !self.purpose.persists(),
            _ => false,
        }
    }

    /// A step, and those above it as far as the one that makes its rows.
    fn with_same_rows(&self, step: StepId) -> impl Iterator<Item = StepId> {
        std::iter::successors(Some(step), |&step| {
            self.is_pass_through(self.step(step))
                .then(|| self.steps[step].inputs[0])
        })
    }

    fn add_reader(&mut self, step: StepId) {
        let producer = self.with_same_rows(step).last().unwrap_or(step);
        self.steps[producer].readers += 1;
    }
}

fn private_function_id(step: &Step) -> Option<String> {
    match step {
        Step::Python(python) => python.private_id().map(String::from),
        _ => None,
    }
}

/// A text that is equal for two steps only if one can be computed in place of both.
fn identity(pipe: &Pipe, inputs: &[StepId], facts: &StepFacts) -> Result<String> {
    let mut code: Vec<String> = pipe.step().ops().iter().map(Op::key).collect();
    code.extend(private_function_id(pipe.step()));
    // Two steps that call `random()` must get different values, however alike they are.
    let location = facts.is_volatile.then(|| pipe.location());
    serde_json::to_string(&(pipe.step(), code, location, inputs)).map_err(Error::internal)
}
