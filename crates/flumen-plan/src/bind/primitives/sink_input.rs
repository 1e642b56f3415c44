//! Prepares rows for an operator that takes them out of the plan: a sink, a spool or a program.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::logical_expr::{Expr, LogicalPlan};
use flumen_exec::{InputRequirement, RequiredDistribution, SortColumn};

use super::project::project_checked;
use crate::bind::binder::Binder;
use crate::bind::order::OrderGuarantee;
use crate::bind::relation::{Relation, RelationField};
use crate::restart::AttemptResult;

pub(crate) struct SinkInput {
    /// The values to take, and then any hidden columns that the requirement sorts by.
    pub(crate) plan: LogicalPlan,
    pub(crate) requirement: InputRequirement,
}

/// A plan of `exprs`. If the rows' guarantee is at least `sort_from`, they are required in one
/// partition and sorted. Otherwise they are taken where they are.
pub(crate) fn sink_input(
    binder: &mut Binder,
    rows: Relation,
    exprs: Vec<Expr>,
    sort_from: OrderGuarantee,
) -> AttemptResult<SinkInput> {
    let mut rows = rows.without_origin();
    if rows.order.guarantee < sort_from {
        rows.order.keys.clear();
    }
    let rows = project_checked(binder, rows, exprs)?;
    let order = order_columns(&rows)?;
    let distribution = if order.is_empty() {
        RequiredDistribution::Any
    } else {
        RequiredDistribution::Single
    };
    Ok(SinkInput {
        plan: rows.plan,
        requirement: InputRequirement {
            distribution,
            order,
        },
    })
}

/// Fields as they leave Flumen: an instant in UTC, and a field that has no type as text.
pub(crate) fn output_fields(
    rows: &Relation,
    fields: &[RelationField],
) -> AttemptResult<(SchemaRef, Vec<Expr>)> {
    let mut schema = Vec::new();
    let mut exprs = Vec::new();
    for field in fields {
        let to = match rows.type_of(&field.expr())? {
            DataType::Null => DataType::Utf8,
            DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(unit, Some("UTC".into())),
            other => other,
        };
        exprs.push(rows.cast(field.expr(), &to)?.alias(field.name()));
        schema.push(Field::new(field.name(), to, true));
    }
    Ok((Arc::new(Schema::new(schema)), exprs))
}

/// The order of the rows, by the positions of its columns in the plan.
pub(crate) fn order_columns(rows: &Relation) -> AttemptResult<Vec<SortColumn>> {
    let mut columns = Vec::new();
    for key in &rows.order.keys {
        columns.push(SortColumn {
            index: rows.plan.schema().index_of_column(&key.column)?,
            direction: key.direction,
        });
    }
    Ok(columns)
}
