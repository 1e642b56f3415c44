//! What an operator tells the planner about its output, as plain data.

use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::{Partitioning, PlanProperties};
use serde::{Deserialize, Serialize};

use super::columns::column_exprs;
use super::estimate::RowEstimate;

/// What is known of the rows that a plan yields. Unlike DataFusion's `PlanProperties` this
/// serialises, and it says nothing of order. [`properties_of`](crate::properties_of) gives it for
/// any plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Properties {
    /// The columns.
    pub schema: SchemaRef,
    /// The number of partitions.
    pub partitions: usize,
    /// The columns whose hash decides a row's partition, if any do.
    pub hash_keys: Option<Vec<usize>>,
    /// How many rows there are likely to be.
    pub estimate: RowEstimate,
}

impl Properties {
    /// The properties of only these columns. The partitioning is lost if one of its keys is.
    pub fn project(&self, columns: &[usize]) -> Self {
        let fields: Fields = columns
            .iter()
            .map(|&column| Arc::clone(&self.schema.fields()[column]))
            .collect();
        let new_index = |key: &usize| columns.iter().position(|column| column == key);
        let hash_keys = match &self.hash_keys {
            Some(keys) => keys.iter().map(new_index).collect(),
            None => None,
        };
        Self {
            schema: Arc::new(Schema::new(fields)),
            hash_keys,
            ..*self
        }
    }

    /// A guess at the size of all the rows in memory.
    pub fn bytes(&self) -> usize {
        self.estimate.bytes(&self.schema)
    }

    pub(super) fn to_plan_properties(&self) -> PlanProperties {
        let partitioning = match &self.hash_keys {
            Some(keys) => Partitioning::Hash(column_exprs(&self.schema, keys), self.partitions),
            None => Partitioning::UnknownPartitioning(self.partitions),
        };
        PlanProperties::new(
            EquivalenceProperties::new(Arc::clone(&self.schema)),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative)
    }
}
