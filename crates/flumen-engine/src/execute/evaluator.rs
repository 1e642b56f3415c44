//! Runs the plans that the binder cannot go on without, such as the one that finds the headings of
//! a `crosstab`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use flumen_exec::{
    CommandExec, InputRequirement, Properties, RowEstimate, SharedId, SpoolExec, read_spool,
    write_spool,
};
use flumen_graph::FieldType;
use flumen_interpreter::PythonCall;
use flumen_plan::{
    AttemptError, AttemptResult, BoundPlan, Evaluator, FunctionInput, LeafRows, LeafTable,
    OperatorNode, PlanContext, SharedPlan, SpoolLifetime, Spooled, StepId, bind,
};
use flumen_tables::SourceId;
use flumen_taps::Address;

use super::executor::{AttemptKind, Executor};
use super::functions;
use super::printed::open_printed;

/// Binds the executor's graph.
pub(crate) fn bind_flows(
    executor: &mut Executor<'_>,
    context: &mut PlanContext<'_>,
) -> AttemptResult<BoundPlan> {
    bind(
        executor.graph,
        executor.inputs,
        context,
        &mut JobEvaluator { executor },
    )
}

struct JobEvaluator<'e, 'a> {
    executor: &'e mut Executor<'a>,
}

impl Evaluator for JobEvaluator<'_, '_> {
    fn spool(
        &mut self,
        context: &mut PlanContext<'_>,
        step: StepId,
        plan: LogicalPlan,
        lifetime: SpoolLifetime,
    ) -> AttemptResult<Arc<Spooled>> {
        let (folder, scratch) = match lifetime {
            SpoolLifetime::Attempt => (context.scratch.spool_folder(), None),
            SpoolLifetime::Persisted => {
                let scratch = self.executor.submitter.new_scratch()?;
                (scratch.folder().join("persisted"), Some(scratch))
            }
        };
        context.spooled_plans.insert(folder.clone(), plan.clone());
        let properties = self.run_now(
            context,
            step,
            spool_sink(step, &folder, plan, InputRequirement::default()),
        )?;
        Ok(Arc::new(Spooled {
            folder,
            properties,
            scratch,
        }))
    }

    fn first_column(
        &mut self,
        context: &mut PlanContext<'_>,
        step: StepId,
        plan: LogicalPlan,
        requirement: InputRequirement,
    ) -> AttemptResult<Vec<ArrayRef>> {
        let folder = context.scratch.spool_folder();
        let properties =
            self.run_now(context, step, spool_sink(step, &folder, plan, requirement))?;
        let spooled = Spooled {
            folder,
            properties,
            scratch: None,
        };
        let batches = read_spool(
            self.executor.inputs.services.taps.clone(),
            spooled.files().collect(),
            vec![0],
        );
        batches
            .map(|rows| Ok(Arc::clone(rows?.column(0))))
            .collect()
    }

    fn spool_batches(
        &mut self,
        context: &mut PlanContext<'_>,
        _: StepId,
        schema: SchemaRef,
        partitions: Vec<Vec<RecordBatch>>,
    ) -> AttemptResult<Arc<Spooled>> {
        let rows: usize = partitions.iter().flatten().map(RecordBatch::num_rows).sum();
        let properties = Properties {
            schema,
            partitions: partitions.len(),
            hash_keys: None,
            estimate: RowEstimate::whole(rows as f64),
        };
        let spooled = Spooled {
            folder: context.scratch.spool_folder(),
            properties,
            scratch: None,
        };
        let inputs = self.executor.inputs;
        for (file, batches) in spooled.files().zip(partitions) {
            if inputs.settings.backend.shares_memory() {
                self.executor.submitter.held_rows.hold(file, batches);
            } else {
                let schema = &spooled.properties.schema;
                write_spool(&inputs.services.taps, &file, schema, &batches)?;
            }
        }
        Ok(Arc::new(spooled))
    }

    fn run_command(
        &mut self,
        context: &mut PlanContext<'_>,
        step: StepId,
        command: CommandExec,
        plan: LogicalPlan,
        types: &BTreeMap<String, FieldType>,
    ) -> AttemptResult<SourceId> {
        let sink = OperatorNode::sink(step, command.clone(), plan);
        self.run_now(context, step, sink)?;
        open_printed(self.executor, context, &command, types)
    }

    fn first_rows(
        &mut self,
        context: &mut PlanContext<'_>,
        step: StepId,
        plan: LogicalPlan,
        count: usize,
    ) -> AttemptResult<Vec<RecordBatch>> {
        functions::first_rows(self.executor, context, step, plan, count)
    }

    fn call_function(
        &mut self,
        context: &mut PlanContext<'_>,
        step: StepId,
        call: &PythonCall,
        input: Option<FunctionInput>,
    ) -> AttemptResult<Arc<Spooled>> {
        let Some(input) = input else {
            return functions::call_function(self.executor, step, call, None);
        };
        let folder = context.scratch.spool_folder();
        let sink = spool_sink(step, &folder, input.plan, input.requirement);
        let spooled = Spooled {
            properties: self.run_now(context, step, sink)?,
            folder,
            scratch: None,
        };
        functions::call_function(self.executor, step, call, Some((&spooled, input.width)))
    }
}

impl JobEvaluator<'_, '_> {
    /// Runs a sink, and returns the properties of the rows that reached it. The shared subplans
    /// that it reads are spooled on the way for their other readers, so that no step runs twice.
    fn run_now(
        &mut self,
        context: &mut PlanContext<'_>,
        step: StepId,
        sink: LogicalPlan,
    ) -> AttemptResult<Properties> {
        match self.executor.kind {
            AttemptKind::Check => return Err(AttemptError::NeedsData),
            AttemptKind::Estimate => {
                let jobs = self.executor.plan(&[sink], context)?;
                self.executor.look_up(jobs, context)?;
                return Err(AttemptError::NeedsData);
            }
            AttemptKind::Explain | AttemptKind::Build => {}
        }
        let shared = pending_subplans(&sink, context)?;
        let mut sinks = vec![sink];
        let mut folders = Vec::new();
        for (_, leaf) in &shared {
            let folder = context.scratch.spool_folder();
            sinks.push(spool_sink(
                step,
                &folder,
                leaf.clone(),
                InputRequirement::default(),
            ));
            folders.push(folder);
        }
        let jobs = self.executor.plan(&sinks, context)?;
        let mut sink_inputs = jobs.sink_inputs.clone();
        self.executor.run(jobs, context)?;

        let own = sink_inputs.remove(0);
        for (((id, _), folder), properties) in shared.into_iter().zip(folders).zip(sink_inputs) {
            if let SharedPlan::Pending(plan) = &context.shared[id] {
                context.spooled_plans.insert(folder.clone(), plan.clone());
            }
            context.shared[id] = SharedPlan::Spooled(Arc::new(Spooled {
                folder,
                properties,
                scratch: None,
            }));
        }
        Ok(own)
    }
}

fn spool_sink(
    step: StepId,
    folder: &Address,
    plan: LogicalPlan,
    requirement: InputRequirement,
) -> LogicalPlan {
    OperatorNode::sink(
        step,
        SpoolExec {
            folder: folder.clone(),
            requirement,
        },
        plan,
    )
}

/// The shared subplans that are still to be computed for `plan`, directly or not, each with a leaf
/// that reads all of it.
fn pending_subplans(
    plan: &LogicalPlan,
    context: &PlanContext<'_>,
) -> AttemptResult<Vec<(SharedId, LogicalPlan)>> {
    let mut found: Vec<(SharedId, LogicalPlan)> = Vec::new();
    let mut to_search = vec![plan];
    while let Some(plan) = to_search.pop() {
        plan.apply_with_subqueries(|node| {
            if let Some((leaf, _)) = LeafTable::of(node)
                && let LeafRows::Shared(id) = leaf.rows
                && let SharedPlan::Pending(subplan) = &context.shared[id]
                && found.iter().all(|(known, _)| *known != id)
            {
                to_search.push(subplan);
                found.push((id, node.clone()));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
    }
    Ok(found)
}
