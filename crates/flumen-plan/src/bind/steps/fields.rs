//! The steps that choose and name fields.

use flumen_graph::Error;

use crate::bind::binder::Binder;
use crate::bind::primitives::project_checked;
use crate::bind::relation::{Relation, RelationField, check_distinct_names, exprs_of};
use crate::restart::AttemptResult;

pub(super) fn select(
    binder: &mut Binder,
    rows: Relation,
    names: &[String],
) -> AttemptResult<Relation> {
    let fields = rows.fields_named(names)?;
    keep_fields(binder, rows, &fields)
}

pub(super) fn drop(
    binder: &mut Binder,
    rows: Relation,
    names: &[String],
) -> AttemptResult<Relation> {
    let fields = rows.fields_except(&rows.fields_named(names)?);
    keep_fields(binder, rows, &fields)
}

fn keep_fields(
    binder: &mut Binder,
    rows: Relation,
    fields: &[RelationField],
) -> AttemptResult<Relation> {
    if fields.is_empty() {
        return Err(Error::mistake("no field would be left").into());
    }
    project_checked(binder, rows, exprs_of(fields))
}

/// All the renames take effect at once, so two fields can swap their names.
pub(super) fn rename(
    binder: &mut Binder,
    rows: Relation,
    renames: &[(String, String)],
) -> AttemptResult<Relation> {
    let mut names: Vec<&str> = rows.names().collect();
    for (old, new) in renames {
        names[rows.index_of(old)?] = new;
    }
    check_distinct_names(names.iter().copied())?;
    let exprs = std::iter::zip(&rows.fields, names)
        .map(|(field, name)| field.expr().alias(name))
        .collect();
    project_checked(binder, rows, exprs)
}
