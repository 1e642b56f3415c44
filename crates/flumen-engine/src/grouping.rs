//! Which of the flows that are ready run together.

use std::collections::HashMap;

use flumen_base::{ContentHash, digest};
use flumen_graph::{FieldType, Flow, Pipe, Source, Step};
use flumen_tables::Catalog;

use crate::driver::Driver;

/// With which others a flow runs. The flows of one batch share their scans, and a scan reads all
/// that any of them needs. For a glob or a folder, a second scan of what has changed costs less.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Batch {
    /// With all that have no reason not to.
    Common,
    /// With the others that have been found to need every file on every run.
    ReadsEverything,
    /// With none. It is a check, or has a step that takes a shared source's rows only once they are
    /// all on disk.
    Alone,
}

pub(crate) fn batches(driver: &mut Driver, flows: &[&Flow]) -> Vec<Batch> {
    let sources: Vec<Vec<(ContentHash, &Source)>> = flows
        .iter()
        .map(|flow| open_ended_sources(&mut driver.catalog, flow))
        .collect();
    let mut readers: HashMap<ContentHash, usize> = HashMap::new();
    for (key, _) in sources.iter().flatten() {
        *readers.entry(*key).or_default() += 1;
    }
    let mut batches = Vec::new();
    for (flow, mut shared) in flows.iter().zip(sources) {
        shared.retain(|(key, _)| readers[key] > 1);
        let reads_everything = |(_, source): &(ContentHash, &Source)| {
            let opened = driver.open_source(source);
            opened.is_ok_and(|id| driver.cache.has_too_large_work(id, flow.name()))
        };
        let spools = !shared.is_empty() && flow.pipes().into_iter().any(spools_its_input);
        batches.push(if flow.is_check() || spools {
            Batch::Alone
        } else if shared.iter().any(reads_everything) {
            Batch::ReadsEverything
        } else {
            Batch::Common
        });
    }
    batches
}

/// Each with a hash of it. A source that cannot be listed is left out: building its flow reports
/// that.
fn open_ended_sources<'a>(catalog: &mut Catalog, flow: &'a Flow) -> Vec<(ContentHash, &'a Source)> {
    let sources = flow
        .pipes()
        .into_iter()
        .filter_map(|pipe| match pipe.step() {
            Step::Read(source) if catalog.is_open_ended(source).ok()? => {
                Some((digest(source).ok()?, &**source))
            }
            _ => None,
        });
    sources.collect()
}

fn spools_its_input(pipe: &Pipe) -> bool {
    match pipe.step() {
        Step::Crosstab { .. } | Step::Command(_) => true,
        Step::Cast(types) => types.iter().any(|(_, to)| *to == FieldType::Decimal),
        Step::Parse(parse) => parse.types.values().any(|to| *to == FieldType::Decimal),
        _ => pipe.inputs().len() > 1,
    }
}
