//! Partitioning that the flow fixes, and that the optimiser may therefore neither move nor remove.

use std::sync::Arc;

use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning, PhysicalExpr};
use flumen_graph::{Error, Result};
use serde::{Deserialize, Serialize};

use super::shape::column_indices;
use super::{Behaviour, Plan, Rows, Shape, Task, is_hashed_by};
use crate::error::Ours;

/// Stands in for a repartition by its expressions until the plan is optimised.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Partition {
    /// None where the rows are so partitioned already, and DataFusion cannot tell: by the merged key of a full join.
    /// With no keys either, it only keeps sorts from moving beneath it.
    pub(crate) count: Option<usize>,
}

impl Partition {
    /// What really runs in its place.
    pub(crate) fn resolve(
        &self,
        input: &Plan,
        keys: &[Arc<dyn PhysicalExpr>],
    ) -> Result<Option<Plan>> {
        let Some(count) = self.count else {
            return Ok(keys.is_empty().then(|| Arc::clone(input)));
        };
        if input.output_partitioning().partition_count() == count
            && is_hashed_by(input, keys.to_vec())
        {
            return Ok(Some(Arc::clone(input)));
        }
        Ok(Some(Arc::new(
            RepartitionExec::try_new(Arc::clone(input), Partitioning::Hash(keys.to_vec(), count))
                .ours()?,
        )))
    }
}

impl Behaviour for Partition {
    fn describe(&self, exprs: &[String]) -> String {
        format!("stay partitioned by {}", exprs.join(", "))
    }

    fn shape(&self, inputs: &[Plan], keys: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        let input = Shape::of(&inputs[0]);
        let keys = column_indices(keys).filter(|keys| !keys.is_empty() || self.count.is_some());
        Ok(Shape {
            keys,
            partitions: self.count.unwrap_or(input.partitions),
            ..input
        })
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        match self.count {
            None => task.input(0),
            Some(_) => Err(Error::internal("a repartition was not resolved")),
        }
    }
}
