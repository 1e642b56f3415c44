//! Where plans start. The optimiser pushes columns and filters into a leaf as into any table.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableSource,
};
use flumen_exec::hidden::is_hidden;
use flumen_exec::{Properties, SharedId, SpoolExec};
use flumen_tables::{BadRowPolicy, Scratch, SourceId, TaskId};
use flumen_taps::Address;

use crate::graph::StepId;

/// The table of every `TableScan` in a bound plan.
pub struct LeafTable {
    schema: SchemaRef,
    /// Where the rows come from.
    pub rows: LeafRows,
}

/// Where the rows of a [`LeafTable`] come from.
pub enum LeafRows {
    /// A scan, whose columns are the source's fields and then every
    /// [`Position`](flumen_exec::hidden::Position). It must apply the filters that are pushed down.
    Source {
        /// The source to scan.
        source: SourceId,
        /// The `read` or `command` step that scans it.
        step: StepId,
        /// What the scan does with a bad row.
        policy: BadRowPolicy,
    },
    /// One of the context's [shared subplans](crate::PlanContext::shared).
    Shared(SharedId),
    /// Rows that have been computed already.
    Spooled(Arc<Spooled>),
}

/// Rows that one job has written, or will write, for another.
pub struct Spooled {
    /// The folder, which has a file for each partition.
    pub folder: Address,
    /// The rows' columns, partitioning and number.
    pub properties: Properties,
    /// Keeps the files alive, if they must outlive their attempt.
    pub scratch: Option<Scratch>,
}

impl Spooled {
    /// The file of each partition.
    pub fn files(&self) -> impl Iterator<Item = Address> {
        (0..self.properties.partitions)
            .map(|partition| SpoolExec::file(&self.folder, TaskId::new(partition)))
    }

    /// The index of every column.
    pub fn all_columns(&self) -> Vec<usize> {
        (0..self.properties.schema.fields().len()).collect()
    }
}

impl LeafTable {
    /// A plan that reads all the columns of a leaf.
    pub(crate) fn plan(schema: SchemaRef, rows: LeafRows) -> Result<LogicalPlan> {
        LogicalPlanBuilder::scan("leaf", Arc::new(Self { schema, rows }), None)?.build()
    }

    /// The leaf that a node scans, with the positions of the columns that it reads.
    pub fn of(node: &LogicalPlan) -> Option<(&Self, Vec<usize>)> {
        let LogicalPlan::TableScan(scan) = node else {
            return None;
        };
        let leaf = scan.source.downcast_ref::<Self>()?;
        let columns = match &scan.projection {
            Some(columns) => columns.clone(),
            None => (0..leaf.schema.fields().len()).collect(),
        };
        Some((leaf, columns))
    }

    /// A scan filters before it adds the positions, so it can take only filters on fields.
    fn applies_filter(&self, filter: &Expr) -> bool {
        let is_on_fields = filter
            .column_refs()
            .iter()
            .all(|column| !is_hidden(&column.name));
        matches!(self.rows, LeafRows::Source { .. }) && is_on_fields
    }
}

impl TableSource for LeafTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            if self.applies_filter(filter) {
                TableProviderFilterPushDown::Exact
            } else {
                TableProviderFilterPushDown::Unsupported
            }
        };
        Ok(filters.iter().map(support).collect())
    }
}
