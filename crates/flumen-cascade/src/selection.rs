//! The flows that a command works on, in topological order.

use std::collections::HashMap;
use std::time::SystemTime;

use flumen_base::Result;
use flumen_engine::Engine;
use flumen_exec::LogicalStep;
use flumen_graph::{Flow, Step};
use flumen_tables::is_standard_input;
use flumen_taps::ListedFile;

use crate::definition::{CascadeDefinition, FlowId};
use crate::dependencies::DependencyGraph;
use crate::last_run::{FlowRun, LastRun};
use crate::links::Links;
use crate::report::{FlowReport, Report};
use crate::state_dir::StateDir;

/// The flows that were asked for and the flows that they need, with what it takes to build them.
pub(crate) struct SelectedFlows<'a> {
    pub(crate) definition: &'a CascadeDefinition,
    pub(crate) engine: &'a Engine,
    pub(crate) state: StateDir,
    /// The dependencies among all the flows of the cascade, selected or not.
    pub(crate) graph: DependencyGraph,
    /// The selected flows, each after the flows that it needs.
    pub(crate) ids: Vec<FlowId>,
}

impl<'a> SelectedFlows<'a> {
    pub(crate) fn new(definition: &'a CascadeDefinition, engine: &'a Engine) -> Result<Self> {
        let folder = &engine.settings().folder;
        let graph = DependencyGraph::new(&definition.flows, folder)?;
        let ids = graph.select(&definition.flows, &definition.patterns)?;
        let state = StateDir::new(definition, engine)?;
        state.check_not_read_as_data(definition, folder)?;
        Ok(Self {
            definition,
            engine,
            state,
            ids: graph.topological_order(ids),
            graph,
        })
    }

    pub(crate) fn flow(&self, id: FlowId) -> &'a Flow {
        &self.definition.flows[id]
    }

    /// What a flow reads and writes.
    pub(crate) fn links(&self, id: FlowId) -> Links {
        let mut links = Links::default();
        for &dependency in self.graph.dependencies(id) {
            links.needs.push(self.flow(dependency).name().into());
        }
        for pipe in self.flow(id).pipes() {
            match pipe.step() {
                Step::Read(source) => {
                    let names = source.paths.iter().map(|path| source.path_name(path));
                    let external = names.filter(|name| !self.graph.is_intermediate(name));
                    links.sources.extend(external);
                }
                Step::Write(sink) => links.sinks.push(sink.name()),
                Step::Trap(trap) => links.traps.push(trap.path.clone()),
                _ => {}
            }
        }
        links.sources.sort();
        links.sources.dedup();
        // The sheets of a workbook have one path.
        links.sinks.dedup();
        links
    }

    /// Lists the files that the selected flows read and no flow writes.
    pub(crate) fn external_inputs(&self) -> Vec<ListedFile> {
        let mut run = self.engine.start();
        let mut files = Vec::new();
        for pipe in self.ids.iter().flat_map(|&id| self.flow(id).pipes()) {
            match pipe.step() {
                Step::Read(source) if !is_standard_input(source) => {
                    files.extend_from_slice(&run.list(source).unwrap_or_default());
                }
                Step::Command(command) => {
                    let settings = self.engine.settings();
                    let taps = &settings.services.taps;
                    files.extend(flumen_tables::command_files(
                        command,
                        &settings.folder,
                        taps,
                    ));
                }
                _ => {}
            }
        }
        files.retain(|file| {
            let mut outputs = self.graph.outputs().iter();
            outputs.all(|output| file.address.relative_to(output).is_none())
        });
        files
    }

    /// Describes a run that has just ended. Each flow's graph is included, since the pipeline may
    /// have been edited by the time that someone asks for the report.
    pub(crate) fn describe_run(&self, started: SystemTime, report: &Report) -> LastRun {
        let elapsed = started.elapsed().unwrap_or_default();
        let reports: HashMap<&str, &FlowReport> = report
            .flows
            .iter()
            .map(|flow| (flow.name.as_str(), flow))
            .collect();
        let mut flows = Vec::new();
        for &id in &self.ids {
            let flow = self.flow(id);
            if let Some(&flow_report) = reports.get(flow.name()) {
                flows.push(FlowRun {
                    report: flow_report.clone(),
                    links: self.links(id),
                    steps: LogicalStep::all_of(flow),
                });
            }
        }
        LastRun {
            flumen: env!("CARGO_PKG_VERSION").into(),
            started,
            elapsed,
            bytes_read: report.bytes_read,
            flows,
        }
    }
}
