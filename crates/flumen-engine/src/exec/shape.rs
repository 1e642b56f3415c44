//! What operators tell the planner about their rows, as plain data.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::{
    Distribution, ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties,
};
use serde::{Deserialize, Serialize};

use super::{Plan, Size};

/// What a value of no fixed width is taken to weigh.
const TEXT_BYTES: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) schema: SchemaRef,
    pub(crate) partitions: usize,
    /// The columns whose hash decides a row's partition.
    pub(crate) keys: Option<Vec<usize>>,
    pub(crate) size: Size,
}

impl Shape {
    pub(crate) fn of(plan: &Plan) -> Self {
        let keys = match plan.output_partitioning() {
            Partitioning::Hash(keys, _) => column_indices(keys),
            _ => None,
        };
        let (partitions, size) = (plan.output_partitioning().partition_count(), Size::of(plan));
        Self {
            schema: plan.schema(),
            partitions,
            keys,
            size,
        }
    }

    /// With these columns only.
    pub(crate) fn project(&self, columns: &[usize]) -> Self {
        let moved = |key: &usize| columns.iter().position(|column| column == key);
        let fields: Vec<_> = columns
            .iter()
            .map(|&column| Arc::clone(&self.schema.fields()[column]))
            .collect();
        let keys = self
            .keys
            .as_ref()
            .and_then(|keys| keys.iter().map(moved).collect());
        Self {
            schema: Arc::new(Schema::new(fields)),
            keys,
            ..*self
        }
    }

    pub(super) fn properties(&self) -> PlanProperties {
        let partitioning = match &self.keys {
            Some(keys) => Partitioning::Hash(columns(&self.schema, keys), self.partitions),
            None => Partitioning::UnknownPartitioning(self.partitions),
        };
        let equivalences = EquivalenceProperties::new(Arc::clone(&self.schema));
        PlanProperties::new(
            equivalences,
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative)
    }

    /// A guess at what the rows weigh.
    pub(crate) fn bytes(&self) -> usize {
        let widths = self
            .schema
            .fields()
            .iter()
            .map(|field| field.data_type().primitive_width().unwrap_or(TEXT_BYTES));
        (self.size.rows() * widths.sum::<usize>().max(1) as f64) as usize
    }
}

/// How an operator needs its input.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Arrangement {
    /// Rows that agree in these columns share a partition; with an empty list, all rows do.
    pub(crate) together: Option<Vec<usize>>,
    /// Each partition is sorted by these: a column, whether it descends, whether nulls come first.
    pub(crate) order: Vec<(usize, bool, bool)>,
}

impl Arrangement {
    pub(crate) fn is_free(&self) -> bool {
        self.together.is_none() && self.order.is_empty()
    }

    pub(super) fn distribution(&self, schema: &Schema) -> Distribution {
        match self.together.as_deref() {
            None => Distribution::UnspecifiedDistribution,
            Some([]) => Distribution::SinglePartition,
            Some(keys) => Distribution::KeyPartitioned(columns(schema, keys)),
        }
    }

    pub(super) fn ordering(&self, schema: &Schema) -> Option<LexOrdering> {
        LexOrdering::new(self.order.iter().map(|&(index, descending, nulls_first)| {
            PhysicalSortExpr::new(
                column(schema, index),
                SortOptions {
                    descending,
                    nulls_first,
                },
            )
        }))
    }
}

fn column(schema: &Schema, index: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(schema.field(index).name(), index))
}

pub(super) fn columns(schema: &Schema, indices: &[usize]) -> Vec<Arc<dyn PhysicalExpr>> {
    indices.iter().map(|&index| column(schema, index)).collect()
}

/// None if any of them is more than a column.
pub(crate) fn column_indices(exprs: &[Arc<dyn PhysicalExpr>]) -> Option<Vec<usize>> {
    exprs
        .iter()
        .map(|expr| expr.downcast_ref::<Column>().map(Column::index))
        .collect()
}

/// Whether rows are spread by the hash of just these keys, or of columns known to equal them.
pub(crate) fn is_hashed_by(plan: &Plan, keys: Vec<Arc<dyn PhysicalExpr>>) -> bool {
    let Partitioning::Hash(exprs, _) = plan.output_partitioning() else {
        return false;
    };
    let equal = plan.equivalence_properties().eq_group();
    exprs.len() == keys.len()
        && exprs
            .iter()
            .zip(&keys)
            .all(|(expr, key)| equal.exprs_equal(expr, key))
}
