//! The data of the whole page: the totals, the picture of the cascade, and the list of flows.

use askama::Template;
use chrono::{DateTime, Local};
use flumen_cascade::{LastRun, State};
use flumen_graph::{Error, Result};
use flumen_taps::Source;

use super::flow::{FlowView, TrapSample};
// The templates call these functions.
use crate::format::{format_duration, format_number, format_size, printable, printable_lines};
use crate::picture::{Diagram, DiagramFlow, STYLE as PICTURE_STYLE, SvgImage};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The tag by which an earlier report is recognised, and how far into the file to look for it.
const GENERATOR_TAG: &str = r#"<meta name="generator" content="Flumen">"#;
const GENERATOR_TAG_WITHIN_BYTES: u64 = 512;

/// If more flows than this were built, they start out collapsed.
const MAX_EXPANDED_FLOWS: usize = 3;

#[derive(Template)]
#[template(path = "page.html")]
struct ReportPage<'a> {
    title: &'a str,
    run: &'a LastRun,
    /// When the run started, in local time.
    started: String,
    /// The name of each state that occurred, and how many flows ended in it.
    state_counts: Vec<(&'static str, usize)>,
    cascade: SvgImage,
    flows: Vec<FlowView<'a>>,
}

impl ReportPage<'_> {
    fn rows_written(&self) -> u64 {
        let flows = self.run.flows.iter();
        flows.map(|flow| flow.report.rows_written).sum()
    }

    fn rows_trapped(&self) -> u64 {
        let flows = self.run.flows.iter();
        flows.map(|flow| flow.report.rows_trapped).sum()
    }
}

/// Renders the page. `sample_trap` is called with the path of each trap of a flow that caught rows.
pub(crate) fn render(
    title: &str,
    run: &LastRun,
    sample_trap: &dyn Fn(&str) -> Result<TrapSample>,
) -> Result<String> {
    let count_in = |state| {
        let flows = run.flows.iter();
        flows.filter(|flow| flow.report.state == state).count()
    };
    let state_counts = [State::Failed, State::Blocked, State::Built, State::Skipped]
        .into_iter()
        .map(|state| (state.name(), count_in(state)))
        .filter(|&(_, count)| count > 0)
        .collect();

    let expands_built = count_in(State::Built) <= MAX_EXPANDED_FLOWS;
    let mut flows: Vec<FlowView<'_>> = (0..run.flows.len())
        .map(|id| FlowView::new(run, id, expands_built, sample_trap))
        .collect();
    // Failed flows come first. The sort is stable, so the others stay in the cascade's order.
    flows.sort_by_key(|flow| flow.run.report.state != State::Failed);

    let started = DateTime::<Local>::from(run.started);
    let page = ReportPage {
        title,
        run,
        started: started.format("%Y-%m-%d %H:%M:%S %:z").to_string(),
        state_counts,
        cascade: cascade_picture(run),
        flows,
    };
    page.render().map_err(Error::internal)
}

/// The picture of the cascade, in which each flow links to its section of the page.
fn cascade_picture(run: &LastRun) -> SvgImage {
    let mut flows = Vec::new();
    for (id, flow) in run.flows.iter().enumerate() {
        flows.push(DiagramFlow {
            name: &flow.report.name,
            state: Some(flow.report.state.name()),
            links: &flow.links,
            href: Some(format!("#flow-{id}")),
        });
    }
    SvgImage::inline(&Diagram::of_cascade(&flows))
}

/// Whether a file is empty or is a page that [`render`] made, so that replacing it loses nothing.
pub(crate) fn is_replaceable(file: &dyn Source) -> bool {
    if file.size() == 0 {
        return true;
    }
    let mut start = vec![0; file.size().min(GENERATOR_TAG_WITHIN_BYTES) as usize];
    file.read_at(0, &mut start).is_ok() && String::from_utf8_lossy(&start).contains(GENERATOR_TAG)
}
