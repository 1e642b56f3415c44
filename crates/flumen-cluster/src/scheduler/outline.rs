//! The outline of a job, which is all that Ballista sees of it.
//!
//! Given a real plan, Ballista would choose its joins, sorts and partitioning again, and so undo
//! what the engine relies on. Ballista gets a plan with the same shape and no operators instead:
//!
//! ```text
//! PhaseExec                  one for each phase
//!   table of tasks           a partition for each task, whose one row is (phase, partition)
//!   exchange                 one for each input: a repartition or a gather
//!     PhaseExec              the phase that produces the input
//! ```
//!
//! Ballista cuts the outline into stages at the exchanges, and narrows a stage to one partition for
//! each task that it hands out. What is left of the table says which task that is, and the shuffle
//! readers that replace the exchanges say where its input lies. The outline is never executed.

use std::fmt;
use std::sync::Arc;

use ballista_core::config::{BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, BallistaConfig};
use ballista_core::execution_plans::ShuffleReaderExec;
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use ballista_core::serde::scheduler::PartitionLocation;
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, internal_datafusion_err, internal_err};
use datafusion::datasource::memory::MemorySourceConfig;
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
use index_vec::IndexVec;

use crate::messages::{JobRequest, PhaseId, PhaseSpec};
use crate::partitions::{as_memory_source, empty_partitions};

/// The positions of the columns in a table of tasks.
const PHASE_COLUMN: usize = 0;
const TASK_COLUMN: usize = 1;

/// Identifies a task within its job. Every attempt at the task has the same id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct PhaseTaskId {
    pub(super) phase: PhaseId,
    pub(super) partition: u32,
}

/// A task of an outline, as Ballista has handed it out.
pub(super) struct OutlineTask {
    pub(super) id: PhaseTaskId,
    /// For each input of the phase, the shuffle blocks that Ballista lists for this task.
    pub(super) inputs: Vec<Vec<PartitionLocation>>,
}

/// The session in which Ballista plans an outline: no added repartitions, and one partition in each
/// task.
pub(super) fn session() -> SessionContext {
    let config = SessionConfig::new()
        .with_option_extension(BallistaConfig::default())
        .with_round_robin_repartition(false)
        .set_usize(BALLISTA_SCHEDULER_MAX_PARTITIONS_PER_TASK, 1);
    SessionContext::new_with_state(SessionStateBuilder::new().with_config(config).build())
}

/// Builds the outline of a job. Its root is the job's last phase.
pub(super) fn build(job: &JobRequest) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = Arc::new(Schema::new(vec![
        Field::new("phase", DataType::UInt32, false),
        Field::new("task", DataType::UInt32, false),
    ]));
    let mut outlines: IndexVec<PhaseId, Arc<dyn ExecutionPlan>> = IndexVec::new();
    for phase in &job.phases {
        let mut node = PhaseExec {
            children: vec![table_of_tasks(&schema, outlines.next_idx(), phase)?],
            is_read_whole: vec![false],
        };
        for input in &phase.inputs {
            let producer = Arc::clone(&outlines[input.producer()]);
            let hash_partitions = job.phase(input.producer()).hash_partitions;
            node.is_read_whole.push(hash_partitions.is_none());
            node.children.push(match hash_partitions {
                Some(count) => hash_exchange(producer, count, input.first_task)?,
                None => Arc::new(CoalescePartitionsExec::new(producer)),
            });
        }
        outlines.push(Arc::new(node));
    }
    outlines
        .pop()
        .ok_or_else(|| internal_datafusion_err!("a job has no phases"))
}

fn table_of_tasks(
    schema: &SchemaRef,
    id: PhaseId,
    phase: &PhaseSpec,
) -> Result<Arc<dyn ExecutionPlan>> {
    let single = |value: u32| Arc::new(UInt32Array::from(vec![value])) as ArrayRef;
    let mut partitions = Vec::new();
    for task in 0..phase.tasks.len() as u32 {
        let row = RecordBatch::try_new(Arc::clone(schema), vec![single(id.raw()), single(task)])?;
        partitions.push(vec![row]);
    }
    let table = MemorySourceConfig::try_new_exec(&partitions, Arc::clone(schema), None)?;
    Ok(table)
}

/// A repartition into `count` partitions, which are numbered from `first_task`. Ballista gives each
/// task the input partition with the task's own number, so empty partitions make up the offset.
fn hash_exchange(
    producer: Arc<dyn ExecutionPlan>,
    count: u32,
    first_task: u32,
) -> Result<Arc<dyn ExecutionPlan>> {
    let padding = empty_partitions(producer.schema(), first_task as usize)?;
    let key = Arc::new(Column::new("task", TASK_COLUMN));
    let partitioning = Partitioning::Hash(vec![key], count as usize);
    let repartition = Arc::new(RepartitionExec::try_new(producer, partitioning)?);
    UnionExec::try_new(vec![padding, repartition])
}

/// Decodes the plan that Ballista has made for a task: a shuffle writer over one [`PhaseExec`].
pub(super) fn read_task(plan: &[u8], context: &TaskContext) -> Result<OutlineTask> {
    let writer = physical_plan_from_bytes_with_extension_codec(plan, context, &codec())?;
    let mut children = writer
        .children()
        .into_iter()
        .flat_map(|phase| phase.children());
    let batches = match children.next().and_then(as_memory_source) {
        Some(table) => table.partitions().concat(),
        None => Vec::new(),
    };
    let [row] = &batches[..] else {
        return internal_err!("Ballista did not narrow a phase to one task");
    };
    let value = |column| row.column(column).as_primitive::<UInt32Type>().value(0);
    Ok(OutlineTask {
        id: PhaseTaskId {
            phase: PhaseId::from_raw(value(PHASE_COLUMN)),
            partition: value(TASK_COLUMN),
        },
        inputs: children.map(shuffle_locations).collect(),
    })
}

/// The blocks of all the shuffle readers in `plan`.
fn shuffle_locations(plan: &Arc<dyn ExecutionPlan>) -> Vec<PartitionLocation> {
    if let Some(reader) = plan.downcast_ref::<ShuffleReaderExec>() {
        return reader.partition.concat();
    }
    let children = plan.children().into_iter();
    children.flat_map(shuffle_locations).collect()
}

/// The codec for outlines, and for the stages that Ballista makes of them.
pub(super) fn codec() -> ComposedPhysicalExtensionCodec {
    ComposedPhysicalExtensionCodec::new(vec![
        Arc::new(PhaseCodec),
        Arc::new(BallistaPhysicalExtensionCodec::default()),
    ])
}

/// The node that stands for a phase in an outline.
#[derive(Debug)]
struct PhaseExec {
    /// The table of tasks, followed by the phase's inputs.
    children: Vec<Arc<dyn ExecutionPlan>>,
    /// For each child, whether every task reads all of it rather than one partition.
    is_read_whole: Vec<bool>,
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

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.children.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            children,
            is_read_whole: self.is_read_whole.clone(),
        }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let distribution = |&is_read_whole| {
            if is_read_whole {
                Distribution::SinglePartition
            } else {
                Distribution::UnspecifiedDistribution
            }
        };
        InputDistributionRequirements::new(self.is_read_whole.iter().map(distribution).collect())
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("an outline is scheduled, not run")
    }
}

/// Encodes a [`PhaseExec`] as one byte for each child, which says whether it is read whole.
#[derive(Debug)]
struct PhaseCodec;

impl PhysicalExtensionCodec for PhaseCodec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(phase) = node.downcast_ref::<PhaseExec>() else {
            return internal_err!("it is not a phase");
        };
        bytes.extend(phase.is_read_whole.iter().map(|&whole| u8::from(whole)));
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        children: &[Arc<dyn ExecutionPlan>],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(PhaseExec {
            children: children.to_vec(),
            is_read_whole: bytes.iter().map(|&byte| byte != 0).collect(),
        }))
    }
}
