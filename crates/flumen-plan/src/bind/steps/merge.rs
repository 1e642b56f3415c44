//! The `merge` step: a union whose fields are matched by name.

use std::collections::{HashMap, HashSet};

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use flumen_exec::Refused;
use flumen_graph::{Error, Missing};

use crate::bind::binder::Binder;
use crate::bind::primitives::{project_checked, union};
use crate::bind::relation::{Relation, RelationField};
use crate::restart::AttemptResult;

/// The result has every field of any input, in the order in which they first appear.
pub(super) fn merge(
    binder: &mut Binder,
    mut inputs: Vec<Relation>,
    missing: Missing,
) -> AttemptResult<Relation> {
    if inputs.len() == 1 {
        return Ok(inputs.remove(0));
    }
    let inputs: Vec<MergeInput> = inputs.iter().map(MergeInput::new).collect();
    let mut seen = HashSet::new();
    let mut merged_fields = Vec::new();
    for input in &inputs {
        for (key, field) in input.keys.iter().zip(&input.rows.fields) {
            if seen.insert(key) {
                merged_fields.push(MergedField {
                    key,
                    first_input: input.rows,
                    field,
                });
            }
        }
    }

    let mut aligned = Vec::new();
    for (position, input) in inputs.iter().enumerate() {
        let mut exprs = Vec::new();
        for merged in &merged_fields {
            let value = match input.by_key.get(merged.key) {
                Some(field) => field.expr(),
                None => fill_missing(binder, &inputs, position, merged, missing)?,
            };
            exprs.push(value.alias(merged.field.name()));
        }
        aligned.push(project_checked(binder, input.rows.clone(), exprs)?);
    }
    union(binder, aligned)
}

struct MergeInput<'a> {
    rows: &'a Relation,
    /// What each field is matched by: its name in lower case, unless another field of this input
    /// differs from it only in case.
    keys: Vec<String>,
    by_key: HashMap<String, &'a RelationField>,
}

impl<'a> MergeInput<'a> {
    fn new(rows: &'a Relation) -> Self {
        let mut counts: HashMap<String, usize> = HashMap::new();
        for name in rows.names() {
            *counts.entry(name.to_lowercase()).or_default() += 1;
        }
        let key_of = |name: &str| {
            let lower_case = name.to_lowercase();
            if counts[&lower_case] > 1 {
                name.to_owned()
            } else {
                lower_case
            }
        };
        let keys: Vec<String> = rows.names().map(key_of).collect();
        let by_key = keys.iter().cloned().zip(&rows.fields).collect();
        Self { rows, keys, by_key }
    }

    /// The first of this input's fields that `other` lacks.
    fn first_field_not_in(&self, other: &Self) -> Option<&'a RelationField> {
        let position = self
            .keys
            .iter()
            .position(|key| !other.by_key.contains_key(key))?;
        Some(&self.rows.fields[position])
    }
}

/// A field of the result, as the first input that has it knows it.
struct MergedField<'a> {
    key: &'a str,
    first_input: &'a Relation,
    field: &'a RelationField,
}

/// The value of a field in the rows of the input at `position`, which lacks it.
///
/// If two inputs each have a field that the other lacks, one may be the other renamed, and nulls
/// would hide that. The field is then an error, but only if the optimiser finds that it is used.
fn fill_missing(
    binder: &mut Binder,
    inputs: &[MergeInput],
    position: usize,
    merged: &MergedField,
    missing: Missing,
) -> AttemptResult<Expr> {
    let name = merged.field.name();
    let mut inputs_with_field = inputs
        .iter()
        .filter(|other| other.by_key.contains_key(merged.key));
    if missing == Missing::Refuse
        && let Some(instead) =
            inputs_with_field.find_map(|other| inputs[position].first_field_not_in(other))
    {
        let instead = instead.name();
        let error = Error::data(format!(
            "one merged pipe has `{name}` and another `{instead}` instead, so it may be a rename"
        ))
        .with_hint("`rename` one of them, or write `merge: {pipes: […], missing: allow}`")
        .at(binder.pipe().location());
        return Ok(Refused::expr(
            error,
            merged.first_input.type_of(&merged.field.expr())?,
        ));
    }
    let number = position + 1;
    binder.current.notes.push(format!(
        "`{name}` is null in the rows of merged pipe {number}, which lacks it"
    ));
    Ok(lit(ScalarValue::Null))
}
