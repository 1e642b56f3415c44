//! The `cast` step.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::functions::expr_fn::{
    character_length, coalesce, regexp_replace, split_part, trim,
};
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::{Expr, lit};
use flumen_exec::Operation;
use flumen_exec::types::{MAX_DIGITS, digits};
use flumen_graph::FieldType;

use crate::bind::binder::Binder;
use crate::bind::primitives::{
    add_fields, aggregate, each_in_turn, evaluate_first_field, materialize, project,
};
use crate::bind::relation::Relation;
use crate::evaluator::SpoolLifetime;
use crate::restart::AttemptResult;

pub(super) fn cast(
    binder: &mut Binder,
    mut rows: Relation,
    types: &[(String, FieldType)],
) -> AttemptResult<Relation> {
    // The fields are cast together, since planning a node for each would take far longer.
    let mut pending = Vec::new();
    for (name, to) in types {
        // A plain `decimal` reads the rows as they are by then.
        let field = rows.field(name)?.name();
        if *to == FieldType::Decimal || pending.iter().any(|(cast, _, _)| cast == field) {
            rows = cast_fields(binder, rows, std::mem::take(&mut pending))?;
        }
        let to = target_type(binder, &mut rows, name, *to)?;
        let field = rows.field(name)?;
        pending.push((field.name().to_owned(), field.expr(), Operation::Cast(to)));
    }
    cast_fields(binder, rows, pending)
}

fn cast_fields(
    binder: &mut Binder,
    rows: Relation,
    casts: Vec<(String, Expr, Operation)>,
) -> AttemptResult<Relation> {
    let (rows, results) = each_in_turn(binder, rows, casts, &[])?;
    add_fields(binder, rows, results)
}

/// The type that a field is cast to.
fn target_type(
    binder: &mut Binder,
    rows: &mut Relation,
    name: &str,
    to: FieldType,
) -> AttemptResult<DataType> {
    let from = rows.type_of(&rows.field(name)?.expr())?;
    Ok(match (to.data_type(), digits(&from)) {
        // A timestamp keeps its unit and its zone.
        (Some(DataType::Timestamp(..)), _) if matches!(from, DataType::Timestamp(..)) => from,
        (Some(to), _) => to,
        // Only a plain `decimal` has no type of its own. Its scale is that of the values.
        (None, Some((_, scale))) => DataType::Decimal128(MAX_DIGITS, scale),
        (None, None) => {
            // The rows are read once for the scale and again for the cast, so they are kept.
            *rows = materialize(binder, rows.clone(), SpoolLifetime::Attempt)?;
            let scale = binder.without_recording(|binder| largest_scale(binder, rows, name))?;
            DataType::Decimal128(MAX_DIGITS, scale)
        }
    })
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
