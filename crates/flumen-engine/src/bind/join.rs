//! Joins, and groups of several pipes.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, Schema};
use datafusion::common::{Column, JoinConstraint, JoinType, NullEquality};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{self, Expr, LogicalPlan};
use flumen_graph::{Code, Error, How, Join, Nulls, Op, SortKey, find_name, type_name};

use super::relation::distinct_names;
use super::{Binder, Field, Order, Promise, Relation};
use crate::error::contain;
use crate::exec::{Arrangement, CoGroup, OnBad, Side};
use crate::plan::Node;
use crate::run::Outcome;
use crate::types::common;

/// How DataFusion joins two plans.
pub(super) struct Matching {
    pub(super) on: Vec<(Expr, Expr)>,
    pub(super) filter: Option<Expr>,
    pub(super) join_type: JoinType,
    pub(super) constraint: JoinConstraint,
    pub(super) nulls: NullEquality,
}

impl Binder<'_, '_> {
    /// The fields of the sides whose rows come out. Their columns must have different names.
    pub(super) fn join(
        &mut self,
        left: Relation,
        right: Relation,
        matching: Matching,
    ) -> Outcome<Relation> {
        let Matching {
            mut on,
            filter,
            join_type,
            constraint,
            nulls,
        } = matching;
        let (left_plan, right_plan) = (Arc::new(left.plan), Arc::new(right.plan));
        let joined = |on, filter, join_type| {
            let (left, right) = (Arc::clone(&left_plan), Arc::clone(&right_plan));
            logical_expr::Join::try_new(
                left, right, on, filter, join_type, constraint, nulls, false,
            )
            .map(LogicalPlan::Join)
        };
        let order = Order {
            keys: [left.order.keys, right.order.keys].concat(),
            promise: Promise::Free,
        };
        let pairs = Relation {
            plan: joined(Vec::new(), None, JoinType::Inner)?,
            fields: [left.fields, right.fields].concat(),
            order,
            origin: Vec::new(),
        };
        for (left, right) in &mut on {
            if let Expr::BinaryExpr(test) = self
                .prepare(&pairs, left.clone().eq(right.clone()))?
                .unalias()
            {
                (*left, *right) = (*test.left, *test.right);
            }
        }
        let filter = filter
            .map(|filter| self.condition(&pairs, filter))
            .transpose()?;
        let mut rows = Relation {
            plan: joined(on, filter, join_type)?,
            ..pairs
        };
        rows.fields
            .retain(|field| rows.plan.schema().has_column(&field.column));
        rows.order
            .keys
            .retain(|key| rows.plan.schema().has_column(&key.column));
        Ok(rows)
    }

    /// The `join` step.
    pub(super) fn join_step(
        &mut self,
        left: Relation,
        right: Relation,
        join: &Join,
    ) -> Outcome<Relation> {
        if join.on.is_empty() != (join.how == How::Cross) {
            return Err(Error::mistake(
                "a cross join takes no `on`, and every other join needs one",
            )
            .into());
        }
        let (left_names, right_names): (Vec<String>, Vec<String>) = (
            left.names().map(String::from).collect(),
            right.names().map(String::from).collect(),
        );
        let mut places = Vec::new();
        for (left_key, right_key) in &join.on {
            places.push((
                find_name("field", left_key, left.names())?,
                find_name("field", right_key, right.names())?,
            ));
        }
        let mut keys = (Vec::new(), Vec::new());
        for &(on_left, on_right) in &places {
            let met = key_type(&[
                (&left, &left.fields[on_left]),
                (&right, &right.fields[on_right]),
            ])?;
            keys.0.push(left.as_common(&left.fields[on_left], &met)?);
            keys.1.push(right.as_common(&right.fields[on_right], &met)?);
        }
        // DataFusion forgets how a full join is partitioned. With both sides fixed, we can tell it.
        let parallelism = self.attempt.engine.settings().parallelism;
        let fixed = (join.how == How::Full && parallelism > 1).then_some(parallelism);
        let ((left, left_keys), (right, right_keys)) = (
            self.join_side(left, keys.0, fixed)?,
            self.join_side(right, keys.1, fixed)?,
        );
        let (left_fields, right_fields) = (left.exprs(), right.exprs());
        let join_type = match join.how {
            How::Inner | How::Cross => JoinType::Inner,
            How::Left => JoinType::Left,
            How::Right => JoinType::Right,
            How::Full => JoinType::Full,
            How::Semi => JoinType::LeftSemi,
            How::Anti => JoinType::LeftAnti,
        };
        let nulls = if join.nulls == Nulls::Match {
            NullEquality::NullEqualsNull
        } else {
            NullEquality::NullEqualsNothing
        };
        let on: Vec<(Expr, Expr)> = left_keys.into_iter().zip(right_keys).collect();
        let rows = self.join(
            left,
            right,
            Matching {
                on: on.clone(),
                filter: None,
                join_type,
                constraint: JoinConstraint::On,
                nulls,
            },
        )?;

        let mut fields: Vec<(String, Expr)> = left_names.iter().cloned().zip(left_fields).collect();
        let same_name = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
        let merged: Vec<_> = places
            .iter()
            .zip(on)
            .filter(|((left, right), _)| same_name(&left_names[*left], &right_names[*right]))
            .collect();
        for ((on_left, on_right), (left_key, right_key)) in &merged {
            match join.how {
                How::Right => fields[*on_left].1 = right_fields[*on_right].clone(),
                How::Full => {
                    fields[*on_left].1 = coalesce(vec![left_key.clone(), right_key.clone()])
                }
                _ => {}
            }
        }
        for (place, (name, expr)) in right_names.into_iter().zip(right_fields).enumerate() {
            if !matches!(join.how, How::Semi | How::Anti)
                && !merged.iter().any(|((_, on_right), _)| *on_right == place)
            {
                let clashes = left_names.iter().any(|left| same_name(left, &name));
                fields.push((
                    if clashes {
                        format!("{name}{}", join.suffix)
                    } else {
                        name
                    },
                    expr,
                ));
            }
        }
        distinct_names(fields.iter().map(|(name, _)| name.as_str()))
            .map_err(|clash| clash.map(|clash| clash.with_hint("choose another `suffix`")))?;
        let traces: Vec<_> = merged
            .iter()
            .map(|((place, _), (left, right))| {
                (
                    *place,
                    [rows.traces_of(left), rows.traces_of(right)].concat(),
                )
            })
            .collect();
        let mut rows = self.pick(
            rows,
            fields
                .into_iter()
                .map(|(name, expr)| expr.alias(name))
                .collect(),
        )?;
        traces
            .into_iter()
            .for_each(|(place, traces)| rows.fields[place].traces = traces);
        if fixed.is_none() || merged.len() < places.len() {
            return Ok(rows);
        }
        let keys = places
            .iter()
            .map(|(place, _)| rows.fields[*place].expr())
            .collect();
        Self::partition(rows, keys, None)
    }

    /// A side under hidden names, so that none clashes with the other side's, and its keys as columns.
    fn join_side(
        &mut self,
        rows: Relation,
        keys: Vec<Expr>,
        partitions: Option<usize>,
    ) -> Outcome<(Relation, Vec<Expr>)> {
        let (mut exprs, width) = (rows.exprs(), rows.fields.len());
        let mut place_of = |key: Expr| {
            exprs
                .iter()
                .position(|expr| *expr == key)
                .unwrap_or_else(|| {
                    exprs.push(key);
                    exprs.len() - 1
                })
        };
        let places: Vec<usize> = keys.into_iter().map(&mut place_of).collect();
        let exprs = exprs
            .into_iter()
            .map(|expr| expr.alias(self.hidden()))
            .collect();
        let mut rows = self.pick(rows, exprs)?;
        let keys: Vec<Expr> = places
            .into_iter()
            .map(|place| rows.fields[place].expr())
            .collect();
        rows.fields.truncate(width);
        Ok((
            if partitions.is_some() {
                Self::partition(rows, keys.clone(), partitions)?
            } else {
                rows
            },
            keys,
        ))
    }

    /// Hands a Buffer each key's rows from every input.
    pub(super) fn buffer(
        &mut self,
        inputs: Vec<Relation>,
        by: &[String],
        order: &[SortKey],
        op: &Op,
    ) -> Outcome<Relation> {
        let Code::Buffer(buffer) = op.code() else {
            return Err(Error::mistake(format!("`{op}` is no Buffer")).into());
        };
        let keys = inputs
            .iter()
            .map(|input| input.find(by))
            .collect::<Outcome<Vec<_>>>()?;
        let met = (0..by.len()).map(|key| {
            key_type(
                &inputs
                    .iter()
                    .zip(&keys)
                    .map(|(input, keys)| (input, &keys[key]))
                    .collect::<Vec<_>>(),
            )
        });
        let met = met.collect::<Outcome<Vec<_>>>()?;
        // A side is ordered by those fields that it has.
        order.iter().try_for_each(|key| {
            inputs
                .iter()
                .map(|input| input.field(&key.field))
                .reduce(Result::or)
                .transpose()
                .map(drop)
        })?;

        let (mut plans, mut sides) = (Vec::new(), Vec::new());
        for (input, keys) in inputs.into_iter().zip(&keys) {
            let own: Vec<SortKey> = order
                .iter()
                .filter(|key| input.field(&key.field).is_ok())
                .cloned()
                .collect();
            let input = self.sort_step(
                Relation {
                    origin: Vec::new(),
                    ..input
                },
                &own,
            )?;
            let (fields, mut exprs) = (input.schema()?, input.exprs());
            for (key, met) in keys.iter().zip(&met) {
                exprs.push(
                    input
                        .as_common(input.field(key.name())?, met)?
                        .alias(self.hidden()),
                );
            }
            let key_places = fields.fields().len()..exprs.len();
            let input = self.pick(input, exprs)?;
            let order = key_places
                .clone()
                .map(|key| (key, false, false))
                .chain(input.key_places()?)
                .collect();
            sides.push(Side {
                fields,
                arrangement: Arrangement {
                    together: Some(key_places.collect()),
                    order,
                },
            });
            plans.push(input.plan);
        }

        let results = contain(|| {
            buffer.results(
                &sides
                    .iter()
                    .map(|side| Arc::clone(&side.fields))
                    .collect::<Vec<_>>(),
            )
        })?;
        let types = met
            .iter()
            .chain(results.iter().map(|result| result.data_type()))
            .chain([&DataType::UInt64]);
        let columns: Fields = types
            .map(|data_type| arrow::datatypes::Field::new(self.hidden(), data_type.clone(), true))
            .collect();
        let named: Vec<Column> = columns
            .iter()
            .map(|column| Column::new_unqualified(column.name()))
            .collect();
        let cogroup = CoGroup {
            desk: self.attempt.watched_desk(self.step, OnBad::Fail),
            step: self.pipe().step().to_string(),
            location: self.pipe().location().clone(),
            buffer: op.key(),
            keys: by.len(),
            sides,
            schema: Arc::new(Schema::new(columns.clone())),
        };
        let order = Order::by(
            named[..by.len()].iter().chain(named.last()).cloned(),
            Promise::Keyed,
        );
        let fields = named
            .iter()
            .zip(&keys[0])
            .map(|(column, key)| Field {
                column: column.clone(),
                traces: key.traces.clone(),
            })
            .collect();
        let rows = Relation {
            plan: Node::closed(cogroup, plans, columns)?,
            fields,
            order,
            origin: Vec::new(),
        };

        let names = keys[0]
            .iter()
            .map(Field::name)
            .chain(results.iter().map(|result| result.name().as_str()));
        let mut exprs: Vec<(&str, Expr)> = Vec::new();
        for (name, column) in names.zip(named) {
            let expr = rows.canonical(column.into())?.alias(name);
            match exprs
                .iter_mut()
                .take(by.len())
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
            {
                Some((_, key)) => *key = expr,
                None => exprs.push((name, expr)),
            }
        }
        self.pick(rows, exprs.into_iter().map(|(_, expr)| expr).collect())
    }
}

/// The type in which the keys of several sides are compared.
fn key_type(keys: &[(&Relation, &Field)]) -> Outcome<DataType> {
    let types = keys
        .iter()
        .map(|(rows, key)| rows.type_of(&key.expr()))
        .collect::<Outcome<Vec<_>>>()?;
    match types
        .iter()
        .try_fold(DataType::Null, |met, next| common(&met, next))
    {
        Some(DataType::Null) => Ok(DataType::Utf8),
        Some(met) => Ok(met),
        None => {
            let sides: Vec<String> = keys
                .iter()
                .zip(&types)
                .map(|((_, key), found)| format!("`{}` is {}", key.name(), type_name(found)))
                .collect();
            Err(
                Error::mistake(format!("the keys cannot match: {}", sides.join(", and ")))
                    .with_hint("give them one type with `types` or `cast`")
                    .into(),
            )
        }
    }
}
