//! A user's Buffer, which is handed each key's rows from every input.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::logical_expr::{Expr, LogicalPlan};
use flumen_base::catch_panic;
use flumen_exec::{CoGroupExec, CoGroupInput, InputRequirement, RequiredDistribution, SortColumn};
use flumen_graph::{Code, Error, Op, SortKey};
use flumen_tables::BadRowPolicy;

use super::join::key_type;
use super::rows::sort;
use crate::bind::binder::Binder;
use crate::bind::expr::{cast_to_common, normalize_zero};
use crate::bind::order::{OrderGuarantee, RowOrder};
use crate::bind::primitives::{order_columns, project_checked};
use crate::bind::relation::{OuterAmbiguities, Relation, RelationField};
use crate::logical::OperatorNode;
use crate::restart::AttemptResult;

pub(super) fn buffer(
    binder: &mut Binder,
    inputs: Vec<Relation>,
    by: &[String],
    order: &[SortKey],
    op: &Op,
) -> AttemptResult<Relation> {
    let Code::Buffer(buffer) = op.code() else {
        return Err(Error::mistake(format!("`{op}` is no Buffer")).into());
    };
    let keys_by_input = inputs
        .iter()
        .map(|input| input.fields_named(by))
        .collect::<AttemptResult<Vec<_>>>()?;
    let mut key_types = Vec::new();
    for key in 0..by.len() {
        let fields = keys_by_input.iter().map(|keys| &keys[key]);
        key_types.push(key_type(&inputs.iter().zip(fields).collect::<Vec<_>>())?);
    }
    check_order_fields(&inputs, order)?;

    let mut plans = Vec::new();
    let mut sides = Vec::new();
    for (input, keys) in inputs.into_iter().zip(&keys_by_input) {
        let (plan, side) = prepare_input(binder, input, keys, &key_types, order)?;
        plans.push(plan);
        sides.push(side);
    }
    let schemas: Vec<_> = sides.iter().map(|side| Arc::clone(&side.fields)).collect();
    let results = catch_panic(|| buffer.results(&schemas))?;

    // The operator yields the keys, the results, and each row's number in its group.
    let result_types = results.iter().map(|result| result.data_type());
    let types = key_types
        .iter()
        .chain(result_types)
        .chain([&DataType::UInt64]);
    let columns: Fields = types
        .map(|data_type| Field::new(binder.hidden_names.fresh(), data_type.clone(), true))
        .collect();
    let operator = CoGroupExec {
        reports: binder.new_report_dir(BadRowPolicy::Fail),
        step: binder.pipe().step().to_string(),
        location: binder.pipe().location().clone(),
        buffer: op.key(),
        keys: by.len(),
        inputs: sides,
        schema: Arc::new(Schema::new(columns.clone())),
    };
    let plan = OperatorNode::positional(binder.current.id, operator, plans, columns)?;
    name_results(binder, plan, &keys_by_input[0], &results)
}

/// Each input is ordered by those fields that it has, but some input must have each.
fn check_order_fields(inputs: &[Relation], order: &[SortKey]) -> AttemptResult<()> {
    for key in order {
        let is_known = inputs.iter().any(|input| input.field(&key.field).is_ok());
        if !is_known && let Some(last) = inputs.last() {
            last.field(&key.field)?;
        }
    }
    Ok(())
}

/// The plan of an input: its fields, its keys in their common types, and the columns of its order.
fn prepare_input(
    binder: &mut Binder,
    input: Relation,
    keys: &[RelationField],
    key_types: &[DataType],
    order: &[SortKey],
) -> AttemptResult<(LogicalPlan, CoGroupInput)> {
    let mut own_order = order.to_vec();
    own_order.retain(|key| input.field(&key.field).is_ok());
    let input = sort(binder, input.without_origin(), &own_order)?;

    let fields = input.schema()?;
    let mut exprs = input.exprs();
    for (key, data_type) in keys.iter().zip(key_types) {
        let mut key = cast_to_common(&input, key, data_type)?;
        normalize_zero(&input, &mut key)?;
        exprs.push(key.alias(binder.hidden_names.fresh()));
    }
    let key_positions = input.fields.len()..exprs.len();
    let input = project_checked(binder, input, exprs)?;

    let by_keys = key_positions.clone().map(SortColumn::ascending);
    let requirement = InputRequirement {
        distribution: RequiredDistribution::ByKeys(key_positions.collect()),
        order: by_keys.chain(order_columns(&input)?).collect(),
    };
    Ok((
        input.plan,
        CoGroupInput {
            fields,
            requirement,
        },
    ))
}

/// Makes fields of the operator's hidden columns: the keys, as the first input names them, and then
/// the results. A result that is named like a key takes its place.
fn name_results(
    binder: &mut Binder,
    plan: LogicalPlan,
    keys: &[RelationField],
    results: &Fields,
) -> AttemptResult<Relation> {
    let columns = plan.schema().columns();
    let order_columns = columns[..keys.len()].iter().chain(columns.last()).cloned();
    let rows = Relation {
        plan,
        fields: std::iter::zip(&columns, keys)
            .map(|(column, key)| RelationField {
                column: column.clone(),
                ambiguity: key.ambiguity.clone(),
            })
            .collect(),
        order: RowOrder::ascending(order_columns, OrderGuarantee::SortedInSingleFile),
        origin: Vec::new(),
        outer_ambiguities: OuterAmbiguities::new(),
    };

    let result_names = results.iter().map(|result| result.name().as_str());
    let names = keys.iter().map(RelationField::name).chain(result_names);
    let mut fields: Vec<(&str, Expr)> = Vec::new();
    for (name, column) in names.zip(columns) {
        let value = rows.cast_to_canonical(column.into())?.alias(name);
        let mut key_fields = fields.iter_mut().take(keys.len());
        match key_fields.find(|(key, _)| key.eq_ignore_ascii_case(name)) {
            Some((_, replaced)) => *replaced = value,
            None => fields.push((name, value)),
        }
    }
    let exprs = fields.into_iter().map(|(_, value)| value).collect();
    project_checked(binder, rows, exprs)
}
