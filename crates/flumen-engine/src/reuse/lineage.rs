//! What a strand computes, as hashes.
//!
//! A column is known by how it is made from the source's fields, and never by its name or place. So a strand has the
//! same lineage whatever follows it, and whether or not other flows share its scan.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, JoinType};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalSortExpr, ScalarFunctionExpr, split_conjunction};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr};
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use flumen_taps::ContentHash;
use prost::Message;
use serde::Serialize;

use super::code_of;
use super::strands::{is_fanout, streamed};
use crate::exec::{Desk, Each, OnBad, Operator, OperatorExec, Plan, Position, Scan};
use crate::functions::FunctionKey;
use crate::ops::Operation;
use crate::run::Attempt;
use crate::{Codec, digest};

type Expr = Arc<dyn PhysicalExpr>;

/// The lineage of the rows that leave an operator.
#[derive(Clone)]
pub(super) struct Lineage {
    /// Of which rows there are, but for `conditions`, and of what the operators below report.
    rows: Trace,
    /// The conditions that rows have passed since, in no order, since the optimiser moves them about.
    conditions: BTreeSet<ContentHash>,
    columns: Vec<Trace>,
    /// Of the scan, and of each Each.
    pub(super) desks: Vec<Desk>,
}

#[derive(Clone, Copy)]
struct Trace {
    hash: ContentHash,
    /// Whether it is computed from the file's place among the files, as the draws of `sample` are.
    is_placed: bool,
    /// The source's fields that it is made from.
    fields: FieldSet,
    /// The position that it is, unchanged.
    position: Option<Position>,
}

/// Fields by their place in a table. Those that are 128 apart stand for each other, which can only cost some reuse.
#[derive(Clone, Copy, Default)]
pub(super) struct FieldSet(u128);

impl FieldSet {
    const ALL: Self = Self(u128::MAX);

    fn of(field: usize) -> Self {
        Self(1 << (field % u128::BITS as usize))
    }

    fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn has(self, field: usize) -> bool {
        self.0 & Self::of(field).0 != 0
    }
}

impl Trace {
    fn of_field((place, field): (&usize, &FieldRef)) -> Option<Self> {
        Some(Self {
            fields: FieldSet::of(*place),
            ..Self::new((place, field), [])?
        })
    }

    /// Makes it depend on whatever `other` does.
    fn inherit(&mut self, other: &Self) {
        self.is_placed |= other.is_placed;
        self.fields = self.fields.with(other.fields);
    }

    /// Of something that `recipe` makes of `inputs`.
    fn new<'a>(
        recipe: impl Serialize,
        inputs: impl IntoIterator<Item = &'a Trace>,
    ) -> Option<Self> {
        let inputs: Vec<&Trace> = inputs.into_iter().collect();
        let is_placed = inputs
            .iter()
            .any(|input| input.is_placed || input.position == Some(Position::File));
        let hash = digest(&(
            recipe,
            inputs.iter().map(|input| input.hash).collect::<Vec<_>>(),
        ))
        .ok()?;
        let fields = inputs
            .iter()
            .map(|input| input.fields)
            .fold(FieldSet::default(), FieldSet::with);
        Some(Self {
            hash,
            is_placed,
            fields,
            position: None,
        })
    }

    /// As an order sees it. The files of a unit keep their order among themselves wherever they stand.
    fn in_order(self) -> Self {
        Self {
            position: None,
            ..self
        }
    }
}

impl Lineage {
    /// Stands for all of it.
    pub(super) fn key(&self) -> Option<ContentHash> {
        Some(Trace::new((self.rows.hash, &self.conditions), &self.columns)?.hash)
    }

    /// Whether the rows would differ, beyond the columns that are [`Position`]s, if the file had another number.
    pub(super) fn is_placed(&self) -> bool {
        self.rows.is_placed || self.columns.iter().any(|column| column.is_placed)
    }

    /// The fields whose reading matters to it.
    pub(super) fn fields(&self) -> FieldSet {
        self.columns
            .iter()
            .map(|column| column.fields)
            .fold(self.rows.fields, FieldSet::with)
    }

    /// The columns that are this position.
    pub(super) fn columns_of(&self, position: Position) -> impl Iterator<Item = usize> {
        (0..self.columns.len())
            .filter(move |&column| self.columns[column].position == Some(position))
    }

    /// Adds an operator that decides which rows there are.
    fn then<'a>(
        &mut self,
        recipe: impl Serialize,
        inputs: impl IntoIterator<Item = &'a Trace>,
    ) -> Option<()> {
        let (before, conditions) = (self.rows, std::mem::take(&mut self.conditions));
        self.rows = Trace::new((recipe, conditions, before.hash), inputs)?;
        self.rows.inherit(&before);
        Some(())
    }

    /// Columns of these types, which the last operator has made.
    fn made<'a>(&self, types: impl IntoIterator<Item = &'a DataType>) -> Option<Vec<Trace>> {
        types
            .into_iter()
            .enumerate()
            .map(|column| Trace::new(column, [&self.rows]))
            .collect()
    }

    fn projected(self, columns: Option<&[usize]>) -> Self {
        match columns {
            Some(columns) => Self {
                columns: columns.iter().map(|&column| self.columns[column]).collect(),
                ..self
            },
            None => self,
        }
    }
}

impl Attempt<'_> {
    /// The lineage of each end of a strand, in turn. None for one that a later run may not repeat.
    pub(super) fn lineages(&self, strand: &Plan, fed: Option<&Lineage>) -> Vec<Option<Lineage>> {
        match strand
            .downcast_ref::<OperatorExec>()
            .filter(|_| is_fanout(strand))
        {
            Some(fanout) => {
                let trunk = streamed(strand).and_then(|trunk| self.lineage(trunk, fed));
                fanout
                    .branches()
                    .iter()
                    .flat_map(|branch| self.lineages(branch, trunk.as_ref()))
                    .collect()
            }
            None => vec![self.lineage(strand, fed)],
        }
    }

    /// `fed` is that of the rows which a fanout feeds to it.
    fn lineage(&self, plan: &Plan, fed: Option<&Lineage>) -> Option<Lineage> {
        let input = || self.lineage(streamed(plan)?, fed);
        let Some(ours) = plan.downcast_ref::<OperatorExec>() else {
            return self.through(plan, input()?);
        };
        match ours.operator() {
            Operator::Scan(scan) => self.of_scan(scan, ours.exprs()),
            Operator::Feed(feed) => Some(fed?.clone().projected(Some(&feed.columns))),
            Operator::Each(each) => self.of_each(each, ours.exprs(), input()?),
            Operator::Prune(prune) => {
                let mut rows = input()?;
                let keys: Vec<Trace> = self
                    .traces(ours.exprs(), &rows.columns)?
                    .into_iter()
                    .map(Trace::in_order)
                    .collect();
                rows.then(prune, &keys).map(|()| rows)
            }
            Operator::Write(write) => {
                let mut rows = input()?;
                rows.columns
                    .truncate(write.fields.fields().len() + write.partition_by.len());
                rows.then(
                    (
                        &write.shown,
                        &write.format,
                        &write.fields,
                        &write.partition_by,
                    ),
                    [],
                )
                .map(|()| rows)
            }
            Operator::Spool(_) => input(),
            _ => None,
        }
    }

    /// Of one of DataFusion's operators.
    fn through(&self, plan: &Plan, mut rows: Lineage) -> Option<Lineage> {
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            rows.columns = self.traces(
                projection.expr().iter().map(|column| &column.expr),
                &rows.columns,
            )?;
        } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            let columns = rows.columns.clone();
            rows = self
                .filtered(rows, filter.predicate(), &columns)?
                .projected(filter.projection().as_deref());
        } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
            let keys = self.traces(sort.expr().iter().map(|key| &key.expr), &rows.columns)?;
            let keys: Vec<Trace> = keys.into_iter().map(Trace::in_order).collect();
            rows.then(("sort", sort.fetch(), directions(sort.expr())), &keys)?;
        } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            rows = self.of_aggregate(aggregate, rows)?;
        } else {
            rows = self.of_join(plan.downcast_ref()?, rows)?;
        }
        Some(rows)
    }

    fn of_scan(&self, scan: &Scan, filter: &[Expr]) -> Option<Lineage> {
        let fields = scan
            .fields
            .iter()
            .zip(scan.schema.fields())
            .map(Trace::of_field);
        let positions = scan.positions.iter().map(|&position| {
            Some(Trace {
                position: Some(position),
                ..Trace::new(position, [])?
            })
        });
        // A trap sees a bad value in any field.
        let checked = if scan.on_bad == OnBad::Collect {
            FieldSet::ALL
        } else {
            FieldSet::default()
        };
        let checked = scan
            .tallied
            .iter()
            .copied()
            .map(FieldSet::of)
            .fold(checked, FieldSet::with);
        let manner = Trace::new(
            (scan.on_bad, &scan.tallied, &self.engine.settings().timezone),
            [],
        )?;
        let rows = Lineage {
            rows: Trace {
                fields: checked,
                ..manner
            },
            conditions: BTreeSet::new(),
            columns: fields.chain(positions).collect::<Option<_>>()?,
            desks: vec![scan.desk.clone()],
        };
        let tested = scan
            .filter_fields
            .iter()
            .zip(scan.filter_schema.fields())
            .map(Trace::of_field);
        let tested: Vec<Trace> = tested.collect::<Option<_>>()?;
        filter
            .iter()
            .try_fold(rows, |rows, filter| self.filtered(rows, filter, &tested))
    }

    fn filtered(&self, mut rows: Lineage, condition: &Expr, columns: &[Trace]) -> Option<Lineage> {
        for condition in self.traces(split_conjunction(condition), columns)? {
            rows.conditions.insert(condition.hash);
            rows.rows.inherit(&condition);
        }
        Some(rows)
    }

    fn of_each(&self, each: &Each, exprs: &[Expr], mut rows: Lineage) -> Option<Lineage> {
        let (code, built_in) = match &each.operation {
            Operation::User(key) => (Some(self.code(key)?), None),
            built_in => (None, Some(built_in)),
        };
        // The message of a trapped row quotes the step.
        let wording = (each.on_bad == OnBad::Collect).then_some((&each.step, &each.evidence));
        // An operation may skip, and so never find fault with, the results that nothing reads.
        let wanted: Vec<bool> = (rows.columns.len()..rows.columns.len() + each.appended.len())
            .map(|column| each.kept.as_ref().is_none_or(|kept| kept.contains(&column)))
            .collect();
        let arguments = self.traces(exprs, &rows.columns)?;
        rows.then(
            (
                code,
                built_in,
                &each.arguments,
                each.on_bad,
                wording,
                wanted,
            ),
            &arguments,
        )?;
        rows.columns
            .extend(rows.made(each.appended.iter().map(|field| field.data_type()))?);
        rows.desks.push(each.desk.clone());
        Some(rows.projected(each.kept.as_deref()))
    }

    fn of_aggregate(&self, aggregate: &AggregateExec, mut rows: Lineage) -> Option<Lineage> {
        let groups = aggregate.group_expr();
        let mut inputs = self.traces(groups.expr().iter().map(|(key, _)| key), &rows.columns)?;
        for (call, filter) in aggregate.aggr_expr().iter().zip(aggregate.filter_expr()) {
            let (code, arguments, name) = match FunctionKey::of_aggregate(call.fun()) {
                Some(FunctionKey::User {
                    key,
                    arguments,
                    name,
                }) => (Some(self.code(&key)?), arguments, name),
                _ => (None, None, call.fun().name().into()),
            };
            let order = (directions(call.order_bys()), call.is_reversed());
            let manner = (
                call.is_distinct(),
                call.ignore_nulls(),
                order,
                filter.is_some(),
            );
            let values = call.expressions();
            let exprs = values
                .iter()
                .chain(call.order_bys().iter().map(|key| &key.expr))
                .chain(filter);
            inputs.push(Trace::new(
                (name, code, arguments, manner),
                &self.traces(exprs, &rows.columns)?,
            )?);
        }
        rows.then(
            ("aggregate", groups.groups(), groups.has_grouping_set()),
            &inputs,
        )?;
        rows.columns = rows.made(
            aggregate
                .schema()
                .fields()
                .iter()
                .map(|field| field.data_type()),
        )?;
        Some(rows)
    }

    fn of_join(&self, join: &HashJoinExec, mut rows: Lineage) -> Option<Lineage> {
        let Some(Operator::Unspool(side)) = OperatorExec::operator_of(join.left()) else {
            return None;
        };
        rows.then(self.reuse.sides.get(&side.folder)?, [])?;
        let left = rows.made(
            join.left()
                .schema()
                .fields()
                .iter()
                .map(|field| field.data_type()),
        )?;
        let mut inputs = self.traces(join.on().iter().map(|(key, _)| key), &left)?;
        inputs.extend(self.traces(join.on().iter().map(|(_, key)| key), &rows.columns)?);
        if let Some(filter) = join.filter() {
            let tested = filter
                .column_indices()
                .iter()
                .map(|column| match column.side {
                    JoinSide::Left => left[column.index],
                    _ => rows.columns[column.index],
                });
            inputs.push(self.trace(filter.expression(), &tested.collect::<Vec<_>>())?);
        }
        rows.then(
            format!(
                "{} {:?} {}",
                join.join_type(),
                join.null_equality(),
                join.on().len()
            ),
            &inputs,
        )?;
        match join.join_type() {
            JoinType::Inner | JoinType::Right => rows.columns = [left, rows.columns].concat(),
            JoinType::RightMark => rows.columns.extend(rows.made([&DataType::Boolean])?),
            _ => {}
        }
        Some(rows.projected(join.projection.as_deref()))
    }

    fn traces<'a>(
        &self,
        exprs: impl IntoIterator<Item = &'a Expr>,
        columns: &[Trace],
    ) -> Option<Vec<Trace>> {
        exprs
            .into_iter()
            .map(|expr| self.trace(expr, columns))
            .collect()
    }

    /// An expression is known by what a cluster would be sent, with its columns' lineages in place of their names.
    fn trace(&self, expr: &Expr, columns: &[Trace]) -> Option<Trace> {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return columns.get(column.index()).copied();
        }
        if expr.is_volatile_node() {
            return None;
        }
        let inputs = self.traces(expr.children(), columns)?;
        let function = expr
            .downcast_ref::<ScalarFunctionExpr>()
            .and_then(|call| FunctionKey::of_scalar(call.fun()));
        let code = match function {
            Some(FunctionKey::User { key, .. }) => Some(self.code(&key)?),
            _ => None,
        };
        let nameless = Arc::clone(expr).transform_up(|node| match node.is::<Column>() {
            true => Ok(Transformed::yes(Arc::new(Column::new("", 0)) as Expr)),
            false => Ok(Transformed::no(node)),
        });
        let sent = serialize_physical_expr(
            &nameless.ok()?.data,
            &Codec::new(Arc::clone(&self.services)),
        )
        .ok()?;
        Trace::new(
            (ContentHash::of_bytes(&sent.encode_to_vec()), code),
            &inputs,
        )
    }

    fn code(&self, key: &str) -> Option<ContentHash> {
        if let Some(op) = self.reuse.operations.get(key) {
            return code_of(op);
        }
        let (name, options): (String, _) = serde_json::from_str(key).ok()?;
        code_of(&self.services.operations.get(&name, options).ok()?)
    }
}

fn directions(order: &[PhysicalSortExpr]) -> Vec<(bool, bool)> {
    order
        .iter()
        .map(|key| (key.options.descending, key.options.nulls_first))
        .collect()
}
