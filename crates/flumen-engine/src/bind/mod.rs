//! Steps into DataFusion's logical plans.
//!
//! Every step, and every node of an SQL query, is lowered by a few methods that take a [`Relation`] and return one:
//! `project`, `filter`, `each`, `aggregate`, `window`, `sort`, `limit`, `join` and `union`. They alone apply the rules
//! for types and bad rows, and carry the hidden columns that keep order.

mod combine;
mod conversions;
mod demand;
mod doubts;
mod draws;
mod expression;
mod gather;
mod graph;
mod join;
mod narrow;
mod relation;
mod rules;
mod sinks;
mod sources;
mod sql;
mod sql_joins;
mod steps;
mod subqueries;
mod syntax;
mod wide;

use std::sync::Arc;

use draws::Draws;
use flumen_graph::{Error, ErrorKind, Kept, Pipe};
pub(crate) use graph::{FlowNodes, Graph, Purpose};
use relation::{Field, Order, Promise, Relation, Trace};
pub(crate) use relation::{is_hidden, plain_names};
pub(crate) use sinks::PlannedSink;
use sql_joins::Mentions;

use crate::exec::OnBad;
use crate::run::{Attempt, Outcome, Setback};
use crate::source::Files;

pub(crate) struct Binder<'a, 'r> {
    pub(crate) attempt: &'a mut Attempt<'r>,
    graph: &'a Graph,
    /// For each step that has been bound, its rows.
    bound: Vec<Relation>,
    /// The step being bound, and what becomes of its bad rows.
    step: usize,
    on_bad: OnBad,
    /// The sources that each bound step reads, directly or not.
    sources: Vec<Vec<usize>>,
    /// The tables of the query being bound.
    tables: Vec<(String, Relation)>,
    draws: Draws,
    mentions: Mentions,
    hidden_names: usize,
    /// What the run should say, by step.
    pub(crate) notes: Vec<(usize, String)>,
    /// Pipes that this attempt has persisted. They are kept only if it succeeds.
    pub(crate) persisted: Vec<(Kept, Arc<dyn std::any::Any + Send + Sync>)>,
}

impl<'a, 'r> Binder<'a, 'r> {
    /// Binds every step of the graph.
    pub(crate) fn bind(attempt: &'a mut Attempt<'r>, graph: &'a Graph) -> Outcome<Self> {
        let mut binder = Self {
            attempt,
            graph,
            bound: Vec::new(),
            step: 0,
            on_bad: OnBad::Fail,
            sources: Vec::new(),
            tables: Vec::new(),
            draws: Draws::default(),
            mentions: Mentions::default(),
            hidden_names: 0,
            notes: Vec::new(),
            persisted: Vec::new(),
        };
        for (step, node) in graph.nodes.iter().enumerate() {
            binder.step = step;
            binder.on_bad = match (node.trapped, binder.attempt.mode.careful) {
                (true, _) => OnBad::Collect,
                (false, true) => OnBad::Stop,
                (false, false) => OnBad::Fail,
            };
            let mut sources: Vec<usize> = node
                .inputs
                .iter()
                .flat_map(|&input| binder.sources[input].clone())
                .collect();
            sources.sort_unstable();
            sources.dedup();
            binder.sources.push(sources);
            let inputs: Vec<Relation> = node
                .inputs
                .iter()
                .map(|&input| binder.bound[input].clone())
                .collect();
            let rows = match binder.lower(inputs) {
                Err(Setback::Failed(error)) => return Err(binder.reconsider(error)),
                rows => rows?,
            };
            let rows = if node.readers > 1 {
                binder.share(rows)?
            } else {
                rows
            };
            binder.bound.push(rows);
        }
        Ok(binder)
    }

    fn pipe(&self) -> &'a Pipe {
        &self.graph.nodes[self.step].pipe
    }

    /// The sources that a step reads, directly or not.
    pub(crate) fn sources_of(&self, step: usize) -> &[usize] {
        &self.sources[step]
    }

    /// A mistake of types may be a sample's. It stands only once every value has been seen.
    fn reconsider(&mut self, error: Error) -> Setback {
        let error = expression::plain_signature(error);
        if self.assume(self.step, &error) {
            return Setback::Again;
        }
        if matches!(error.kind(), ErrorKind::Mistake | ErrorKind::Data) {
            let is_open = |source: &usize| self.attempt.catalog.sources[*source].could_cure(&error);
            let open: Vec<usize> = self.sources[self.step]
                .iter()
                .copied()
                .filter(is_open)
                .collect();
            if !open.is_empty() {
                return open
                    .into_iter()
                    .try_for_each(|source| self.attempt.survey(source))
                    .err()
                    .unwrap_or(Setback::Again);
            }
        }
        // An empty file or a skipped title may be why a field is not there.
        let mut notes = self.sources[self.step]
            .iter()
            .flat_map(|&source| &self.attempt.catalog.sources[source].table.notes);
        let error = match (error.unknown_name(), notes.next()) {
            (Some(_), Some(note)) => error.reworded(|message| format!("{message} ({note})")),
            _ => error,
        };
        let texts = self.pipe().step().sql();
        let location = match (error.unknown_name(), &texts[..]) {
            (Some(name), [text]) if error.location().is_none() => text.locate(name),
            _ => error.location().unwrap_or(self.pipe().location()).clone(),
        };
        let is_of_types = error.kind() == ErrorKind::Mistake && error.unknown_name().is_none();
        let doubt = is_of_types
            .then(|| self.doubt_among(self.pipe().step()))
            .flatten();
        Setback::Failed(doubt.unwrap_or(error).at(&location))
    }

    /// Whether all that a step reads is `optional`, and is not there.
    fn has_no_files(&self, step: usize) -> bool {
        let is_empty = |source: &usize| self.attempt.catalog.sources[*source].files.is_empty();
        !self.sources[step].is_empty() && self.sources[step].iter().all(is_empty)
    }

    /// With no files there is no telling which fields there would be, so those that a step misses are assumed.
    fn assume(&mut self, step: usize, error: &Error) -> bool {
        let Some(name) = error.unknown_name().filter(|_| self.has_no_files(step)) else {
            return false;
        };
        let lacks = |files: &Files| {
            files.table.schema.index_of(name).is_err()
                && !files.assumed.iter().any(|known| known == name)
        };
        let sources = &mut self.attempt.catalog.sources;
        let lacking = self.sources[step]
            .iter()
            .find(|&&source| lacks(&sources[source]));
        lacking
            .inspect(|&&source| sources[source].assumed.push(name.into()))
            .is_some()
    }
}
