//! Text that may be numbers or dates, and so must not be ordered.

use flumen_graph::{Error, Step};

use super::{Binder, Field, Trace};
use crate::run::Outcome;

impl Binder<'_, '_> {
    /// Why a field that a step's expressions name is text, if it looks like something else.
    pub(super) fn doubt_among(&self, step: &Step) -> Option<Error> {
        let texts = step.sql();
        let is_named = |field: &&Field| {
            texts
                .iter()
                .flat_map(|text| text.words())
                .any(|word| word.to_lowercase() == field.name().to_lowercase())
        };
        let fields = self.graph.nodes[self.step]
            .inputs
            .iter()
            .flat_map(|&input| &self.bound[input].fields);
        fields
            .filter(is_named)
            .find_map(|field| self.doubt(&field.traces))
    }

    pub(super) fn doubt(&self, traces: &[Trace]) -> Option<Error> {
        traces.iter().find_map(|trace| match trace {
            Trace::Source { source, field } => {
                self.attempt.catalog.sources[*source].table.doubts[*field].clone()
            }
            Trace::Member {
                source,
                field,
                name,
            } => {
                let members = &self.attempt.catalog.sources[*source].table.members_in_doubt[*field];
                members
                    .iter()
                    .find(|(member, _)| member == name)
                    .map(|(_, doubt)| doubt.clone())
            }
            Trace::Doubt(doubt) => Some(doubt.clone()),
        })
    }

    /// Has the scan count whether a text field is mostly numbers or dates, since a sample cannot tell.
    pub(super) fn tally(&mut self, traces: &[Trace]) {
        for trace in traces {
            if let Trace::Source { source, field } | Trace::Member { source, field, .. } = trace {
                self.attempt.ordered.insert((*source, *field));
            }
        }
    }

    /// Refuses to order by a field that is in doubt.
    pub(super) fn order_by(&mut self, traces: &[Trace]) -> Outcome<()> {
        self.tally(traces);
        self.doubt(traces).map_or(Ok(()), |doubt| Err(doubt.into()))
    }
}
