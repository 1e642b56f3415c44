//! The data of one flow's section of the page.

use flumen_cascade::{FlowRun, LastRun, State};
use flumen_exec::Stage;
use flumen_graph::Result;

use super::stages::{StageView, TimeAxis};
use crate::picture::{Diagram, SvgImage};

/// The first rows of a trap's file, as text.
pub(crate) type TrapSample = Vec<Vec<String>>;

pub(super) struct FlowView<'a> {
    /// The flow's position in the run, from which the anchor of its section is made.
    pub(super) id: usize,
    pub(super) run: &'a FlowRun,
    /// Whether the section is open when the page loads.
    pub(super) is_expanded: bool,
    pub(super) needs: Vec<NeededFlowView<'a>>,
    pub(super) axis: TimeAxis,
    pub(super) stages: Vec<StageView<'a>>,
    /// The flow's steps and, if it ran, its stages.
    pub(super) pictures: Vec<SvgImage>,
    pub(super) traps: Vec<TrapView<'a>>,
}

/// A link to the section of another flow.
pub(super) struct NeededFlowView<'a> {
    pub(super) id: usize,
    pub(super) name: &'a str,
}

pub(super) struct TrapView<'a> {
    pub(super) path: &'a str,
    /// The trap's file may have been deleted since the run. The page then shows the error.
    pub(super) sample: Result<TrapSample>,
}

impl<'a> FlowView<'a> {
    /// The view of flow number `id` of `last_run`.
    pub(super) fn new(
        last_run: &'a LastRun,
        id: usize,
        expands_built: bool,
        sample_trap: &dyn Fn(&str) -> Result<TrapSample>,
    ) -> Self {
        let run = &last_run.flows[id];
        let report = &run.report;

        let mut needs = Vec::new();
        for (id, other) in last_run.flows.iter().enumerate() {
            let name = &other.report.name;
            if run.links.needs.contains(name) {
                needs.push(NeededFlowView { id, name });
            }
        }
        let mut traps = Vec::new();
        if report.rows_trapped > 0 {
            for path in &run.links.traps {
                let sample = sample_trap(path);
                traps.push(TrapView { path, sample });
            }
        }
        let is_expanded = match report.state {
            State::Failed => true,
            State::Built => expands_built,
            State::Skipped | State::Blocked => false,
        };
        let axis = TimeAxis::new(&report.metrics.stages);
        Self {
            id,
            run,
            is_expanded,
            needs,
            axis,
            stages: StageView::all(&report.metrics.stages, axis),
            pictures: pictures(run),
            traps,
        }
    }

    /// One line on why the flow ended as it did.
    pub(super) fn summary(&self) -> &str {
        let report = &self.run.report;
        let reason = match &report.error {
            Some(error) => Some(error.message()),
            None => report.reasons.first().map(String::as_str),
        };
        let first_line = reason.and_then(|reason| reason.lines().next());
        first_line.unwrap_or("up to date")
    }

    pub(super) fn is_built(&self) -> bool {
        self.run.report.state == State::Built
    }
}

fn pictures(run: &FlowRun) -> Vec<SvgImage> {
    let name = &run.report.name;
    let mut pictures = vec![SvgImage::inline(&Diagram::of_steps(name, &run.steps))];
    let measured = run.report.metrics.stages.iter();
    let stages: Vec<Stage> = measured.map(|metrics| metrics.stage.clone()).collect();
    if !stages.is_empty() {
        pictures.push(SvgImage::inline(&Diagram::of_stages(name, &stages)));
    }
    pictures
}
