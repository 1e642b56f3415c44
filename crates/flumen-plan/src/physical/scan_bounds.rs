//! Tells a scan of the sort with a limit that is right above it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use flumen_exec::{ExecutionPlanRef, OperatorExec, ScanBound, ScanExec, SortDirection};

/// A scan holds the keys of this many rows at most. With more, too few rows are left out.
const MAX_COUNT: usize = 1 << 16;

/// Gives the scan beneath a sort its [`ScanBound`], if there is only a choice of columns between.
pub(super) fn bound_scan(node: &ExecutionPlanRef) -> Result<Option<ExecutionPlanRef>> {
    let Some(sort) = node.downcast_ref::<SortExec>() else {
        return Ok(None);
    };
    let Some(count @ 1..=MAX_COUNT) = sort.fetch() else {
        return Ok(None);
    };
    let key = sort.expr().first();
    let direction = SortDirection {
        descending: key.options.descending,
        nulls_first: key.options.nulls_first,
    };
    let bound = |field| ScanBound {
        field,
        direction,
        count,
    };
    with_bounded_input(node, &key.expr, &bound)
}

/// A copy of `node` with a bound on the scan below it. `key` is over the node's input.
fn with_bounded_input(
    node: &ExecutionPlanRef,
    key: &PhysicalExprRef,
    bound: &dyn Fn(usize) -> ScanBound,
) -> Result<Option<ExecutionPlanRef>> {
    let input = node.children()[0];
    let Some(column) = key.downcast_ref::<Column>().map(Column::index) else {
        return Ok(None);
    };
    let mut bounded = None;
    if let Some(projection) = input.downcast_ref::<ProjectionExec>() {
        // A computed column could fail in a row that one run leaves out and another does not.
        let exprs = projection.expr();
        if exprs.iter().all(|it| it.expr.is::<Column>()) {
            bounded = with_bounded_input(input, &exprs[column].expr, bound)?;
        }
    } else if let Some(exec) = input.downcast_ref::<OperatorExec>()
        && let Some(scan) = exec.operator().downcast_ref::<ScanExec>()
        && let Some(&field) = scan.fields.get(column)
        && ScanBound::supports(scan.schema.field(column).data_type())
    {
        let scan = Arc::new(ScanExec {
            bound: Some(bound(field)),
            ..scan.clone()
        });
        let inputs = exec.inputs().to_vec();
        bounded = Some(OperatorExec::build(
            scan,
            inputs,
            exec.exprs().to_vec(),
            Vec::new(),
        ));
    }
    bounded
        .map(|input| replace_children_if_necessary(Arc::clone(node), vec![input]))
        .transpose()
}
