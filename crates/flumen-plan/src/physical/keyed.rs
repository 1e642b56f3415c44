//! The operators that save and read the chunks of a keyed subplan.

use std::sync::Arc;

use arrow::datatypes::Fields;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use flumen_base::{Error, Result};
use flumen_exec::{
    ChunkScanExec, ChunkTask, ChunkWriteExec, ExecutionPlanRef, FoldedColumn, IntoFlumenResult,
    OperatorExec, Properties, assign, properties_of, to_datafusion,
};
use flumen_incremental::KeyedSubplan;
use flumen_tables::ReportDir;

use crate::describe::{folded_columns, result_keys};

const INPUT_CHUNK_ROWS: usize = 1 << 16;
/// One changed key costs its whole chunk of the result, which is read again.
const MIN_RESULT_CHUNK_ROWS: usize = 1 << 16;
/// To write a chunk's part of a folder costs much more. So there chunks are small, until there
/// would be too many.
const MIN_PART_CHUNK_ROWS: usize = 1 << 14;
const MAX_RESULT_CHUNK_ROWS: usize = 1 << 20;
const PREFERRED_RESULT_CHUNKS: usize = 1024;
/// The partitions of a sink already keep changes apart, and should each have few parts.
const MIN_PARTITIONED_CHUNK_ROWS: usize = 1 << 18;

pub(super) fn physical_exprs(
    exprs: Vec<Expr>,
    schema: &DFSchema,
    session: &SessionState,
) -> Result<Vec<PhysicalExprRef>> {
    let physical = |expr| session.create_physical_expr(expr, schema).into_flumen();
    exprs.into_iter().map(physical).collect()
}

/// Saves all the columns of an operator's input.
pub(super) fn write_input(
    rows: ExecutionPlanRef,
    keys: Vec<PhysicalExprRef>,
    reports: ReportDir,
) -> ExecutionPlanRef {
    let write = ChunkWriteExec {
        name: chunks_name(&reports),
        reports,
        columns: (0..rows.schema().fields().len()).collect(),
        partition_by: Vec::new(),
        chunk_rows: INPUT_CHUNK_ROWS,
        folder: None,
        only_keys: None,
    };
    OperatorExec::build(Arc::new(write), vec![rows], keys, Vec::new())
}

/// Reads what [`write_input`] has saved of `rows`. The driver assigns the chunks.
pub(super) fn read_input(
    rows: &ExecutionPlanRef,
    reports: &ReportDir,
    partitions: usize,
    fold: Option<Vec<FoldedColumn>>,
) -> Result<ExecutionPlanRef> {
    let scan = ChunkScanExec {
        name: chunks_name(reports),
        properties: Properties {
            partitions,
            hash_keys: None,
            ..properties_of(rows)
        },
        redone_keys: None,
        folded_keys: None,
        fold,
    };
    let unassigned = assign(&vec![Vec::<ChunkTask>::new(); partitions])?;
    Ok(OperatorExec::over(scan, unassigned))
}

/// How an operator's result stands for its `input`, if the subplan folds.
pub(super) fn fold(
    subplan: &KeyedSubplan,
    operator: &LogicalPlan,
    input: &ExecutionPlanRef,
) -> Option<Vec<FoldedColumn>> {
    let columns = folded_columns(operator).filter(|_| subplan.folds)?;
    let types = |fields: &Fields| Vec::from_iter(fields.iter().map(|it| it.data_type().clone()));
    let result = types(operator.schema().fields());
    // A function may keep its state in another type than its value.
    let folded = columns.iter().map(|column| column.data_type(&result));
    folded.eq(types(input.schema().fields())).then_some(columns)
}

/// Saves `rows`, which are those of the subplan's root. The driver says where.
pub(super) fn write_result(
    rows: ExecutionPlanRef,
    subplan: &KeyedSubplan,
    operator: &LogicalPlan,
    reports: ReportDir,
    session: &SessionState,
) -> Result<ExecutionPlanRef> {
    let keys = result_keys(operator).into_flumen()?;
    let keys = physical_exprs(keys, operator.schema(), session)?;
    let keys = keys.into_iter().map(|key| at_root(key, subplan, &rows));
    let keys = keys.collect::<Result<_>>()?;

    let least = if !subplan.partition_by.is_empty() {
        MIN_PARTITIONED_CHUNK_ROWS
    } else if subplan.makes_parts {
        MIN_PART_CHUNK_ROWS
    } else {
        MIN_RESULT_CHUNK_ROWS
    };
    let expected_rows = properties_of(&rows).estimate.rows() as usize;
    let write = ChunkWriteExec {
        name: chunks_name(&reports),
        reports,
        columns: subplan.saved.clone(),
        partition_by: subplan.partition_by.clone(),
        chunk_rows: (expected_rows / PREFERRED_RESULT_CHUNKS).clamp(least, MAX_RESULT_CHUNK_ROWS),
        folder: None,
        only_keys: None,
    };
    Ok(OperatorExec::build(
        Arc::new(write),
        vec![rows],
        keys,
        Vec::new(),
    ))
}

pub(super) fn chunks_name(reports: &ReportDir) -> String {
    format!("chunks-{}", reports.operator)
}

/// An expression over the columns of the subplan's operator, as one over those of its `root`.
fn at_root(
    key: PhysicalExprRef,
    subplan: &KeyedSubplan,
    root: &ExecutionPlanRef,
) -> Result<PhysicalExprRef> {
    let schema = root.schema();
    let moved = key.transform_up(|node| {
        let Some(column) = node.downcast_ref::<Column>() else {
            return Ok(Transformed::no(node));
        };
        let index = subplan.positions[column.index()]
            .ok_or_else(|| to_datafusion(Error::internal("a result has lost its keys")))?;
        let column = Column::new(schema.field(index).name(), index);
        Ok(Transformed::yes(Arc::new(column) as PhysicalExprRef))
    });
    Ok(moved.into_flumen()?.data)
}
