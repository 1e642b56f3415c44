//! How the flows of a cascade hang together, and with the world outside.

use flumen_engine::{Engine, is_standard_input};
use flumen_graph::{Flow, Result, Step};
use flumen_taps::Listed;
use serde::{Deserialize, Serialize};

use crate::cascade::Selection;
use crate::{Cascade, inputs};

/// What a flow reads and writes. Paths are as the flow gives them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Links {
    /// The flows that write what it reads.
    pub needs: Vec<String>,
    /// The paths that it reads and no flow writes to.
    pub sources: Vec<String>,
    /// The paths of its `write` steps.
    pub sinks: Vec<String>,
    /// The paths of its `trap` steps.
    pub traps: Vec<String>,
}

impl Cascade {
    /// The flows that a run would look at, each after those that it needs. It asks no store.
    pub fn links(&self, engine: &Engine) -> Result<Vec<(&Flow, Links)>> {
        let selection = self.select(engine)?;
        Ok(selection
            .flows
            .iter()
            .map(|&flow| (&self.flows[flow], selection.links(flow)))
            .collect())
    }

    /// The input files of those flows as they are now, but for those that flows write. Until these or the flows change,
    /// no input has. A source that cannot be listed has no files.
    pub fn inputs(&self, engine: &Engine) -> Result<Vec<Listed>> {
        let (selection, mut run, settings) =
            (self.select(engine)?, engine.start(), engine.settings());
        let mut files = Vec::new();
        for pipe in selection
            .flows
            .iter()
            .flat_map(|&flow| self.flows[flow].pipes())
        {
            match pipe.step() {
                Step::Read(source) if !is_standard_input(source) => {
                    files.extend_from_slice(&run.list(source).unwrap_or_default());
                }
                Step::Command(command) => files.extend(inputs::files_named_by(command, settings)),
                _ => {}
            }
        }
        files.retain(|file| {
            selection
                .order
                .sinks
                .iter()
                .all(|sink| file.address.relative_to(sink).is_none())
        });
        Ok(files)
    }
}

impl Selection<'_> {
    pub(crate) fn links(&self, flow: usize) -> Links {
        let needs = self
            .order
            .needs(flow)
            .iter()
            .map(|&needed| self.flow(needed).name().into())
            .collect();
        let mut links = Links {
            needs,
            ..Links::default()
        };
        for pipe in self.flow(flow).pipes() {
            match pipe.step() {
                Step::Read(source) => {
                    let outside = source
                        .paths
                        .iter()
                        .filter(|path| !self.order.is_written(path));
                    links.sources.extend(outside.cloned());
                }
                Step::Write(sink) => links.sinks.push(sink.path.clone()),
                Step::Trap(trap) => links.traps.push(trap.path.clone()),
                _ => {}
            }
        }
        links.sources.sort();
        links.sources.dedup();
        links
    }
}
