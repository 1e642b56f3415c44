//! A run as one HTML page that needs nothing else.

mod stages;

use std::cmp::Reverse;

use askama::Template;
use chrono::{DateTime, Local};
use flumen_cascade::{FlowRun, LastRun, State};
use flumen_engine::Stage;
use flumen_graph::{Error, Result};
use flumen_taps::Source;

use self::stages::{Axis, StageView};
use crate::picture::{Graph, Member, STYLE as PICTURE_STYLE, Sheet};
use crate::words::{duration, number, printable, printable_lines, size};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const MARK: &str = r#"<meta name="generator" content="Flumen">"#;
/// With more built flows than this, they start folded.
const MAX_UNFOLDED: usize = 3;

/// The first rows in a trap's file, as text, or why they cannot be read.
pub(crate) type Trapped = Result<Vec<Vec<String>>>;

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: &'a str,
    run: &'a LastRun,
    started: String,
    /// How many flows ended in each way that any did.
    states: Vec<(&'static str, usize)>,
    cascade: Sheet,
    flows: Vec<FlowView<'a>>,
}

struct FlowView<'a> {
    id: usize,
    run: &'a FlowRun,
    is_unfolded: bool,
    /// The flows that it needs, with their ids.
    needs: Vec<(usize, &'a str)>,
    axis: Axis,
    stages: Vec<StageView<'a>>,
    pictures: Vec<Sheet>,
    traps: Vec<(&'a str, Trapped)>,
}

/// `read_trap` is asked for each trap of a flow that caught rows.
pub(crate) fn render(
    title: &str,
    run: &LastRun,
    read_trap: &dyn Fn(&str) -> Trapped,
) -> Result<String> {
    let count = |state: State| {
        run.flows
            .iter()
            .filter(|flow| flow.report.state == state)
            .count()
    };
    let members = run.flows.iter().enumerate().map(|(id, flow)| Member {
        name: &flow.report.name,
        state: Some(flow.report.state.name()),
        links: &flow.links,
        link: Some(format!("#flow-{id}")),
    });
    let mut flows: Vec<FlowView<'_>> = (0..run.flows.len())
        .map(|id| FlowView::new(id, run, count(State::Built) <= MAX_UNFOLDED, read_trap))
        .collect();
    flows.sort_by_key(|flow| Reverse(flow.run.report.state == State::Failed));
    let states = [State::Failed, State::Blocked, State::Built, State::Skipped]
        .map(|state| (state.name(), count(state)));
    let page = Page {
        title,
        run,
        started: DateTime::<Local>::from(run.started)
            .format("%Y-%m-%d %H:%M:%S %:z")
            .to_string(),
        states: states.into_iter().filter(|(_, count)| *count > 0).collect(),
        cascade: Sheet::inline(&Graph::cascade(&members.collect::<Vec<_>>())),
        flows,
    };
    page.render().map_err(Error::internal)
}

/// Whether a file is a page that [`render`] made, and so may be replaced.
pub(crate) fn is_ours(file: &dyn Source) -> bool {
    let mut start = vec![0; file.size().min(512) as usize];
    file.read_at(0, &mut start).is_ok() && String::from_utf8_lossy(&start).contains(MARK)
        || start.is_empty()
}

impl Page<'_> {
    fn rows_written(&self) -> u64 {
        self.run
            .flows
            .iter()
            .map(|flow| flow.report.rows_written)
            .sum()
    }

    fn rows_trapped(&self) -> u64 {
        self.run
            .flows
            .iter()
            .map(|flow| flow.report.rows_trapped)
            .sum()
    }
}

impl<'a> FlowView<'a> {
    fn new(
        id: usize,
        all: &'a LastRun,
        unfolds_built: bool,
        read_trap: &dyn Fn(&str) -> Trapped,
    ) -> Self {
        let run = &all.flows[id];
        let (report, measured) = (&run.report, &run.report.metrics.stages);
        let stages: Vec<Stage> = measured
            .iter()
            .map(|measured| measured.stage.clone())
            .collect();
        let graphs = [Graph::steps(&report.name, &run.steps)].into_iter();
        let graphs =
            graphs.chain((!stages.is_empty()).then(|| Graph::stages(&report.name, &stages)));
        let needs = all
            .flows
            .iter()
            .map(|flow| flow.report.name.as_str())
            .enumerate();
        let traps = run.links.traps.iter().filter(|_| report.rows_trapped > 0);
        let axis = Axis::of(measured);
        Self {
            id,
            run,
            is_unfolded: report.state == State::Failed
                || report.state == State::Built && unfolds_built,
            needs: needs
                .filter(|(_, name)| run.links.needs.iter().any(|needed| needed == name))
                .collect(),
            stages: StageView::all(measured, axis),
            axis,
            pictures: graphs.map(|graph| Sheet::inline(&graph)).collect(),
            traps: traps.map(|path| (path.as_str(), read_trap(path))).collect(),
        }
    }

    /// One line on why it ended as it did.
    fn why(&self) -> &str {
        let first = self.run.report.error.as_ref().map(Error::message).or(self
            .run
            .report
            .reasons
            .first()
            .map(String::as_str));
        first
            .and_then(|reason| reason.lines().next())
            .unwrap_or("up to date")
    }

    fn is_built(&self) -> bool {
        self.run.report.state == State::Built
    }
}
