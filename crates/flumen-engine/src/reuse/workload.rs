//! How much a flow has to read, and which step is to blame if that is everything.

use std::collections::HashSet;

use flumen_graph::{Result, Step};
use serde::{Deserialize, Serialize};

use super::code_of;
use super::growth::MIN_BYTES;
use crate::bind::{FlowNodes, Graph};
use crate::run::Attempt;
use crate::source::is_standard_input;

/// What it takes to build a flow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    /// The bytes of its sources that are parsed.
    pub bytes_to_read: u64,
    /// The bytes that are not, because the work on them was saved.
    pub bytes_reused: u64,
    /// Why it reads all of a source whatever has changed, if it does and that matters.
    pub obstacle: Option<String>,
}

/// What became of a `read` step.
#[derive(Clone, Copy)]
pub(super) enum Finding {
    /// Work is kept by file, and so many bytes were reused; or it is the small side of a join in such work.
    Kept { bytes: u64 },
    /// The partial results would be nearly as large as the input.
    TooLarge,
}

impl Attempt<'_> {
    pub(crate) fn workload(&mut self, graph: &Graph, flow: &FlowNodes) -> Result<Workload> {
        let (mut workload, mut largest) = (Workload::default(), 0);
        for &step in &flow.nodes {
            let Step::Read(source) = graph.step(step) else {
                continue;
            };
            if is_standard_input(source) {
                continue;
            }
            let (files, finding) = (
                self.catalog.list(source)?,
                self.reuse.findings.get(&step).copied(),
            );
            let size: u64 = files.iter().map(|file| file.size).sum();
            let reused = if let Some(Finding::Kept { bytes }) = finding {
                bytes
            } else {
                0
            };
            workload.bytes_to_read += size - reused;
            workload.bytes_reused += reused;
            let matters = size > largest && (files.len() > 1 || size >= MIN_BYTES);
            if matters && !matches!(finding, Some(Finding::Kept { .. })) {
                let why = obstacle(graph, flow, step, finding.is_some());
                workload.obstacle = Some(format!(
                    "all of `{}` is read, because {why}",
                    source.paths.join(", ")
                ));
                largest = size;
            }
        }
        Ok(workload)
    }
}

/// Puts in the user's words what the planner has found: that no work can be kept on the rows of `read`.
fn obstacle(graph: &Graph, flow: &FlowNodes, read: usize, is_too_large: bool) -> String {
    let (mut reached, mut suspect, mut sort) = (HashSet::from([read]), None, None);
    for &number in flow.nodes.range(read + 1..) {
        if !graph.nodes[number]
            .inputs
            .iter()
            .any(|input| reached.contains(input))
        {
            continue;
        }
        let step = graph.step(number);
        let texts = step.sql();
        let is_window = texts
            .iter()
            .flat_map(|text| text.words())
            .any(|word| word.eq_ignore_ascii_case("over"));
        let merges = matches!(
            step,
            Step::Group { .. }
                | Step::Top { .. }
                | Step::Distinct(_)
                | Step::Crosstab { .. }
                | Step::Limit(_)
        );
        match step {
            _ if texts.iter().any(|text| text.is_volatile()) => {
                return format!("`{step}` differs from run to run");
            }
            _ if step.ops().iter().any(|op| code_of(op).is_none()) => {
                return format!("`{step}` has no version");
            }
            _ if is_too_large && (merges || matches!(step, Step::Sql { .. })) => {
                return format!("`{step}` leaves nearly as much as it reads");
            }
            _ if merges => continue,
            _ if is_window => return format!("`{step}` needs all the rows of a window"),
            Step::Buffer { .. } | Step::Unique(_) | Step::Partition { .. } => {
                return format!("`{step}` brings together rows of any file");
            }
            Step::Command(_) => return format!("`{step}` may do anything with its rows"),
            Step::Sql { .. } => {
                suspect = Some(format!("`{step}` cannot be worked out file by file"))
            }
            Step::Join(_) => {
                suspect = suspect.or(Some(format!(
                    "`{step}` does not stream it past a small side"
                )))
            }
            Step::Sort(_) => sort = Some(format!("`{step}` needs all the rows")),
            Step::Write(_) if let Some(why) = sort => return why,
            Step::Write(sink) if !sink.is_folder() => {
                return suspect.unwrap_or(format!(
                    "`{step}` makes one file, where a folder would be rewritten in part"
                ));
            }
            _ => {}
        }
        reached.insert(number);
    }
    suspect.unwrap_or("another step or flow that shares its scan needs all the rows".into())
}
