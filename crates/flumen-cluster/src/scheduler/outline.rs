//! A job as Ballista sees it.
//!
//! Given a real plan, Ballista would choose its joins, sorts and partitioning again, and so undo what the engine
//! relies on. It gets an outline: a node for each phase, over a table with a row for each task. Ballista cuts that
//! into stages, and narrows each stage to a task, which leaves the task's row and the places of its input.

use std::fmt;
use std::sync::Arc;

use ballista_core::config::{BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, BallistaConfig};
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use ballista_core::serde::scheduler::PartitionLocation;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, InputDistributionRequirements,
    Partitioning, PhysicalExpr, PlanProperties,
};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion_proto::bytes::physical_plan_from_bytes_with_extension_codec;
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};

use crate::messages::Job;
use crate::{Plan, blank};

/// One task of an outline.
pub(super) struct Slice {
    pub(super) phase: usize,
    pub(super) partition: u32,
    /// For each input of the phase.
    pub(super) inputs: Vec<Vec<PartitionLocation>>,
}

/// The session that Ballista plans an outline in.
pub(super) fn session() -> SessionContext {
    let config = SessionConfig::new()
        .with_option_extension(BallistaConfig::default())
        .with_round_robin_repartition(false)
        .set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1);
    SessionContext::new_with_state(SessionStateBuilder::new().with_config(config).build())
}

pub(super) fn draw(job: &Job) -> Result<Plan> {
    let schema = Arc::new(Schema::new(
        ["phase", "task"]
            .map(|name| Field::new(name, DataType::UInt32, false))
            .to_vec(),
    ));
    let mut drawn: Vec<Plan> = Vec::new();
    for (number, phase) in (0..).zip(&job.phases) {
        let rows = (0..phase.tasks.len() as u32).map(|task| {
            let columns =
                [number, task].map(|value| Arc::new(UInt32Array::from(vec![value])) as ArrayRef);
            Ok(vec![RecordBatch::try_new(
                Arc::clone(&schema),
                columns.into(),
            )?])
        });
        let tasks = MemorySourceConfig::try_new_exec(
            &rows.collect::<Result<Vec<_>>>()?,
            Arc::clone(&schema),
            None,
        )?;
        let mut node = PhaseExec {
            children: vec![tasks],
            read_whole: vec![false],
        };
        for input in &phase.inputs {
            let rows = Arc::clone(&drawn[input.phase as usize]);
            let fan_out = job.phases[input.phase as usize].fan_out;
            node.read_whole.push(fan_out.is_none());
            node.children.push(match fan_out {
                None => Arc::new(CoalescePartitionsExec::new(rows)),
                Some(count) => {
                    let hash =
                        Partitioning::Hash(vec![Arc::new(Column::new("task", 1))], count as usize);
                    let earlier = blank(Arc::clone(&schema), input.first_task as usize)?;
                    let hashed = Arc::new(RepartitionExec::try_new(rows, hash)?);
                    UnionExec::try_new(vec![DataSourceExec::from_data_source(earlier), hashed])?
                }
            });
        }
        drawn.push(Arc::new(node));
    }
    drawn
        .pop()
        .ok_or_else(|| internal_datafusion_err!("a job has no phases"))
}

/// Reads the plan that Ballista made for a task.
pub(super) fn slice(plan: &[u8], context: &TaskContext) -> Result<Slice> {
    let writer = physical_plan_from_bytes_with_extension_codec(plan, context, &codec())?;
    let children = writer
        .children()
        .into_iter()
        .flat_map(|phase| phase.children())
        .collect::<Vec<_>>();
    let table = children.first().and_then(|tasks| {
        tasks
            .downcast_ref::<DataSourceExec>()?
            .data_source()
            .downcast_ref()
    });
    let rows = table
        .map(|table: &MemorySourceConfig| table.partitions().concat())
        .unwrap_or_default();
    let [row] = &rows[..] else {
        return internal_err!("Ballista did not narrow a phase to one task");
    };
    let [phase, partition] =
        [0, 1].map(|column| row.column(column).as_primitive::<UInt32Type>().value(0));
    Ok(Slice {
        phase: phase as usize,
        partition,
        inputs: children[1..].iter().map(|input| locations(input)).collect(),
    })
}

fn locations(input: &Plan) -> Vec<PartitionLocation> {
    match input.downcast_ref::<ShuffleReaderExec>() {
        Some(reader) => reader.partition.concat(),
        None => input.children().into_iter().flat_map(locations).collect(),
    }
}

pub(super) fn codec() -> ComposedPhysicalExtensionCodec {
    ComposedPhysicalExtensionCodec::new(vec![
        Arc::new(PhaseCodec),
        Arc::new(BallistaPhysicalExtensionCodec::default()),
    ])
}

/// Its children are the table of its tasks, and then its inputs.
#[derive(Debug)]
struct PhaseExec {
    children: Vec<Plan>,
    read_whole: Vec<bool>,
}

impl DisplayAs for PhaseExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for PhaseExec {
    fn name(&self) -> &str {
        "PhaseExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.children[0].properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.children.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            children,
            read_whole: self.read_whole.clone(),
        }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let need = |&whole| {
            if whole {
                Distribution::SinglePartition
            } else {
                Distribution::UnspecifiedDistribution
            }
        };
        InputDistributionRequirements::new(self.read_whole.iter().map(need).collect())
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("an outline is scheduled, not run")
    }
}

#[derive(Debug)]
struct PhaseCodec;

impl PhysicalExtensionCodec for PhaseCodec {
    fn try_encode(
        &self,
        node: Plan,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(phase) = node.downcast_ref::<PhaseExec>() else {
            return internal_err!("it is not a phase");
        };
        bytes.extend(phase.read_whole.iter().map(|&whole| u8::from(whole)));
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        children: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        Ok(Arc::new(PhaseExec {
            children: children.to_vec(),
            read_whole: bytes.iter().map(|&byte| byte != 0).collect(),
        }))
    }
}
