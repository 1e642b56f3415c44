//! Computes the calls of one window node over sorted rows that hold whole partitions.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::partition;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{EmitTo, WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr,
};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{InputOrderMode, WindowExpr};
use flumen_kernels::{FrameBound, concat_arrays, frames, take_rows};

use super::aggregates::FrameFunction;
use crate::plan::ExecutionPlanRef;
use crate::workarounds::{has_filter, ignores_nulls, is_reversed};

/// The calls of a window node.
#[derive(Clone, Debug)]
pub(super) struct WindowCalls {
    /// The schema of the node's input.
    pub(super) input: SchemaRef,
    /// The keys of `PARTITION BY`, which all the calls share.
    pub(super) keys: Vec<PhysicalExprRef>,
    /// The columns that the calls read.
    pub(super) reads: BTreeSet<usize>,
    calls: Vec<(Arc<dyn WindowExpr>, WindowMethod)>,
}

/// How a call is computed.
#[derive(Clone, Debug)]
enum WindowMethod {
    RowNumber,
    Rank {
        is_dense: bool,
    },
    Framed(FrameFunction, FrameBound, FrameBound),
    /// An aggregate of the whole partition, computed as for a group.
    Grouped(Arc<AggregateFunctionExpr>),
    /// By DataFusion, for one partition at a time.
    EachPartition,
}

impl WindowCalls {
    /// Returns `None` unless `plan` is a window whose input is sorted by its partitions.
    pub(super) fn recognise(plan: &ExecutionPlanRef) -> Option<Self> {
        let calls = match plan.downcast_ref::<BoundedWindowAggExec>() {
            Some(window) if window.input_order_mode != InputOrderMode::Sorted => return None,
            Some(window) => window.window_expr(),
            None => plan.downcast_ref::<WindowAggExec>()?.window_expr(),
        };
        let input = plan.children()[0].schema();
        let mut reads = BTreeSet::new();
        for call in calls {
            let exprs = call.all_expressions();
            let exprs = [exprs.args, exprs.partition_by_exprs, exprs.order_by_exprs].concat();
            let columns = exprs.iter().flat_map(collect_columns);
            reads.extend(columns.map(|column| column.index()));
            // DataFusion does not show which columns a filter reads.
            if has_filter(call.as_ref()) {
                reads.extend(0..input.fields().len());
            }
        }
        let with_method = |call: &Arc<dyn WindowExpr>| {
            let method = WindowMethod::of(call.as_ref(), &input);
            (
                Arc::clone(call),
                method.unwrap_or(WindowMethod::EachPartition),
            )
        };
        Some(Self {
            keys: calls[0].partition_by().to_vec(),
            calls: calls.iter().map(with_method).collect(),
            input,
            reads,
        })
    }

    /// The number of calls.
    pub(super) fn count(&self) -> usize {
        self.calls.len()
    }

    /// A column for each call. `rows` must not be empty, and needs only the columns that are read.
    pub(super) fn evaluate(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let partitions = runs_of_equal(&self.keys, rows)?;
        let evaluate = |(call, method): &(Arc<dyn WindowExpr>, WindowMethod)| {
            method.evaluate(call.as_ref(), rows, &partitions)
        };
        self.calls.iter().map(evaluate).collect()
    }
}

impl WindowMethod {
    /// Returns `None` for a call that has no method but DataFusion's.
    fn of(call: &dyn WindowExpr, input: &Schema) -> Option<Self> {
        let any = call.as_any();
        if let Some(standard) = any.downcast_ref::<StandardWindowExpr>() {
            let function = standard.get_standard_func_expr().as_any().downcast_ref()?;
            return Self::of_function(function, call);
        }
        let aggregate = match any.downcast_ref::<PlainAggregateWindowExpr>() {
            Some(call) => call.get_aggregate_expr(),
            None => any
                .downcast_ref::<SlidingAggregateWindowExpr>()?
                .get_aggregate_expr(),
        };
        let [value] = &call.expressions()[..] else {
            return None;
        };
        if aggregate.is_distinct() || has_filter(call) {
            return None;
        }
        let (start, end) = frame_bounds(call.get_window_frame())?;
        let is_whole_partition = start == FrameBound::Unbounded && end == FrameBound::Unbounded;
        match FrameFunction::of(aggregate, &value.data_type(input).ok()?) {
            // For groups, DataFusion's `min` and `max` go wrong on NaN and on the infinities.
            Some(extreme @ FrameFunction::Extreme(_)) => Some(Self::Framed(extreme, start, end)),
            _ if is_whole_partition && aggregate.groups_accumulator_supported() => {
                Some(Self::Grouped(Arc::new(aggregate.clone())))
            }
            function => Some(Self::Framed(function?, start, end)),
        }
    }

    fn of_function(function: &WindowUDFExpr, call: &dyn WindowExpr) -> Option<Self> {
        let framed = |of_frame| {
            let (start, end) = frame_bounds(call.get_window_frame())?;
            Some(Self::Framed(of_frame, start, end))
        };
        let result = call.field().ok()?.data_type().clone();
        let null = ScalarValue::try_from(&result).ok()?;
        let constant = |index: usize| {
            let argument = function.args().get(index)?;
            Some(argument.downcast_ref::<Literal>().map(Literal::value))
        };
        match (function.fun().name(), ignores_nulls(function)) {
            ("row_number", _) => Some(Self::RowNumber),
            ("rank", _) => Some(Self::Rank { is_dense: false }),
            ("dense_rank", _) => Some(Self::Rank { is_dense: true }),
            ("first_value", false) => framed(FrameFunction::First { default: null }),
            ("first_value", true) => framed(FrameFunction::FirstNonNull),
            ("last_value", false) => framed(FrameFunction::Last),
            ("last_value", true) => framed(FrameFunction::LastNonNull),
            (name @ ("lag" | "lead"), false) => {
                let rows = match constant(1) {
                    None => 1,
                    Some(Some(&ScalarValue::Int64(Some(rows)))) => rows,
                    Some(_) => return None,
                };
                let looks_back = (name == "lag") != is_reversed(function);
                let row = FrameBound::Rows(if looks_back {
                    rows.checked_neg()?
                } else {
                    rows
                });
                let default = match constant(2) {
                    None => null,
                    Some(default) => default?.cast_to(&result).ok()?,
                };
                Some(Self::Framed(FrameFunction::First { default }, row, row))
            }
            _ => None,
        }
    }

    fn evaluate(
        &self,
        call: &dyn WindowExpr,
        rows: &RecordBatch,
        partitions: &[Range<usize>],
    ) -> Result<ArrayRef> {
        let peers = || {
            let mut keys = call.partition_by().to_vec();
            keys.extend(call.order_by().iter().map(|key| Arc::clone(&key.expr)));
            runs_of_equal(&keys, rows)
        };
        match self {
            Self::RowNumber => {
                let mut numbers = Vec::with_capacity(rows.num_rows());
                for partition in partitions {
                    numbers.extend(1..partition.len() as u64 + 1);
                }
                Ok(Arc::new(UInt64Array::from(numbers)))
            }
            &Self::Rank { is_dense } => Ok(ranks(partitions, &peers()?, is_dense)),
            &Self::Framed(ref function, start, end) => {
                let needs_peers = [start, end].contains(&FrameBound::Peers);
                let peers = if needs_peers { peers()? } else { Vec::new() };
                let values = call.evaluate_args(rows)?;
                function.evaluate(&values[0], &frames(partitions, &peers, start, end))
            }
            Self::Grouped(aggregate) => {
                let mut groups = Vec::with_capacity(rows.num_rows());
                for (group, partition) in partitions.iter().enumerate() {
                    groups.resize(partition.end, group);
                }
                let mut accumulator = aggregate.create_groups_accumulator()?;
                let values = call.evaluate_args(rows)?;
                accumulator.update_batch(&values, &groups, None, partitions.len())?;
                let groups = UInt32Array::from_iter_values(groups.iter().map(|&id| id as u32));
                Ok(take_rows(&accumulator.evaluate(EmitTo::All)?, &groups)?)
            }
            Self::EachPartition => {
                let results = partitions
                    .iter()
                    .map(|range| call.evaluate(&rows.slice(range.start, range.len())))
                    .collect::<Result<Vec<_>>>()?;
                Ok(concat_arrays(&results)?)
            }
        }
    }
}

/// The stretches of rows in which all the keys stay the same.
fn runs_of_equal(keys: &[PhysicalExprRef], rows: &RecordBatch) -> Result<Vec<Range<usize>>> {
    if keys.is_empty() {
        return Ok(Vec::from_iter(Some(0..rows.num_rows())));
    }
    Ok(partition(&evaluate_expressions_to_arrays(keys, rows)?)?.ranges())
}

fn ranks(partitions: &[Range<usize>], peers: &[Range<usize>], is_dense: bool) -> ArrayRef {
    let mut ranks = Vec::new();
    let mut peers = peers.iter().peekable();
    for partition in partitions {
        let mut dense_rank = 0;
        while let Some(tied) = peers.next_if(|tied| tied.start < partition.end) {
            dense_rank += 1;
            let rank = tied.start - partition.start + 1;
            ranks.resize(tied.end, if is_dense { dense_rank } else { rank as u64 });
        }
    }
    Arc::new(UInt64Array::from(ranks))
}

/// Returns `None` for a frame that reaches a distance in values or in groups of peers.
fn frame_bounds(frame: &WindowFrame) -> Option<(FrameBound, FrameBound)> {
    let counts_rows = frame.units == WindowFrameUnits::Rows;
    let bound = |bound: &WindowFrameBound| match *bound {
        _ if bound.is_unbounded() => Some(FrameBound::Unbounded),
        WindowFrameBound::CurrentRow if counts_rows => Some(FrameBound::Rows(0)),
        WindowFrameBound::CurrentRow => Some(FrameBound::Peers),
        WindowFrameBound::Preceding(ScalarValue::UInt64(Some(rows))) if counts_rows => {
            Some(FrameBound::Rows(-i64::try_from(rows).ok()?))
        }
        WindowFrameBound::Following(ScalarValue::UInt64(Some(rows))) if counts_rows => {
            Some(FrameBound::Rows(i64::try_from(rows).ok()?))
        }
        _ => None,
    };
    Some((bound(&frame.start_bound)?, bound(&frame.end_bound)?))
}
