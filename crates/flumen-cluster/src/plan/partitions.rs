//! Small helpers for the partitions of physical plans.

use std::sync::Arc;

use ballista_core::serde::protobuf::PartitionStats;
use ballista_core::serde::scheduler::PartitionLocation;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};

pub(crate) fn partition_count(plan: &Arc<dyn ExecutionPlan>) -> usize {
    plan.output_partitioning().partition_count()
}

/// The number of rows that one task has written for one partition of a shuffle.
pub(crate) fn block_rows(block: &PartitionLocation) -> usize {
    let stats: PartitionStats = block.partition_stats.into();
    stats.num_rows.max(0) as usize
}

/// The properties of a plan that says nothing of which rows are in which of its partitions.
pub(super) fn unknown_partitioning(
    equivalences: EquivalenceProperties,
    partitions: usize,
) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        equivalences,
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

/// A plan with `count` partitions and no rows.
pub(super) fn empty_partitions(schema: SchemaRef, count: usize) -> Result<Arc<dyn ExecutionPlan>> {
    let source = MemorySourceConfig::try_new(&vec![Vec::new(); count], schema, None)?;
    Ok(DataSourceExec::from_data_source(source))
}

/// The in-memory table that `plan` scans, if it is such a scan.
pub(super) fn as_memory_source(plan: &Arc<dyn ExecutionPlan>) -> Option<&MemorySourceConfig> {
    let scan = plan.downcast_ref::<DataSourceExec>()?;
    scan.data_source().downcast_ref()
}
