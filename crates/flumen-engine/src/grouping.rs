//! Which of the flows that are ready run together.

use std::collections::HashMap;

use flumen_base::{ContentHash, digest};
use flumen_graph::{FieldType, Flow, Pipe, Step};
use flumen_tables::Catalog;

/// For each flow, whether it should scan its sources by itself, as a check always does.
///
/// Some steps take a shared source's rows only once they are all on disk, and then no flow that
/// shares that scan can keep its work by segment. For a glob or a folder, a second scan costs less.
pub(crate) fn flows_to_build_apart(catalog: &mut Catalog, flows: &[&Flow]) -> Vec<bool> {
    let sources: Vec<Vec<ContentHash>> = flows
        .iter()
        .map(|flow| open_ended_sources(catalog, flow))
        .collect();
    let mut readers: HashMap<ContentHash, usize> = HashMap::new();
    for source in sources.iter().flatten() {
        *readers.entry(*source).or_default() += 1;
    }
    let is_apart = |(flow, sources): (&&Flow, &Vec<ContentHash>)| {
        let shares_a_source = sources.iter().any(|source| readers[source] > 1);
        flow.is_check() || shares_a_source && flow.pipes().into_iter().any(spools_its_input)
    };
    flows.iter().zip(&sources).map(is_apart).collect()
}

/// A source that cannot be listed is left out: building its flow reports that.
fn open_ended_sources(catalog: &mut Catalog, flow: &Flow) -> Vec<ContentHash> {
    let sources = flow
        .pipes()
        .into_iter()
        .filter_map(|pipe| match pipe.step() {
            Step::Read(source) if catalog.is_open_ended(source).ok()? => digest(source).ok(),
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
