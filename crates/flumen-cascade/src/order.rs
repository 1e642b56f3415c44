//! Which flow needs which, by the taps that they write and read.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use flumen_graph::{Error, Flow, Pipe, Result, Step, unknown_name};
use flumen_taps::{Address, Place};

use crate::inputs::named_by;

/// For each flow, the flows that write what it reads.
pub(crate) struct Order {
    needs: Vec<BTreeSet<usize>>,
    /// All that the flows write, traps included.
    pub(crate) sinks: BTreeSet<Address>,
    /// The paths of sources that flows write to.
    written: HashSet<String>,
}

struct Output<'a> {
    flow: usize,
    pipe: &'a Pipe,
    place: Place,
    is_folder: bool,
}

impl Order {
    pub(crate) fn of(flows: &[Flow], folder: &Path) -> Result<Self> {
        let mut names = HashSet::new();
        if let Some(repeat) = flows.iter().find(|flow| !names.insert(flow.name())) {
            return Err(Error::mistake(format!(
                "two flows are named `{}`",
                repeat.name()
            )));
        }
        let (mut outputs, mut inputs, mut named) = (Vec::new(), Vec::new(), Vec::new());
        for (flow, pipe) in flows
            .iter()
            .enumerate()
            .flat_map(|(number, flow)| flow.pipes().into_iter().map(move |pipe| (number, pipe)))
        {
            let place = |path: &str| {
                Address::parse(path, folder)
                    .map(Place::of)
                    .map_err(|error| error.at(pipe.location()))
            };
            match pipe.step() {
                Step::Write(sink) => outputs.push(Output {
                    flow,
                    pipe,
                    place: place(&sink.path)?,
                    is_folder: sink.is_folder(),
                }),
                Step::Trap(trap) => outputs.push(Output {
                    flow,
                    pipe,
                    place: place(&trap.path)?,
                    is_folder: false,
                }),
                Step::Read(source) => inputs.extend(
                    source
                        .paths
                        .iter()
                        .map(|path| Ok((flow, path, place(path)?)))
                        .collect::<Result<Vec<_>>>()?,
                ),
                Step::Command(command) => {
                    named.extend(named_by(command, folder).map(|file| (flow, Place::of(file))))
                }
                _ => {}
            }
        }
        one_writer_each(flows, &outputs)?;
        let sinks = outputs
            .iter()
            .map(|output| output.place.address.clone())
            .collect();
        let mut order = Self {
            needs: vec![BTreeSet::new(); flows.len()],
            sinks,
            written: HashSet::new(),
        };
        for (reader, path, pattern) in inputs {
            let read = outputs.iter().filter(|output| {
                output.flow != reader && pattern.covers(&output.place, output.is_folder)
            });
            order
                .written
                .extend(read.clone().next().map(|_| path.clone()));
            order.needs[reader].extend(read.map(|output| output.flow));
        }
        for (reader, file) in named {
            let read = outputs
                .iter()
                .filter(|output| output.flow != reader && file.is_within(&output.place));
            order.needs[reader].extend(read.map(|output| output.flow));
        }
        order.refuse_cycles(flows)?;
        Ok(order)
    }

    pub(crate) fn needs(&self, flow: usize) -> &BTreeSet<usize> {
        &self.needs[flow]
    }

    /// Whether a flow writes what this path of a source reads.
    pub(crate) fn is_written(&self, path: &str) -> bool {
        self.written.contains(path)
    }

    /// The flows that match any of `patterns`, or all with none, and those that they need.
    pub(crate) fn select(&self, flows: &[Flow], patterns: &[String]) -> Result<BTreeSet<usize>> {
        let mut pending = if patterns.is_empty() {
            (0..flows.len()).collect()
        } else {
            Vec::new()
        };
        for pattern in patterns {
            let glob = globset::Glob::new(pattern)
                .ok()
                .map(|glob| glob.compile_matcher());
            let matches = |name: &str| {
                name == pattern || glob.as_ref().is_some_and(|glob| glob.is_match(name))
            };
            let before = pending.len();
            pending.extend((0..flows.len()).filter(|&flow| matches(flows[flow].name())));
            if pending.len() == before {
                return Err(unknown_name("flow", pattern, flows.iter().map(Flow::name)));
            }
        }
        let mut selected = BTreeSet::new();
        while let Some(flow) = pending.pop() {
            if selected.insert(flow) {
                pending.extend(&self.needs[flow]);
            }
        }
        Ok(selected)
    }

    /// The flows, each after those that it needs. Flows in a cycle, or below one, are left out.
    pub(crate) fn sorted(&self, mut waiting: BTreeSet<usize>) -> Vec<usize> {
        let next = || {
            let ready: Vec<usize> = waiting
                .iter()
                .copied()
                .filter(|&flow| self.needs[flow].is_disjoint(&waiting))
                .collect();
            waiting.retain(|flow| ready.binary_search(flow).is_err());
            (!ready.is_empty()).then_some(ready)
        };
        std::iter::from_fn(next).flatten().collect()
    }

    fn refuse_cycles(&self, flows: &[Flow]) -> Result<()> {
        let ordered: HashSet<usize> = self
            .sorted((0..flows.len()).collect())
            .into_iter()
            .collect();
        let mut next = (0..flows.len()).find(|flow| !ordered.contains(flow));
        let mut path = Vec::new();
        while let Some(flow) = next {
            if let Some(start) = path.iter().position(|&seen| seen == flow) {
                let names: Vec<String> = path[start..]
                    .iter()
                    .chain([&flow])
                    .map(|&flow| format!("`{}`", flows[flow].name()))
                    .collect();
                let error = Error::mistake(format!(
                    "flows read each other's output in a cycle: {}",
                    names.join(" needs ")
                ));
                return Err(flows[flow]
                    .tails()
                    .iter()
                    .take(1)
                    .map(Pipe::location)
                    .fold(error, Error::at));
            }
            path.push(flow);
            next = self.needs[flow]
                .iter()
                .copied()
                .find(|needed| !ordered.contains(needed));
        }
        Ok(())
    }
}

/// Flows that use one pipe share the sinks and traps in it, and write the same rows there.
fn one_writer_each(flows: &[Flow], outputs: &[Output<'_>]) -> Result<()> {
    let steps = |output: &Output<'_>| {
        let pipes = Pipe::upstream([output.pipe], |_| false);
        serde_json::to_string(&pipes.iter().map(|pipe| pipe.step()).collect::<Vec<_>>()).ok()
    };
    for (place, second) in outputs.iter().enumerate() {
        if let Some(first) = outputs[..place]
            .iter()
            .filter(|first| first.place.overlaps(&second.place))
            .find(|first| first.flow != second.flow && steps(first) != steps(second))
        {
            let (first_name, second_name) = (flows[first.flow].name(), flows[second.flow].name());
            let error = Error::mistake(format!(
                "the flows `{first_name}` and `{second_name}` both write `{}`",
                second.place.address.name()
            ));
            return Err(error
                .with_hint(format!("the other is at {}", first.pipe.location()))
                .at(second.pipe.location()));
        }
    }
    Ok(())
}
