//! Where plans start. The optimiser pushes columns and filters into a leaf as into any table.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableScan, TableSource,
};
use datafusion::physical_plan::PhysicalExpr;
use flumen_graph::Result;
use flumen_taps::Address;

use super::{Node, Planner, Shared};
use crate::bind::is_hidden;
use crate::error::Ours;
use crate::exec::{
    Feed, OnBad, OperatorExec, Plan, Position, Scan, Shape, Split, Spool, Unspool, assign,
};
use crate::run::{Attempt, Scratch};

/// A small glob or folder is taken to grow. A join then streams it past the other side, and can keep its work by file.
const GROWTH_FACTOR: usize = 100;
const MAX_GROWTH: usize = 100_000;

pub(crate) struct Leaf {
    schema: SchemaRef,
    pub(crate) rows: Rows,
}

pub(crate) enum Rows {
    /// The source's fields, then every [`Position`].
    Files {
        source: usize,
        step: usize,
        on_bad: OnBad,
    },
    Shared(usize),
    Spooled(Arc<Spooled>),
}

/// Rows that one job has written, or will, for another.
pub(crate) struct Spooled {
    pub(crate) folder: Address,
    pub(crate) shape: Shape,
    /// Keeps the files of a persisted pipe, which outlive their attempt.
    pub(crate) _scratch: Option<Scratch>,
}

/// A scan, as the driver needs it to check the tasks' reports.
pub(crate) struct PlannedScan {
    pub(crate) source: usize,
    /// The step that reads it.
    pub(crate) step: usize,
    pub(crate) scan: Scan,
    pub(crate) tasks: Vec<Vec<Split>>,
    /// How many reports they leave: one each, unless they run piecewise.
    pub(crate) reports: usize,
    /// The splits that no task reads, because their work was saved.
    pub(crate) reused: Vec<Split>,
}

impl Leaf {
    pub(crate) fn plan(schema: SchemaRef, rows: Rows) -> Result<LogicalPlan> {
        LogicalPlanBuilder::scan("leaf", Arc::new(Self { schema, rows }), None)
            .and_then(LogicalPlanBuilder::build)
            .ours()
    }

    /// The leaf that a node is, with the columns that are read of it.
    pub(crate) fn of(node: &LogicalPlan) -> Option<(&Self, Vec<usize>)> {
        let LogicalPlan::TableScan(scan) = node else {
            return None;
        };
        let leaf = scan.source.downcast_ref::<Self>()?;
        Some((
            leaf,
            scan.projection
                .clone()
                .unwrap_or_else(|| (0..leaf.schema.fields().len()).collect()),
        ))
    }
}

impl TableSource for Leaf {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        let is_on_fields = |filter: &Expr| {
            !filter
                .column_refs()
                .iter()
                .any(|column| is_hidden(&column.name))
        };
        let answer = |filter: &&Expr| match self.rows {
            Rows::Files { .. } if is_on_fields(filter) => TableProviderFilterPushDown::Exact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(answer).collect())
    }
}

impl Spooled {
    pub(crate) fn files(&self) -> impl Iterator<Item = Address> {
        (0..self.shape.partitions).map(|partition| Spool::file(&self.folder, partition))
    }

    pub(crate) fn read(&self, columns: Vec<usize>) -> Result<Plan> {
        let unspool = Unspool {
            folder: self.folder.clone(),
            shape: self.shape.project(&columns),
            columns,
        };
        OperatorExec::over(
            unspool,
            assign(&self.files().map(|file| vec![file]).collect::<Vec<_>>())?,
        )
    }
}

impl Planner<'_, '_> {
    /// The planned form of a node that is a leaf.
    pub(super) fn resolve(&mut self, node: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let (LogicalPlan::TableScan(scan), Some((leaf, columns))) = (node, Leaf::of(node)) else {
            return Ok(None);
        };
        let plan = match &leaf.rows {
            Rows::Files {
                source,
                step,
                on_bad,
            } => self.scan(scan, &columns, *source, *step, *on_bad)?,
            Rows::Spooled(spooled) => spooled.read(columns)?,
            Rows::Shared(id) if let Shared::Spooled(spooled) = &self.attempt.shared[*id] => {
                spooled.read(columns)?
            }
            Rows::Shared(id) => {
                let trunk = &self.trunks[id];
                let columns: Vec<usize> = columns
                    .iter()
                    .flat_map(|column| trunk.columns.binary_search(column))
                    .collect();
                let feed = Feed {
                    shared: *id,
                    shape: Shape::of(&trunk.placed.plan).project(&columns),
                    columns,
                };
                OperatorExec::build(feed, Vec::new(), Vec::new(), Vec::new())?
            }
        };
        Ok(Some(Node::ready(plan, Arc::clone(&scan.projected_schema))))
    }

    fn scan(
        &mut self,
        node: &TableScan,
        columns: &[usize],
        source: usize,
        step: usize,
        on_bad: OnBad,
    ) -> Result<Plan> {
        let mut scan = self.attempt.bare_scan(source, on_bad);
        let table = &self.attempt.catalog.sources[source].table;
        let width = table.schema.fields().len();
        let filter = conjunction(node.filters.iter().cloned());
        let filtered = filter
            .iter()
            .flat_map(Expr::column_refs)
            .flat_map(|column| table.schema.index_of(&column.name));

        scan.schema = Arc::clone(node.projected_schema.inner());
        scan.fields = columns
            .iter()
            .copied()
            .filter(|&column| column < width)
            .collect();
        scan.positions = columns
            .iter()
            .filter_map(|column| Some(Position::ALL[column.checked_sub(width)?]))
            .collect();
        scan.filter_fields = filtered.collect::<BTreeSet<_>>().into_iter().collect();
        scan.filter_schema = Arc::new(table.schema.project(&scan.filter_fields)?);
        if let Some(refusal) = scan
            .fields
            .iter()
            .chain(&scan.filter_fields)
            .find_map(|&field| table.refusals[field].clone())
        {
            return Err(refusal);
        }
        scan.tallied = self.attempt.ordered_fields(source);
        // A trap sees a bad value even in a field that nothing reads.
        let is_checked = |field: &usize| on_bad == OnBad::Collect || scan.tallied.contains(field);
        scan.checked = (0..width)
            .filter(|field| is_checked(field) && scan.fields.binary_search(field).is_err())
            .collect();
        let filter = filter.map(|filter| {
            let schema =
                DFSchema::try_from_qualified_schema(node.table_name.clone(), &scan.filter_schema)?;
            self.attempt.session.create_physical_expr(filter, &schema)
        });
        self.attempt
            .plan_scan(source, step, scan, filter.transpose().ours()?)
    }
}

impl Attempt<'_> {
    /// A scan of no fields.
    pub(crate) fn bare_scan(&mut self, source: usize, on_bad: OnBad) -> Scan {
        let (desk, files) = (self.desk(), &self.catalog.sources[source]);
        let rows: usize = files
            .files
            .iter()
            .map(|file| file.profile.estimated_rows() as usize)
            .sum();
        let growth = if files.is_open_ended {
            rows.saturating_mul(GROWTH_FACTOR).min(MAX_GROWTH)
        } else {
            0
        };
        Scan {
            desk,
            shown: files.shown.clone(),
            schema: Arc::new(Schema::empty()),
            fields: Vec::new(),
            positions: Vec::new(),
            checked: Vec::new(),
            tallied: Vec::new(),
            filter_fields: Vec::new(),
            filter_schema: Arc::new(Schema::empty()),
            on_bad,
            estimated_rows: rows + growth,
        }
    }

    /// Cuts a source into splits for a scan, whose reports the attempt will then expect. Its tasks are told their
    /// splits only just before it runs, once it is known which are saved.
    pub(crate) fn plan_scan(
        &mut self,
        source: usize,
        step: usize,
        scan: Scan,
        filter: Option<Arc<dyn PhysicalExpr>>,
    ) -> Result<Plan> {
        let tasks = self.catalog.splits(source, self.splits)?;
        self.splits += tasks.iter().map(Vec::len).sum::<usize>() as u32;
        let unassigned = assign(&vec![Vec::<Split>::new(); tasks.len()])?;
        let plan = OperatorExec::build(
            scan.clone(),
            vec![unassigned],
            Vec::from_iter(filter),
            Vec::new(),
        )?;
        self.scans.push(PlannedScan {
            source,
            step,
            scan,
            reports: tasks.len(),
            tasks,
            reused: Vec::new(),
        });
        Ok(plan)
    }
}
