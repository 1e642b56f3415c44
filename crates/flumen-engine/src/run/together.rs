//! Which flows run together, and how one of them fails alone.

use std::collections::HashMap;

use flumen_graph::{ErrorKind, FieldType, Flow, Pipe, Result, Step};
use flumen_taps::ContentHash;

use super::{Built, Run};
use crate::bind::{Graph, Purpose};
use crate::source_key;

impl Run {
    /// Runs flows together, so that what they share is computed once, and stages their sinks. Each fails alone.
    pub fn build(&mut self, flows: &[&Flow]) -> Vec<Result<Built>> {
        let apart = self.better_apart(flows);
        let together: Vec<&Flow> = flows
            .iter()
            .zip(&apart)
            .filter(|(_, apart)| !**apart)
            .map(|(flow, _)| *flow)
            .collect();
        let mut together = self.build_together(&together).into_iter();
        let built = flows
            .iter()
            .zip(apart)
            .flat_map(|(flow, apart)| match apart {
                true => self.build_together(&[flow]).pop(),
                false => together.next(),
            });
        built.collect()
    }

    /// Some steps take a shared source's rows only once they are all on disk. Where that source is a glob or a folder,
    /// a second scan costs less than losing, for every flow that shares it, the work that is kept by file.
    fn better_apart(&mut self, flows: &[&Flow]) -> Vec<bool> {
        let needs_spool = |pipe: &&Pipe| match pipe.step() {
            Step::Crosstab { .. } | Step::Command(_) => true,
            Step::Cast(types) => types.iter().any(|(_, to)| *to == FieldType::Decimal),
            Step::Parse(parse) => parse.types.values().any(|to| *to == FieldType::Decimal),
            _ => pipe.inputs().len() > 1,
        };
        let mut open_ended = |flow: &&Flow| -> Vec<ContentHash> {
            let sources = flow
                .pipes()
                .into_iter()
                .filter_map(|pipe| match pipe.step() {
                    Step::Read(source) if self.catalog.is_open_ended(source).ok()? => {
                        source_key(source).ok()
                    }
                    _ => None,
                });
            sources.collect()
        };
        let sources: Vec<Vec<ContentHash>> = flows.iter().map(&mut open_ended).collect();
        let mut readers: HashMap<ContentHash, usize> = HashMap::new();
        sources
            .iter()
            .flatten()
            .for_each(|source| *readers.entry(*source).or_default() += 1);
        let shares = |sources: &Vec<ContentHash>| sources.iter().any(|source| readers[source] > 1);
        flows
            .iter()
            .zip(&sources)
            .map(|(flow, sources)| shares(sources) && flow.pipes().iter().any(needs_spool))
            .collect()
    }

    fn build_together(&mut self, flows: &[&Flow]) -> Vec<Result<Built>> {
        if flows.is_empty() {
            return Vec::new();
        }
        let tails: Vec<&[Pipe]> = flows.iter().map(|flow| flow.tails()).collect();
        match Graph::new(&tails, Purpose::Flows).and_then(|graph| self.compute(&graph, flows)) {
            Ok((built, _)) => built,
            Err(error) if flows.len() == 1 || error.kind() == ErrorKind::Cancelled => {
                self.catalog.sweep_stores();
                flows.iter().map(|_| Err(error.clone())).collect()
            }
            // An error does not say whose it is, but halving finds out.
            Err(_) => flows
                .chunks(flows.len().div_ceil(2))
                .flat_map(|half| self.build_together(half))
                .collect(),
        }
    }
}
