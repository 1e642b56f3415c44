//! The pipes of some flows, with equal steps merged so that each is computed once.

use std::collections::{BTreeSet, HashMap};

use flumen_graph::{Error, Op, Pipe, Result, Step};

/// Planning and execution both recurse along a chain of steps.
const MAX_DEPTH: usize = 1000;

pub(crate) struct Graph {
    /// Inputs first.
    pub(crate) nodes: Vec<Node>,
    pub(crate) flows: Vec<FlowNodes>,
    pub(crate) purpose: Purpose,
}

/// What pipes are run for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The flows of a cascade.
    Flows,
    /// An action, for its sinks, traps and counters.
    Effects,
    /// An action that wants its rows, even if they are written too.
    Rows,
}

impl Purpose {
    /// Whether `persist` keeps rows. In a cascade it does not: there, a flow's rows follow from its inputs alone.
    pub(crate) fn persists(self) -> bool {
        self != Self::Flows
    }
}

pub(crate) struct Node {
    pub(crate) pipe: Pipe,
    pub(crate) inputs: Vec<usize>,
    /// The steps and sinks that read the rows that it makes.
    pub(super) readers: usize,
    /// Whether any flow has a trap for its bad rows.
    pub(super) trapped: bool,
    depth: usize,
}

pub(crate) struct FlowNodes {
    pub(crate) nodes: BTreeSet<usize>,
    /// The tails whose rows are collected, or are computed only for their bad rows.
    pub(crate) loose_ends: Vec<usize>,
    /// For each step, the nearest trap below it.
    pub(crate) caught_by: HashMap<usize, usize>,
}

impl Graph {
    /// `flows` gives the tails of each.
    pub(crate) fn new(flows: &[&[Pipe]], purpose: Purpose) -> Result<Self> {
        let mut graph = Self {
            nodes: Vec::new(),
            flows: Vec::new(),
            purpose,
        };
        let (mut by_meaning, mut numbers) = (HashMap::new(), HashMap::<&Pipe, usize>::new());
        let is_kept = |pipe: &Pipe| {
            purpose.persists()
                && matches!(pipe.step(), Step::Persist(kept) if kept.slot().is_some())
        };
        for tails in flows {
            let mut nodes = BTreeSet::new();
            for pipe in Pipe::upstream(*tails, is_kept) {
                let inputs = if is_kept(pipe) {
                    Vec::new()
                } else {
                    pipe.inputs().iter().map(|input| numbers[input]).collect()
                };
                let code: Vec<String> = pipe.step().ops().iter().map(Op::key).collect();
                // Two calls of `random()` are two draws.
                let place = pipe
                    .step()
                    .sql()
                    .iter()
                    .any(|text| text.is_volatile())
                    .then(|| pipe.location());
                let meaning = serde_json::to_string(&(pipe.step(), code, place, &inputs))
                    .map_err(Error::internal)?;
                let number = *by_meaning.entry(meaning).or_insert(graph.nodes.len());
                if number == graph.nodes.len() {
                    graph.add(pipe, inputs)?;
                }
                numbers.insert(pipe, number);
                nodes.insert(number);
            }
            graph.add_flow(nodes, tails.iter().map(|tail| numbers[tail]).collect());
        }
        Ok(graph)
    }

    fn add(&mut self, pipe: &Pipe, inputs: Vec<usize>) -> Result<()> {
        let depth = 1 + inputs
            .iter()
            .map(|&input| self.nodes[input].depth)
            .max()
            .unwrap_or_default();
        if depth > MAX_DEPTH {
            return Err(
                Error::mistake(format!("this flow is over {MAX_DEPTH} steps long"))
                    .with_hint("cut it in two: write a file, or `persist` a pipe and run it")
                    .at(pipe.location()),
            );
        }
        if !self.passes_rows_on(pipe) {
            inputs.iter().for_each(|&input| self.add_reader(input));
        }
        self.nodes.push(Node {
            pipe: pipe.clone(),
            inputs,
            readers: 0,
            trapped: false,
            depth,
        });
        Ok(())
    }

    fn add_flow(&mut self, nodes: BTreeSet<usize>, mut loose_ends: Vec<usize>) {
        let mut caught_by = HashMap::new();
        for &number in nodes.iter().rev() {
            let node = &self.nodes[number];
            let trap = match node.pipe.step() {
                Step::Trap(_) => Some(number),
                // Its rows are computed once, perhaps for an action that has no such trap.
                Step::Persist(_) => None,
                _ => caught_by.get(&number).copied(),
            };
            caught_by.extend(
                trap.into_iter()
                    .flat_map(|trap| node.inputs.iter().map(move |&input| (input, trap))),
            );
            if let Step::Write(_) = node.pipe.step() {
                self.add_reader(number);
            }
        }
        caught_by
            .keys()
            .for_each(|&number| self.nodes[number].trapped = true);
        let collects = self.purpose == Purpose::Rows;
        loose_ends.retain(|&tail| {
            collects
                || !self
                    .upwards(tail)
                    .any(|number| matches!(self.step(number), Step::Write(_)))
        });
        loose_ends.iter().for_each(|&tail| self.add_reader(tail));
        self.flows.push(FlowNodes {
            nodes,
            loose_ends,
            caught_by,
        });
    }

    pub(crate) fn step(&self, number: usize) -> &Step {
        self.nodes[number].pipe.step()
    }

    fn passes_rows_on(&self, pipe: &Pipe) -> bool {
        match pipe.step() {
            Step::Write(_) | Step::Trap(_) => true,
            Step::Persist(_) => !self.purpose.persists(),
            _ => false,
        }
    }

    /// A step, and those above it as far as the one that makes its rows.
    fn upwards(&self, number: usize) -> impl Iterator<Item = usize> {
        let above = |&number: &usize| {
            self.passes_rows_on(&self.nodes[number].pipe)
                .then(|| self.nodes[number].inputs[0])
        };
        std::iter::successors(Some(number), above)
    }

    fn add_reader(&mut self, number: usize) {
        let maker = self.upwards(number).last().unwrap_or(number);
        self.nodes[maker].readers += 1;
    }
}
