//! The `cast` step.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::functions::expr_fn::{
    character_length, coalesce, regexp_replace, split_part, trim,
};
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::lit;
use flumen_exec::Operation;
use flumen_exec::types::{MAX_DIGITS, digits};
use flumen_graph::FieldType;

use crate::bind::binder::Binder;
use crate::bind::primitives::{
    add_fields, aggregate, each, evaluate_first_field, materialize, project,
};
use crate::bind::relation::{NamedExprs, Relation};
use crate::evaluator::SpoolLifetime;
use crate::restart::AttemptResult;

pub(super) fn cast(
    binder: &mut Binder,
    mut rows: Relation,
    types: &[(String, FieldType)],
) -> AttemptResult<Relation> {
    // The results become fields together, since a projection for each would take time by the square
    // of their number.
    let mut pending = NamedExprs::new();
    for (name, to) in types {
        // A plain `decimal` may keep the rows, and only their fields outlast that.
        let field = rows.field(name)?.name();
        if *to == FieldType::Decimal || pending.iter().any(|(cast, _)| cast == field) {
            rows = add_fields(binder, rows, std::mem::take(&mut pending))?;
        }
        let (extended, result) = cast_field(binder, rows, name, *to)?;
        rows = extended;
        pending.extend(result);
    }
    add_fields(binder, rows, pending)
}

/// Adds a hidden column for a field as another type, and returns it under the field's name.
fn cast_field(
    binder: &mut Binder,
    mut rows: Relation,
    name: &str,
    to: FieldType,
) -> AttemptResult<(Relation, NamedExprs)> {
    let from = rows.type_of(&rows.field(name)?.expr())?;
    let to = match (to.data_type(), digits(&from)) {
        // A timestamp keeps its unit and its zone.
        (Some(DataType::Timestamp(..)), _) if matches!(from, DataType::Timestamp(..)) => from,
        (Some(to), _) => to,
        // Only a plain `decimal` has no type of its own. Its scale is that of the values.
        (None, Some((_, scale))) => DataType::Decimal128(MAX_DIGITS, scale),
        (None, None) => {
            // The rows are read once for the scale and again for the cast, so they are kept.
            rows = materialize(binder, rows, SpoolLifetime::Attempt)?;
            let scale = binder.without_recording(|binder| largest_scale(binder, &rows, name))?;
            DataType::Decimal128(MAX_DIGITS, scale)
        }
    };
    let field = rows.field(name)?;
    let arguments = vec![(field.name().into(), field.expr())];
    each(binder, rows, Operation::Cast(to), arguments)
}

/// Has the evaluator find the most digits that any value of a field has after its point.
fn largest_scale(binder: &mut Binder, rows: &Relation, name: &str) -> AttemptResult<i8> {
    let text = rows.cast(rows.field(name)?.expr(), &DataType::Utf8)?;
    let after_point = split_part(trim(vec![text]), lit("."), lit(2i64));
    // A value with anything but digits there must not decide the scale of the others.
    let fraction = regexp_replace(after_point, lit("^.*[^0-9].*$"), lit(""), None);
    let longest = aggregate(
        binder,
        rows.clone(),
        Vec::new(),
        vec![max(character_length(fraction))],
    )?;

    let or_zero = coalesce(vec![longest.fields[0].expr(), lit(0)]);
    let scale = longest.cast(or_zero, &DataType::Int64)?.alias("scale");
    let scale = project(binder, longest, vec![scale])?;
    let scale = evaluate_first_field(binder, scale)?
        .as_primitive::<Int64Type>()
        .value(0);
    Ok(scale.min(MAX_DIGITS.into()) as i8)
}
