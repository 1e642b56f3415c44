//! The `join` step.

use arrow::datatypes::DataType;
use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use flumen_graph::{Error, How, Join, Nulls, type_name};

use crate::bind::binder::Binder;
use crate::bind::expr::{cast_to_common, common_type};
use crate::bind::primitives::{
    self, AsofSpec, JoinSpec, asof_join, declare_partitioned, project_checked, repartition,
};
use crate::bind::relation::{NamedExprs, Relation, RelationField, check_distinct_names};
use crate::restart::AttemptResult;

/// The result has the left side's fields and then the right side's. A key that has the same name on
/// both sides is merged into one field.
pub(super) fn join(
    binder: &mut Binder,
    left: Relation,
    right: Relation,
    join: &Join,
) -> AttemptResult<Relation> {
    if join.on.is_empty() != (join.how == How::Cross) {
        return Err(
            Error::mistake("a cross join takes no `on`, and every other join needs one").into(),
        );
    }
    let mut pairs = Vec::new();
    for (left_name, right_name) in &join.on {
        pairs.push(KeyPair {
            left: left.index_of(left_name)?,
            right: right.index_of(right_name)?,
        });
    }
    let mut left_keys = Vec::new();
    let mut right_keys = Vec::new();
    for pair in &pairs {
        let left_field = &left.fields[pair.left];
        let right_field = &right.fields[pair.right];
        let data_type = key_type(&[(&left, left_field), (&right, right_field)])?;
        left_keys.push(cast_to_common(&left, left_field, &data_type)?);
        right_keys.push(cast_to_common(&right, right_field, &data_type)?);
    }

    // DataFusion forgets how a full join is partitioned. If both sides are partitioned here, that
    // is known all the same, and a later step with the same keys needs no exchange.
    let parallelism = binder.inputs.settings.parallelism;
    let partitions = (join.how == How::Full && parallelism > 1).then_some(parallelism);
    let (left_rows, left) = prepare_side(binder, left, left_keys, partitions)?;
    let (right_rows, right) = prepare_side(binder, right, right_keys, partitions)?;
    let mut spec = join_spec(join, &left, &right);
    let rows = if join.how == How::Asof
        && let Some((left_time, right_time)) = spec.on.pop()
    {
        let spec = AsofSpec {
            keys: spec.on,
            time: BinaryExpr::new(left_time.into(), Operator::GtEq, right_time.into()),
            join_type: spec.join_type,
            null_equality: spec.null_equality,
        };
        asof_join(binder, left_rows, right_rows, spec)?
    } else {
        primitives::join(binder, left_rows, right_rows, spec)?
    };

    let merged = merged_keys(&pairs, &left, &right);
    let fields = result_fields(join, &merged, left, right)?;
    let ambiguities: Vec<_> = merged
        .iter()
        .map(|key| {
            [
                rows.ambiguity_of(&key.left_value),
                rows.ambiguity_of(&key.right_value),
            ]
            .concat()
        })
        .collect();
    let exprs = fields
        .into_iter()
        .map(|(name, expr)| expr.alias(name))
        .collect();
    let mut rows = project_checked(binder, rows, exprs)?;
    for (key, ambiguity) in merged.iter().zip(ambiguities) {
        rows.fields[key.fields.left].ambiguity = ambiguity;
    }

    if partitions.is_some() && merged.len() == pairs.len() {
        let keys = pairs
            .iter()
            .map(|pair| rows.fields[pair.left].expr())
            .collect();
        return declare_partitioned(binder, rows, keys);
    }
    Ok(rows)
}

/// The positions of a key's field on each side.
#[derive(Clone, Copy)]
struct KeyPair {
    left: usize,
    right: usize,
}

/// A key that has the same name on both sides.
struct MergedKey {
    fields: KeyPair,
    /// Each side's value, in the type in which they are compared.
    left_value: Expr,
    right_value: Expr,
}

/// The hidden columns in which one side enters the join.
struct JoinSideColumns {
    /// The side's fields, with the names that they had.
    fields: NamedExprs,
    keys: Vec<Expr>,
}

/// Moves a side's fields to hidden columns, so that none clashes with the other side's, and
/// computes its keys. With a number of `partitions`, it also repartitions the side by them.
fn prepare_side(
    binder: &mut Binder,
    rows: Relation,
    keys: Vec<Expr>,
    partitions: Option<usize>,
) -> AttemptResult<(Relation, JoinSideColumns)> {
    let names: Vec<String> = rows.names().map(String::from).collect();
    let mut exprs = rows.exprs();
    let mut key_positions = Vec::new();
    for key in keys {
        match exprs.iter().position(|expr| *expr == key) {
            Some(position) => key_positions.push(position),
            None => {
                key_positions.push(exprs.len());
                exprs.push(key);
            }
        }
    }
    let exprs = exprs
        .into_iter()
        .map(|expr| expr.alias(binder.hidden_names.fresh()))
        .collect();
    let mut rows = project_checked(binder, rows, exprs)?;
    let keys: Vec<Expr> = key_positions
        .into_iter()
        .map(|position| rows.fields[position].expr())
        .collect();
    rows.fields.truncate(names.len());
    if let Some(count) = partitions {
        rows = repartition(binder, rows, keys.clone(), count)?;
    }
    let fields = names.into_iter().zip(rows.exprs()).collect();
    Ok((rows, JoinSideColumns { fields, keys }))
}

fn join_spec(join: &Join, left: &JoinSideColumns, right: &JoinSideColumns) -> JoinSpec {
    JoinSpec {
        on: std::iter::zip(left.keys.clone(), right.keys.clone()).collect(),
        filter: None,
        join_type: match join.how {
            How::Inner | How::Cross => JoinType::Inner,
            How::Left | How::Asof => JoinType::Left,
            How::Right => JoinType::Right,
            How::Full => JoinType::Full,
            How::Semi => JoinType::LeftSemi,
            How::Anti => JoinType::LeftAnti,
        },
        constraint: JoinConstraint::On,
        null_equality: if join.nulls == Nulls::Match {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        },
    }
}

fn merged_keys(
    pairs: &[KeyPair],
    left: &JoinSideColumns,
    right: &JoinSideColumns,
) -> Vec<MergedKey> {
    let mut merged = Vec::new();
    for (key, &pair) in pairs.iter().enumerate() {
        let (left_name, _) = &left.fields[pair.left];
        let (right_name, _) = &right.fields[pair.right];
        if is_same_name(left_name, right_name) {
            merged.push(MergedKey {
                fields: pair,
                left_value: left.keys[key].clone(),
                right_value: right.keys[key].clone(),
            });
        }
    }
    merged
}

fn result_fields(
    join: &Join,
    merged: &[MergedKey],
    left: JoinSideColumns,
    right: JoinSideColumns,
) -> Result<NamedExprs, Error> {
    let mut fields = left.fields.clone();
    // A merged key stands where the left side's did, but that side may have no row.
    for key in merged {
        let (_, value) = &mut fields[key.fields.left];
        match join.how {
            How::Right => (_, *value) = right.fields[key.fields.right].clone(),
            How::Full => *value = coalesce(vec![key.left_value.clone(), key.right_value.clone()]),
            _ => {}
        }
    }
    if !matches!(join.how, How::Semi | How::Anti) {
        for (position, (mut name, value)) in right.fields.into_iter().enumerate() {
            if merged.iter().any(|key| key.fields.right == position) {
                continue;
            }
            if left
                .fields
                .iter()
                .any(|(left_name, _)| is_same_name(left_name, &name))
            {
                name.push_str(&join.suffix);
            }
            fields.push((name, value));
        }
    }
    check_distinct_names(fields.iter().map(|(name, _)| name.as_str()))
        .map_err(|clash| clash.with_hint("choose another `suffix`"))?;
    Ok(fields)
}

fn is_same_name(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

/// The type in which one key of several inputs is compared.
pub(super) fn key_type(keys: &[(&Relation, &RelationField)]) -> AttemptResult<DataType> {
    let types = keys
        .iter()
        .map(|(rows, key)| rows.type_of(&key.expr()))
        .collect::<AttemptResult<Vec<_>>>()?;
    match common_type(&types) {
        Some(DataType::Null) => Ok(DataType::Utf8),
        Some(common) => Ok(common),
        None => {
            let sides: Vec<String> = std::iter::zip(keys, &types)
                .map(|((_, key), data_type)| {
                    format!("`{}` is {}", key.name(), type_name(data_type))
                })
                .collect();
            Err(
                Error::mistake(format!("the keys cannot match: {}", sides.join(", and ")))
                    .with_hint("give them one type with `types` or `cast`")
                    .into(),
            )
        }
    }
}
