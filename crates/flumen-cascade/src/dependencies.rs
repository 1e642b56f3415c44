//! The dependency graph of a cascade: a flow depends on the flows that write what it reads.
//!
//! The graph comes from comparing paths and globs. No file is listed, since the outputs need not
//! exist yet.
//!
//! A check stands between the flows that it starts from and their other readers, so those readers
//! depend on the check too.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use flumen_base::{Error, Result, unknown_name};
use flumen_graph::{Flow, How, Pipe, Step};
use flumen_tables::{sink_place, source_places};
use flumen_taps::{Address, ResolvedAddress};
use index_vec::{IndexVec, index_vec};

use crate::definition::FlowId;

/// Which flows each flow needs. The graph has no cycle.
pub(crate) struct DependencyGraph {
    dependencies: IndexVec<FlowId, BTreeSet<FlowId>>,
    outputs: BTreeSet<Address>,
    /// The source paths, as messages show them, that match an output of another flow.
    intermediates: HashSet<String>,
}

impl DependencyGraph {
    /// Fails if two flows have one name, write different rows to one place, or form a cycle.
    pub(crate) fn new(flows: &IndexVec<FlowId, Flow>, folder: &Path) -> Result<Self> {
        check_unique_names(flows)?;
        let paths = FlowPaths::collect(flows, folder)?;
        check_single_writers(flows, &paths.writes)?;

        let mut dependencies = index_vec![BTreeSet::new(); flows.len()];
        let mut subjects = index_vec![BTreeSet::new(); flows.len()];
        let mut intermediates = HashSet::new();
        for read in &paths.reads {
            for write in &paths.writes {
                if write.flow != read.flow && read.pattern.covers(&write.place, write.is_folder) {
                    dependencies[read.flow].insert(write.flow);
                    intermediates.insert(read.name.clone());
                    if read.is_checked {
                        subjects[read.flow].insert(write.flow);
                    }
                }
            }
        }
        for argument in &paths.command_arguments {
            for write in &paths.writes {
                if write.flow != argument.flow && argument.place.is_within(&write.place) {
                    dependencies[argument.flow].insert(write.flow);
                }
            }
        }
        let outputs = paths.writes.into_iter().map(|write| write.place.address);
        let mut graph = Self {
            dependencies,
            outputs: outputs.collect(),
            intermediates,
        };
        graph.check_acyclic(flows)?;
        graph.put_checks_first(flows, &subjects);
        Ok(graph)
    }

    /// Makes the readers of each check's `subjects` depend on that check. Other checks do not wait
    /// for it, so that they report too, and nor do the flows that it needs itself.
    fn put_checks_first(
        &mut self,
        flows: &IndexVec<FlowId, Flow>,
        subjects: &IndexVec<FlowId, BTreeSet<FlowId>>,
    ) {
        let readers: Vec<FlowId> = (flows.indices())
            .filter(|&id| !flows[id].is_check())
            .collect();
        for (check, subjects) in subjects.iter_enumerated() {
            if subjects.is_empty() {
                continue;
            }
            let needed = self.with_dependencies(vec![check]);
            for reader in readers.iter().filter(|reader| !needed.contains(reader)) {
                let dependencies = &mut self.dependencies[*reader];
                if !dependencies.is_disjoint(subjects) {
                    dependencies.insert(check);
                }
            }
        }
    }

    /// The flows that write what `flow` reads, and the checks of those.
    pub(crate) fn dependencies(&self, flow: FlowId) -> &BTreeSet<FlowId> {
        &self.dependencies[flow]
    }

    /// The sinks and traps of all the flows.
    pub(crate) fn outputs(&self) -> &BTreeSet<Address> {
        &self.outputs
    }

    /// Whether this path of a source matches the output of another flow.
    pub(crate) fn is_intermediate(&self, path: &str) -> bool {
        self.intermediates.contains(path)
    }

    /// The flows that match any of `patterns`, and all that they depend on. An empty list of
    /// patterns selects every flow, and a pattern that matches nothing is an error.
    pub(crate) fn select(
        &self,
        flows: &IndexVec<FlowId, Flow>,
        patterns: &[String],
    ) -> Result<BTreeSet<FlowId>> {
        if patterns.is_empty() {
            return Ok(flows.indices().collect());
        }
        let mut pending = Vec::new();
        for pattern in patterns {
            let matching = flows_matching(flows, pattern);
            if matching.is_empty() {
                return Err(unknown_name("flow", pattern, flows.iter().map(Flow::name)));
            }
            pending.extend(matching);
        }
        Ok(self.with_dependencies(pending))
    }

    /// These flows, and all that they depend on, directly or not.
    fn with_dependencies(&self, mut pending: Vec<FlowId>) -> BTreeSet<FlowId> {
        let mut selected = BTreeSet::new();
        while let Some(flow) = pending.pop() {
            if selected.insert(flow) {
                pending.extend(&self.dependencies[flow]);
            }
        }
        selected
    }

    /// Sorts flows so that each comes after its dependencies, and otherwise by id. Flows that are
    /// in a cycle, or depend on one, are left out.
    pub(crate) fn topological_order(&self, mut waiting: BTreeSet<FlowId>) -> Vec<FlowId> {
        let mut sorted = Vec::new();
        loop {
            let is_ready = |&flow: &FlowId| self.dependencies[flow].is_disjoint(&waiting);
            let ready: Vec<FlowId> = waiting.iter().copied().filter(is_ready).collect();
            if ready.is_empty() {
                return sorted;
            }
            for flow in ready {
                waiting.remove(&flow);
                sorted.push(flow);
            }
        }
    }

    fn check_acyclic(&self, flows: &IndexVec<FlowId, Flow>) -> Result<()> {
        let sorted = self.topological_order(flows.indices().collect());
        let sorted: HashSet<FlowId> = sorted.into_iter().collect();
        let is_unsorted = |flow: &FlowId| !sorted.contains(flow);

        // A flow that could not be sorted depends on another such flow. Following those edges must
        // therefore come back to a flow on the path, which closes a cycle.
        let mut path = Vec::new();
        let mut next = flows.indices().find(is_unsorted);
        while let Some(flow) = next {
            if let Some(start) = path.iter().position(|&visited| visited == flow) {
                return Err(cycle_error(flows, &path[start..]));
            }
            path.push(flow);
            next = self.dependencies[flow].iter().copied().find(is_unsorted);
        }
        Ok(())
    }
}

/// Every path that the steps of the flows mention.
#[derive(Default)]
struct FlowPaths<'a> {
    writes: Vec<WrittenPath<'a>>,
    reads: Vec<ReadPath>,
    command_arguments: Vec<CommandArgument>,
}

/// The path of a `write` or `trap` step.
struct WrittenPath<'a> {
    flow: FlowId,
    pipe: &'a Pipe,
    place: ResolvedAddress,
    is_folder: bool,
}

/// One path or glob of a `read` step.
struct ReadPath {
    flow: FlowId,
    /// The path as messages show it.
    name: String,
    pattern: ResolvedAddress,
    /// Whether the flow is a check that starts from these rows.
    is_checked: bool,
}

/// An argument of a `command` step, which may be the path of another flow's output.
struct CommandArgument {
    flow: FlowId,
    place: ResolvedAddress,
}

impl<'a> FlowPaths<'a> {
    #[expect(clippy::mutable_key_type, reason = "a pipe is hashed by its address")]
    fn collect(flows: &'a IndexVec<FlowId, Flow>, folder: &Path) -> Result<Self> {
        let mut paths = Self::default();
        for (id, flow) in flows.iter_enumerated() {
            let checked = checked_pipes(flow);
            for pipe in flow.pipes() {
                paths.add(id, pipe, checked.contains(pipe), folder)?;
            }
        }
        Ok(paths)
    }

    fn add(&mut self, flow: FlowId, pipe: &'a Pipe, is_checked: bool, folder: &Path) -> Result<()> {
        let locate = |error: Error| error.at(pipe.location());
        match pipe.step() {
            Step::Write(sink) => self.writes.push(WrittenPath {
                flow,
                pipe,
                place: ResolvedAddress::of(sink_place(sink, folder).map_err(locate)?),
                is_folder: sink.is_folder(),
            }),
            Step::Trap(trap) => self.writes.push(WrittenPath {
                flow,
                pipe,
                place: ResolvedAddress::of(Address::parse(&trap.path, folder).map_err(locate)?),
                is_folder: false,
            }),
            Step::Read(source) => {
                for path in &source.paths {
                    for place in source_places(path, &source.options, folder).map_err(locate)? {
                        self.reads.push(ReadPath {
                            flow,
                            name: source.path_name(path),
                            pattern: ResolvedAddress::of(place),
                            is_checked,
                        });
                    }
                }
            }
            Step::Command(command) => {
                for address in flumen_tables::command_paths(command, folder) {
                    let place = ResolvedAddress::of(address);
                    self.command_arguments.push(CommandArgument { flow, place });
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The pipes whose rows a check is about: all but those that it only looks keys up in. A flow that
/// is no check has none.
#[expect(clippy::mutable_key_type, reason = "a pipe is hashed by its address")]
fn checked_pipes(flow: &Flow) -> HashSet<&Pipe> {
    let mut checked = HashSet::new();
    if !flow.is_check() {
        return checked;
    }
    let mut pending: Vec<&Pipe> = flow.tails().iter().collect();
    while let Some(pipe) = pending.pop() {
        let own_inputs = match pipe.step() {
            Step::Join(join) if matches!(join.how, How::Right | How::Full) => pipe.inputs(),
            Step::Join(_) | Step::References(_) => &pipe.inputs()[..1],
            _ => pipe.inputs(),
        };
        if checked.insert(pipe) {
            pending.extend(own_inputs);
        }
    }
    checked
}

/// The flows whose names equal `pattern`, or match it as a glob.
fn flows_matching(flows: &IndexVec<FlowId, Flow>, pattern: &str) -> Vec<FlowId> {
    let glob = globset::Glob::new(pattern).map(|glob| glob.compile_matcher());
    let is_match = |&id: &FlowId| {
        let name = flows[id].name();
        name == pattern || glob.as_ref().is_ok_and(|glob| glob.is_match(name))
    };
    flows.indices().filter(is_match).collect()
}

fn check_unique_names(flows: &IndexVec<FlowId, Flow>) -> Result<()> {
    let mut names = HashSet::new();
    for name in flows.iter().map(Flow::name) {
        if !names.insert(name) {
            return Err(Error::mistake(format!("two flows are named `{name}`")));
        }
    }
    Ok(())
}

/// Fails if two flows write to overlapping places.
///
/// There is one exception. Flows that use the same pipe share the sinks and traps within it, and
/// write the same rows there. Such writes are recognised by having the same steps upstream.
fn check_single_writers(flows: &IndexVec<FlowId, Flow>, writes: &[WrittenPath<'_>]) -> Result<()> {
    let upstream_steps = |write: &WrittenPath<'_>| {
        let pipes = Pipe::upstream([write.pipe], |_| false);
        let steps: Vec<&Step> = pipes.iter().map(|pipe| pipe.step()).collect();
        serde_json::to_string(&steps).ok()
    };
    for (index, second) in writes.iter().enumerate() {
        for first in &writes[..index] {
            let is_conflict = first.place.overlaps(&second.place)
                && first.flow != second.flow
                && upstream_steps(first) != upstream_steps(second);
            if is_conflict {
                let message = format!(
                    "the flows `{}` and `{}` both write `{}`",
                    flows[first.flow].name(),
                    flows[second.flow].name(),
                    second.place.address.name()
                );
                let mut hint = format!("the other is at {}", first.pipe.location());
                if matches!(second.pipe.step(), Step::Write(sink) if sink.options.sheet.is_some()) {
                    hint += "; the sheets of a workbook must all be written by one flow";
                }
                return Err(Error::mistake(message)
                    .with_hint(hint)
                    .at(second.pipe.location()));
            }
        }
    }
    Ok(())
}

/// The error for a cycle, in which each flow needs the next and the last needs the first.
fn cycle_error(flows: &IndexVec<FlowId, Flow>, cycle: &[FlowId]) -> Error {
    let first = cycle[0];
    let quoted_name = |&id: &FlowId| format!("`{}`", flows[id].name());
    let names: Vec<String> = cycle.iter().chain([&first]).map(quoted_name).collect();
    let error = Error::mistake(format!(
        "flows read each other's output in a cycle: {}",
        names.join(" needs ")
    ));
    match flows[first].tails().first() {
        Some(tail) => error.at(tail.location()),
        None => error,
    }
}
