//! Leaves the fields of a wide source that no step can see out of the plan.
//!
//! The optimiser would prune them too, but DataFusion finds a column by going through all of them, so planning takes
//! time in the square of their number.

use std::collections::HashSet;

use flumen_graph::{Aggregate, Step, nearest};

use super::{Field, Graph};

/// Up to this many fields, planning is quick anyway.
const FEW_FIELDS: usize = 200;

impl Graph {
    /// Keeps those of a step's fields that the steps below it name, unless one of them takes all that there are.
    pub(super) fn keep_demanded(&self, step: usize, fields: &mut Vec<Field>) {
        let Some(names) = (fields.len() > FEW_FIELDS)
            .then(|| self.names_below(step))
            .flatten()
        else {
            return;
        };
        let mut demanded: HashSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
        // So that a misspelt name still gets its suggestion.
        let near = names
            .iter()
            .filter_map(|name| nearest(name, fields.iter().map(Field::name)));
        demanded.extend(
            near.chain(fields.first().map(Field::name))
                .map(str::to_lowercase),
        );
        fields.retain(|field| demanded.contains(&field.name().to_lowercase()));
    }

    fn names_below(&self, step: usize) -> Option<Vec<String>> {
        let (mut carriers, mut names) = (HashSet::from([step]), Vec::new());
        for (number, node) in self.nodes.iter().enumerate().skip(step + 1) {
            if node.inputs.iter().any(|input| carriers.contains(input)) {
                let (named, carries) = demand(node.pipe.step())?;
                names.extend(named);
                names.extend(
                    node.pipe
                        .step()
                        .sql()
                        .iter()
                        .flat_map(|text| text.words().map(String::from)),
                );
                carriers.extend(carries.then_some(number));
            }
        }
        let is_wanted_whole = self
            .flows
            .iter()
            .flat_map(|flow| &flow.loose_ends)
            .any(|end| carriers.contains(end));
        (!is_wanted_whole).then_some(names)
    }
}

/// The fields that a step names outside its expressions, and whether it passes the others on. None if it reads them all.
fn demand(step: &Step) -> Option<(Vec<String>, bool)> {
    Some(match step {
        Step::Filter(_)
        | Step::Derive(_)
        | Step::Assert(_)
        | Step::Limit(_)
        | Step::Sample { .. }
        | Step::Trap(_) => (Vec::new(), true),
        Step::Drop(names) | Step::Partition { by: names, .. } => (names.clone(), true),
        Step::Distinct(names) | Step::Unique(names) if !names.is_empty() => (names.clone(), true),
        Step::Rename(names) => (
            names
                .iter()
                .flat_map(|(old, new)| [old.clone(), new.clone()])
                .collect(),
            true,
        ),
        Step::Cast(types) => (types.iter().map(|(name, _)| name.clone()).collect(), true),
        Step::Sort(order) => (order.iter().map(|key| key.field.clone()).collect(), true),
        Step::Top { by, order, .. } => (
            by.iter()
                .chain(order.iter().map(|key| &key.field))
                .cloned()
                .collect(),
            true,
        ),
        Step::Select(names) => (names.clone(), false),
        Step::Crosstab { by, column, .. } => (by.iter().chain([column]).cloned().collect(), false),
        Step::Group { by, aggregates }
            if aggregates
                .iter()
                .all(|(_, value)| matches!(value, Aggregate::Expr(_))) =>
        {
            (by.clone(), false)
        }
        Step::Sql { query, .. } => {
            let text = query.text().to_string().to_lowercase().replace("(*)", "");
            (!text.contains('*') && !text.contains("natural") && text.contains("select"))
                .then(|| (Vec::new(), false))?
        }
        _ => return None,
    })
}
