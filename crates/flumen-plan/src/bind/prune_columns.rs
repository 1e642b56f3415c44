//! Leaves the fields of a wide source that no step can see out of the plan.
//!
//! The optimiser would prune them too, but DataFusion finds a column by going through all of them,
//! so planning takes time in the square of their number.

use std::collections::{BTreeSet, HashSet};

use flumen_graph::nearest;

use super::relation::RelationField;
use crate::graph::{StepGraph, StepId};

/// Up to this many fields, planning is quick anyway.
const MAX_UNPRUNED_FIELDS: usize = 200;

/// Keeps those of a step's fields that the steps below it name, unless one of them takes all.
pub(super) fn prune_columns(graph: &StepGraph, step: StepId, fields: &mut Vec<RelationField>) {
    if fields.len() <= MAX_UNPRUNED_FIELDS {
        return;
    }
    let Some(names) = fields_named_below(graph, step) else {
        return;
    };
    // The first field stays in any case, so that the rows have one.
    let mut needed = HashSet::from([fields[0].name().to_lowercase()]);
    for name in names {
        needed.insert(name.to_lowercase());
        // A misspelt name must still get its suggestion.
        let suggestion = nearest(name, fields.iter().map(RelationField::name));
        needed.extend(suggestion.map(str::to_lowercase));
    }
    fields.retain(|field| needed.contains(&field.name().to_lowercase()));
}

/// The names in all the steps that the fields of `step` reach, or `None` if any field may matter.
fn fields_named_below(graph: &StepGraph, step: StepId) -> Option<BTreeSet<&str>> {
    // The steps whose results may hold fields that nothing has named so far.
    let mut carriers = HashSet::from([step]);
    let mut names = BTreeSet::new();
    for (below, node) in graph.steps.iter_enumerated().skip(step.index() + 1) {
        if !node.inputs.iter().any(|input| carriers.contains(input)) {
            continue;
        }
        if node.facts.takes_all_fields {
            return None;
        }
        names.extend(node.facts.fields.iter().map(String::as_str));
        if node.facts.passes_fields_on {
            carriers.insert(below);
        }
    }
    let mut loose_ends = graph.flows.iter().flat_map(|flow| &flow.loose_ends);
    if loose_ends.any(|end| carriers.contains(end)) {
        return None;
    }
    Some(names)
}
