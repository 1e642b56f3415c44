//! What a scan reads, once the optimiser has pushed columns and filters into its leaf.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use flumen_base::Result;
use flumen_exec::hidden::Position;
use flumen_exec::{IntoFlumenResult, ScanExec};
use flumen_tables::{BadRowPolicy, ReportDir, SourceId, TableSource};

use crate::context::PlanContext;
use crate::graph::StepId;
use crate::logical::{LeafRows, LeafTable};

/// A small glob or folder is taken to grow by this factor, up to so many rows. A join then streams
/// it past the other side, and can keep its work by segment from the start.
const GROWTH_FACTOR: usize = 100;
const MAX_GROWTH_ROWS: usize = 100_000;

/// A leaf that reads a source. Fields are indices into the source's schema.
pub(crate) struct SourceScan<'a> {
    pub(crate) node: &'a TableScan,
    pub(crate) source: SourceId,
    pub(crate) step: StepId,
    pub(crate) policy: BadRowPolicy,
    /// The fields that it yields, which its `positions` follow.
    pub(crate) fields: Vec<usize>,
    pub(crate) positions: Vec<Position>,
    /// The fields that its filters read, and their schema.
    pub(crate) filter_fields: Vec<usize>,
    pub(crate) filter_schema: SchemaRef,
    /// The text fields that the flow orders by, in which it counts numbers and dates.
    pub(crate) counted: Vec<usize>,
    /// The fields in which it checks every value, whether or not it yields them.
    pub(crate) checked: BTreeSet<usize>,
}

impl<'a> SourceScan<'a> {
    /// The scan that a node is, if it is one.
    pub(crate) fn of(plan: &'a LogicalPlan, context: &PlanContext<'_>) -> Result<Option<Self>> {
        let (LogicalPlan::TableScan(node), Some((leaf, columns))) = (plan, LeafTable::of(plan))
        else {
            return Ok(None);
        };
        let LeafRows::Source {
            source,
            step,
            policy,
        } = leaf.rows
        else {
            return Ok(None);
        };
        let schema = &context.catalog[source].schema().arrow;
        let width = schema.fields().len();
        let (fields, positions): (Vec<usize>, Vec<usize>) =
            columns.into_iter().partition(|&column| column < width);
        let filtered = node.filters.iter().flat_map(Expr::column_refs);
        let filter_fields: BTreeSet<usize> = filtered
            .flat_map(|column| schema.index_of(&column.name))
            .collect();
        let filter_fields = Vec::from_iter(filter_fields);
        let counted = context.ordered_fields_of(source);
        let checked = if policy == BadRowPolicy::Collect {
            // A trap sees a bad value even in a field that nothing reads.
            (0..width).collect()
        } else {
            counted.iter().copied().collect()
        };
        Ok(Some(Self {
            node,
            source,
            step,
            policy,
            fields,
            positions: positions
                .into_iter()
                .map(|column| Position::ALL[column - width])
                .collect(),
            filter_schema: Arc::new(schema.project(&filter_fields)?),
            filter_fields,
            counted,
            checked,
        }))
    }

    /// The schema that the filters are over, under the leaf's name.
    pub(crate) fn qualified_filter_schema(&self) -> Result<DFSchema> {
        DFSchema::try_from_qualified_schema(self.node.table_name.clone(), &self.filter_schema)
            .into_flumen()
    }

    /// The operator. Fails if it would read a field that the source refuses to give.
    pub(crate) fn operator(&self, table: &dyn TableSource, reports: ReportDir) -> Result<ScanExec> {
        for &field in self.fields.iter().chain(&self.filter_fields) {
            if let Some(refusal) = &table.schema().facts[field].refusal {
                return Err(refusal.clone());
            }
        }
        let is_yielded = |field: &usize| self.fields.binary_search(field).is_ok();
        Ok(ScanExec {
            schema: Arc::clone(self.node.projected_schema.inner()),
            fields: self.fields.clone(),
            positions: self.positions.clone(),
            checked: self
                .checked
                .iter()
                .copied()
                .filter(|field| !is_yielded(field))
                .collect(),
            counted: self.counted.clone(),
            filter_fields: self.filter_fields.clone(),
            filter_schema: Arc::clone(&self.filter_schema),
            ..scan_of_nothing(table, reports, self.policy)
        })
    }
}

/// A scan that yields no columns, and checks every value of every field for the evidence on types.
pub(crate) fn survey_operator(table: &dyn TableSource, reports: ReportDir) -> ScanExec {
    let all: Vec<usize> = (0..table.schema().arrow.fields().len()).collect();
    ScanExec {
        checked: all.clone(),
        counted: all,
        ..scan_of_nothing(table, reports, BadRowPolicy::Skip)
    }
}

/// A scan that yields no columns and checks nothing.
pub(crate) fn scan_of_nothing(
    table: &dyn TableSource,
    reports: ReportDir,
    policy: BadRowPolicy,
) -> ScanExec {
    ScanExec {
        reports,
        name: table.name().into(),
        schema: Arc::new(Schema::empty()),
        fields: Vec::new(),
        positions: Vec::new(),
        checked: Vec::new(),
        counted: Vec::new(),
        filter_fields: Vec::new(),
        filter_schema: Arc::new(Schema::empty()),
        only_keys: None,
        bound: None,
        bad_row_policy: policy,
        estimated_rows: expected_rows(table),
    }
}

/// Whether a source has several segments, or may come to.
pub(crate) fn changes_in_part(table: &dyn TableSource) -> bool {
    table.is_open_ended() || table.segment_count() > 1
}

/// Whether a plan itself, and not a shared subplan of it, scans such a source.
pub(crate) fn reads_source_that_changes_in_part(
    plan: &LogicalPlan,
    context: &PlanContext<'_>,
) -> datafusion::common::Result<bool> {
    plan.exists(|node| {
        Ok(match LeafTable::of(node).map(|(leaf, _)| &leaf.rows) {
            Some(LeafRows::Source { source, .. }) => changes_in_part(&context.catalog[*source]),
            _ => false,
        })
    })
}

/// The rows that a source is planned for.
pub(crate) fn expected_rows(table: &dyn TableSource) -> usize {
    let rows = table.estimated_rows() as usize;
    if table.is_open_ended() {
        rows + rows.saturating_mul(GROWTH_FACTOR).min(MAX_GROWTH_ROWS)
    } else {
        rows
    }
}
