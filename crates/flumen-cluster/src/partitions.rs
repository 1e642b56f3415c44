//! Small helpers for the partitions of physical plans.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

pub(crate) fn partition_count(plan: &Arc<dyn ExecutionPlan>) -> usize {
    plan.output_partitioning().partition_count()
}

/// A plan with `count` partitions and no rows. In a union, it shifts the numbers of the partitions
/// that follow it, or pads those that come before.
pub(crate) fn empty_partitions(schema: SchemaRef, count: usize) -> Result<Arc<dyn ExecutionPlan>> {
    let source = MemorySourceConfig::try_new(&vec![Vec::new(); count], schema, None)?;
    Ok(DataSourceExec::from_data_source(source))
}

/// The in-memory table that `plan` scans, if it is such a scan.
pub(crate) fn as_memory_source(plan: &Arc<dyn ExecutionPlan>) -> Option<&MemorySourceConfig> {
    let scan = plan.downcast_ref::<DataSourceExec>()?;
    scan.data_source().downcast_ref()
}
