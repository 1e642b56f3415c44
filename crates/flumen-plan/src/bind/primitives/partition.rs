//! Fixes which partition each row is in, in a way that DataFusion will not rearrange.

use arrow::datatypes::Fields;
use datafusion::logical_expr::Expr;
use flumen_exec::PartitionExec;

use crate::bind::binder::Binder;
use crate::bind::order::OrderGuarantee;
use crate::bind::relation::Relation;
use crate::logical::{FilterPushdown, OperatorNode};
use crate::restart::AttemptResult;

/// Repartitions by the hash of `keys` into `count` partitions.
pub(crate) fn repartition(
    binder: &Binder,
    rows: Relation,
    keys: Vec<Expr>,
    count: usize,
) -> AttemptResult<Relation> {
    partition(binder, rows, keys, PartitionExec { count: Some(count) })
}

/// Tells the planner that the rows are already partitioned by the hash of `keys`.
pub(crate) fn declare_partitioned(
    binder: &Binder,
    rows: Relation,
    keys: Vec<Expr>,
) -> AttemptResult<Relation> {
    partition(binder, rows, keys, PartitionExec { count: None })
}

fn partition(
    binder: &Binder,
    mut rows: Relation,
    keys: Vec<Expr>,
    operator: PartitionExec,
) -> AttemptResult<Relation> {
    rows.plan = OperatorNode::extending(
        binder.current.id,
        operator,
        rows.plan,
        keys,
        Fields::empty(),
        FilterPushdown::Allowed,
    )?;
    rows.order.guarantee = OrderGuarantee::Unordered;
    Ok(rows)
}
