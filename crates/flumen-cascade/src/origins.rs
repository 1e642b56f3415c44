//! Finds what the history of a cascade's folders depends on: the single files that must record
//! which deliveries they were made from, and the sources that those deliveries come from.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use flumen_base::{ContentHash, Result};
use flumen_engine::source_key;
use flumen_graph::{Flow, Old, Pipe, Sink, Source, Step};
use flumen_taps::{Address, ResolvedAddress};

/// A `write` step.
struct CascadeSink<'a> {
    sink: &'a Sink,
    place: ResolvedAddress,
    /// All that the step reads, directly or not, within its flow.
    sources: Vec<&'a Source>,
}

/// The files whose rows go on to a folder with `old: keep`, by any chain of flows, and those that
/// are made from a source with `settle`. Paths that do not parse are reported elsewhere.
pub(crate) fn files_with_origins<'a>(
    flows: impl IntoIterator<Item = &'a Flow>,
    folder: &Path,
) -> BTreeSet<Address> {
    let resolve = |path: &str| Address::parse(path, folder).ok().map(ResolvedAddress::of);
    let mut sinks = Vec::new();
    for pipe in flows.into_iter().flat_map(Flow::pipes) {
        if let Step::Write(sink) = pipe.step()
            && let Some(place) = resolve(&sink.path)
        {
            let sources = sources_of(pipe);
            sinks.push(CascadeSink {
                sink,
                place,
                sources,
            });
        }
    }

    let (mut archived, mut others): (Vec<_>, Vec<_>) =
        (sinks.into_iter()).partition(|write| write.sink.options.old == Some(Old::Keep));
    // `archived` is also the queue of the sinks whose sources are still to be followed.
    let mut next = 0;
    while let Some(reader) = archived.get(next) {
        next += 1;
        let paths = reader.sources.iter().flat_map(|source| &source.paths);
        let patterns: Vec<_> = paths.filter_map(|path| resolve(path)).collect();
        archived.extend(others.extract_if(.., |write| {
            (patterns.iter()).any(|pattern| pattern.covers(&write.place, write.sink.is_folder()))
        }));
    }
    others.retain(|write| {
        write
            .sources
            .iter()
            .any(|source| source.options.settle.is_some())
    });
    (archived.into_iter().chain(others))
        .filter(|write| !write.sink.is_folder())
        .map(|write| write.place.address)
        .collect()
}

/// The keys of the sources whose rows reach a folder or one of the `files_with_origins`.
///
/// History recognises a renamed file by a hash of all its bytes, so these sources cannot be
/// fingerprinted by only the bytes that a flow reads.
pub(crate) fn history_sources<'a>(
    flows: impl IntoIterator<Item = &'a Flow>,
    files_with_origins: &BTreeSet<Address>,
    folder: &Path,
) -> Result<HashSet<ContentHash>> {
    let has_origins = |sink: &Sink| {
        Address::parse(&sink.path, folder)
            .is_ok_and(|file| files_with_origins.contains(&ResolvedAddress::of(file).address))
    };
    let mut keys = HashSet::new();
    for pipe in flows.into_iter().flat_map(Flow::pipes) {
        if let Step::Write(sink) = pipe.step()
            && (sink.is_folder() || has_origins(sink))
        {
            for source in sources_of(pipe) {
                keys.insert(source_key(source)?);
            }
        }
    }
    Ok(keys)
}

fn sources_of(tail: &Pipe) -> Vec<&Source> {
    let mut sources = Vec::new();
    for pipe in Pipe::upstream([tail], |_| false) {
        if let Step::Read(source) = pipe.step() {
            sources.push(&**source);
        }
    }
    sources
}
