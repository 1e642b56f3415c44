//! Operators that only hold DataFusion's physical optimiser back.
//!
//! The optimiser freely moves and removes repartitions and sorts, but leaves alone a node that it
//! does not know. Once it has finished, [`resolve_placeholder`] says what really runs.

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use flumen_base::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::error::IntoFlumenResult;
use crate::plan::{
    BatchStream, ExecutionPlanRef, OperatorExec, OperatorTask, PhysicalOperator, Properties,
    column_indices, is_hashed_by, properties_of,
};

/// What runs in place of a node of an optimised plan, or `None` if the node stays.
pub fn resolve_placeholder(node: &ExecutionPlanRef) -> Result<Option<ExecutionPlanRef>> {
    let Some(exec) = node.downcast_ref::<OperatorExec>() else {
        return Ok(None);
    };
    let operator = exec.operator();
    if let Some(partition) = operator.downcast_ref::<PartitionExec>() {
        partition.resolve(&exec.inputs()[0], exec.exprs())
    } else if operator.downcast_ref::<SortFenceExec>().is_some() {
        Ok(Some(Arc::clone(&exec.inputs()[0])))
    } else {
        Ok(None)
    }
}

/// A hash partitioning that the flow fixes. The node's expressions are the keys.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionExec {
    /// The number of partitions to make. `None` declares that the rows are partitioned by the keys
    /// already, where DataFusion cannot tell: by the merged key of a full join. Such a node stays
    /// in the plan, and passes its rows on.
    pub count: Option<usize>,
}

impl PartitionExec {
    fn resolve(
        &self,
        input: &ExecutionPlanRef,
        keys: &[PhysicalExprRef],
    ) -> Result<Option<ExecutionPlanRef>> {
        let Some(count) = self.count else {
            // With no keys there is nothing to declare.
            return Ok(keys.is_empty().then(|| Arc::clone(input)));
        };
        if input.output_partitioning().partition_count() == count && is_hashed_by(input, keys) {
            // The node stays, so that a cluster knows not to move rows between these partitions.
            let declared = Arc::new(Self { count: None });
            let inputs = vec![Arc::clone(input)];
            return Ok(Some(OperatorExec::build(
                declared,
                inputs,
                keys.to_vec(),
                Vec::new(),
            )));
        }
        let partitioning = Partitioning::Hash(keys.to_vec(), count);
        let repartition = RepartitionExec::try_new(Arc::clone(input), partitioning);
        Ok(Some(Arc::new(repartition.into_flumen()?)))
    }
}

impl PhysicalOperator for PartitionExec {
    fn name(&self) -> &'static str {
        "PartitionExec"
    }

    fn describe(&self, keys: &[String]) -> String {
        format!("stay partitioned by {}", keys.join(", "))
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], keys: &[PhysicalExprRef]) -> Properties {
        let input = properties_of(&inputs[0]);
        let hash_keys = if keys.is_empty() && self.count.is_none() {
            None
        } else {
            column_indices(keys)
        };
        Properties {
            hash_keys,
            partitions: self.count.unwrap_or(input.partitions),
            ..input
        }
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        match self.count {
            None => task.input(0),
            Some(_) => Err(Error::internal("a repartition was not resolved")),
        }
    }
}

/// Keeps a sort from moving below it, by hiding its input's order and partitioning.
///
/// The planner puts one over each union. DataFusion would move a sort into the union's inputs, drop
/// the keys that are constant in each, and then be unable to tell that the union is in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SortFenceExec;

impl PhysicalOperator for SortFenceExec {
    fn name(&self) -> &'static str {
        "SortFenceExec"
    }

    fn describe(&self, _: &[String]) -> String {
        "sort fence".into()
    }

    fn properties(&self, inputs: &[ExecutionPlanRef], _: &[PhysicalExprRef]) -> Properties {
        Properties {
            hash_keys: None,
            ..properties_of(&inputs[0])
        }
    }

    fn execute(self: Arc<Self>, task: OperatorTask) -> Result<BatchStream> {
        task.input(0)
    }
}
