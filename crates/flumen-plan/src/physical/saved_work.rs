//! Plans the nodes whose work is saved: where their rows are cut off and written, and what reads
//! them in a later phase.

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::replace_children_if_necessary;
use flumen_base::{Error, Result, digest};
use flumen_exec::{
    CacheWriteExec, ChunkWriteExec, ExecutionPlanRef, IntoFlumenResult, KeyLogExec, OperatorExec,
    ScanExec, column_exprs, operator_of, properties_of,
};
use flumen_incremental::{KeyedSubplan, NodeId, PipelineEnd, ResultTable};
use flumen_tables::BadRowPolicy;

use super::jobs::{PlannedKeyed, PlannedScan, PlannedSmallSide};
use super::keyed::{fold, physical_exprs, read_input, write_input, write_result};
use super::lower::{partial_aggregate_of, physical_operators, with_cache_write};
use super::planner::{JobPlanner, add_scan, with_inputs};
use super::spool::{gather_spool, write_spool};
use crate::describe::input_keys;
use crate::logical::{OperatorNode, Spooled};
use crate::scan::scan_of_nothing;

/// The inputs of a keyed subplan that have been planned so far.
#[derive(Default)]
struct KeyedInputs {
    writers: Vec<ChunkWriteExec>,
    /// The last phase in which one of them is written.
    phase: usize,
    /// Whether their reader can take the last result in place of old chunks.
    folds: bool,
}

impl JobPlanner<'_, '_> {
    /// A mergeable operator, whose partial results are saved.
    pub(super) fn plan_mergeable(
        &mut self,
        node: NodeId,
        resolved: &LogicalPlan,
    ) -> Result<LogicalPlan> {
        let reports = self.context.scratch.report_dir();
        self.pipelines.add_end(node.into(), &reports);
        let physical = with_cache_write(self.operators(resolved)?, reports)?;
        Ok(self.planned_as(node, physical))
    }

    /// The last node of a pipeline whose rows are saved as they are.
    pub(super) fn plan_saved_rows(
        &mut self,
        node: NodeId,
        resolved: &LogicalPlan,
    ) -> Result<LogicalPlan> {
        let reports = self.context.scratch.report_dir();
        self.pipelines.add_end(node.into(), &reports);
        let saved = OperatorExec::over(CacheWriteExec { reports }, self.operators(resolved)?);
        Ok(self.planned_as(node, saved))
    }

    /// The inputs of a join that runs by segment, one of which is its `small` side.
    pub(super) fn plan_join_inputs(
        &mut self,
        join: NodeId,
        small: NodeId,
    ) -> Result<Vec<LogicalPlan>> {
        let node = &self.plan.nodes[join];
        let logs_keys = self.reuse.logs_keys(join);
        let mut inputs = Vec::new();
        for (side, &input) in node.inputs.iter().enumerate() {
            let keys = input_keys(&node.plan, side).into_flumen()?;
            let schema = self.plan.nodes[input].plan.schema();
            let keys = physical_exprs(keys, schema, self.inputs.session)?;
            let planned = if input == small {
                self.plan_small_side(join, small, keys)?
            } else if logs_keys {
                let streamed = self.resolve(input)?;
                let reports = self.context.scratch.report_dir();
                self.pipelines.add_key_log(join, &reports);
                let log = Arc::new(KeyLogExec { reports });
                OperatorExec::build(log, vec![self.operators(&streamed)?], keys, Vec::new())
            } else {
                inputs.push(self.resolve(input)?);
                continue;
            };
            inputs.push(self.planned_as(input, planned));
        }
        Ok(inputs)
    }

    /// Makes the small side of a join a job of its own, and returns what reads its spool. Every
    /// unit of the pipeline needs those rows, and whether a saved unit still holds depends on them.
    fn plan_small_side(
        &mut self,
        join: NodeId,
        side: NodeId,
        keys: Vec<PhysicalExprRef>,
    ) -> Result<ExecutionPlanRef> {
        let rows = self.resolve_input(side)?;
        let rows = self.cut(self.operators(&rows)?, false)?;
        let rows = self.end_branch(rows)?;
        let folder = self.context.scratch.spool_folder();
        let job = self.apply_rules(write_spool(&folder, rows.plan), false)?;
        let spooled = Spooled {
            folder: folder.clone(),
            properties: properties_of(job.children()[0]),
            scratch: None,
        };
        let reader = gather_spool(&spooled)?;
        self.small_side_phases.insert(folder.clone(), rows.phase);
        self.pipelines.add_small_side(join, folder);
        self.add_job(rows.phase, job, Some(PlannedSmallSide { spooled, keys }));
        Ok(reader)
    }

    /// Plans the jobs that save a subplan's inputs and update its result. Returns a scan of that.
    pub(super) fn plan_keyed(&mut self, subplan: &KeyedSubplan) -> Result<LogicalPlan> {
        let mut inputs = KeyedInputs::default();
        let mut rows = self.plan_keyed_operator(subplan, &mut inputs)?;
        for &node in &subplan.nodes[1..] {
            rows = with_inputs(&self.plan.nodes[node].plan, vec![rows])?;
        }
        let job = write_result(
            self.operators(&rows)?,
            subplan,
            &self.plan.nodes[subplan.operator()].plan,
            self.context.scratch.report_dir(),
            self.inputs.session,
        )?;
        let scan = self.result_scan(subplan, &job)?;
        let schema = rows.schema();
        let columns = subplan.saved.iter().map(|&at| {
            let (qualifier, field) = schema.qualified_field(at);
            (qualifier.cloned(), Arc::clone(field))
        });
        let saved = DFSchema::new_with_metadata(columns.collect(), Default::default());

        let types = scan.operator.schema.fields().iter();
        let types = Vec::from_iter(types.map(|field| field.data_type()));
        let fingerprint = digest(&(self.reuse.keyed_fingerprint(subplan)?, types))?;
        self.result_phases
            .insert(scan.operator.reports.operator, inputs.phase);
        self.jobs.keyed.push(PlannedKeyed {
            after_phase: inputs.phase,
            plan: self.apply_rules(job, false)?,
            input_writers: inputs.writers,
            table: scan.source,
            fingerprint,
            columns: subplan.saved_input_columns(),
            folds: inputs.folds,
            step: self.reuse.locate_keyed(self.plan, subplan),
        });
        let scan = add_scan(&mut self.jobs, scan, None)?;
        Ok(OperatorNode::planned(scan, Arc::new(saved.into_flumen()?)))
    }

    /// The subplan's operator, over readers of its saved inputs.
    fn plan_keyed_operator(
        &mut self,
        subplan: &KeyedSubplan,
        saved: &mut KeyedInputs,
    ) -> Result<LogicalPlan> {
        let operator = &self.plan.nodes[subplan.operator()];
        let mut readers = Vec::new();
        for (index, &input) in operator.inputs.iter().enumerate() {
            let rows = self.resolve(input)?;
            let keys = input_keys(&operator.plan, index).into_flumen()?;
            let end_at = |node| PipelineEnd {
                node,
                keyed_input: Some((subplan.root(), index)),
            };
            if matches!(operator.plan, LogicalPlan::Aggregate(_)) {
                let merge = self.operators(&with_inputs(&operator.plan, vec![rows])?)?;
                let partial = partial_aggregate_of(&merge)?;
                let keys = column_exprs(&partial.schema(), &Vec::from_iter(0..keys.len()));
                let end = end_at(subplan.operator());
                let reader = self.save_input(subplan, partial, keys, end, saved)?;
                let merge = replace_children_if_necessary(merge, vec![reader]).into_flumen()?;
                return Ok(self.planned_as(subplan.operator(), merge));
            }
            let keys = physical_exprs(keys, rows.schema(), self.inputs.session)?;
            let rows = self.operators(&rows)?;
            let reader = self.save_input(subplan, rows, keys, end_at(input), saved)?;
            readers.push(self.planned_as(input, reader));
        }
        with_inputs(&operator.plan, readers)
    }

    /// Ends a pipeline in chunks, and returns what reads them.
    fn save_input(
        &mut self,
        subplan: &KeyedSubplan,
        rows: ExecutionPlanRef,
        keys: Vec<PhysicalExprRef>,
        end: PipelineEnd,
        saved: &mut KeyedInputs,
    ) -> Result<ExecutionPlanRef> {
        let reports = self.context.scratch.report_dir();
        self.pipelines.add_end(end, &reports);
        let fold = fold(subplan, &self.plan.nodes[subplan.operator()].plan, &rows);
        saved.folds = fold.is_some();
        let reader = read_input(&rows, &reports, self.inputs.settings.parallelism, fold)?;
        let write = write_input(rows, keys, reports);
        saved.writers.extend(operator_of(&write).cloned());

        let mut placed = self.cut(write, true)?;
        placed.plan = self.apply_rules(placed.plan, true)?;
        saved.phase = saved.phase.max(placed.phase);
        self.finish(placed, true)?;
        Ok(reader)
    }

    /// A scan of what `job` writes. Its table is empty until the driver has run the job.
    fn result_scan(
        &mut self,
        subplan: &KeyedSubplan,
        job: &ExecutionPlanRef,
    ) -> Result<PlannedScan> {
        let write = operator_of::<ChunkWriteExec>(job);
        let write = write.ok_or_else(|| Error::internal("a result is not written"))?;
        let rows = properties_of(job.children()[0]).project(&subplan.saved);
        let table = ResultTable::new(&write.name, Arc::clone(&rows.schema), None);
        let reports = self.context.scratch.report_dir();
        self.pipelines.add_start(subplan.root(), &reports);
        let operator = ScanExec {
            fields: (0..subplan.saved.len()).collect(),
            estimated_rows: rows.estimate.rows() as usize,
            schema: rows.schema,
            ..scan_of_nothing(&table, reports, BadRowPolicy::Fail)
        };
        Ok(PlannedScan {
            source: self.context.catalog.add(Box::new(table)),
            step: None,
            operator,
            tasks: vec![Vec::new(); self.inputs.settings.parallelism],
            pipeline: None,
            blocked_by: Vec::new(),
        })
    }

    fn operators(&self, plan: &LogicalPlan) -> Result<ExecutionPlanRef> {
        physical_operators(plan, self.inputs.session)
    }

    /// A leaf that stands for `physical`, and has the columns of `node`.
    fn planned_as(&self, node: NodeId, physical: ExecutionPlanRef) -> LogicalPlan {
        OperatorNode::planned(physical, Arc::clone(self.plan.nodes[node].plan.schema()))
    }
}
