//! How an operator needs its input partitioned and sorted, as plain data. DataFusion's optimiser
//! adds the repartitions and sorts that meet the need.

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::Distribution;
use serde::{Deserialize, Serialize};

use super::columns::{column_expr, column_exprs};

/// What an operator needs of one input. The default needs nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputRequirement {
    /// Which rows must share a partition.
    pub distribution: RequiredDistribution,
    /// The columns that each partition must be sorted by.
    pub order: Vec<SortColumn>,
}

/// Which rows must share a partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RequiredDistribution {
    /// Any row may be in any partition.
    #[default]
    Any,
    /// All rows are in one partition.
    Single,
    /// Rows that agree in these columns share a partition. With no columns, all rows do.
    ByKeys(Vec<usize>),
}

/// One key of a sort.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortColumn {
    /// The column's index in the input.
    pub index: usize,
    /// Which way the column is sorted.
    pub direction: SortDirection,
}

/// Which way a key is sorted. The default is ascending, with nulls last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortDirection {
    /// Whether larger values come first.
    pub descending: bool,
    /// Whether nulls come before all values.
    pub nulls_first: bool,
}

impl SortColumn {
    /// A key that ascends, with nulls last.
    pub fn ascending(index: usize) -> Self {
        Self {
            index,
            direction: SortDirection::default(),
        }
    }
}

impl From<SortDirection> for SortOptions {
    fn from(direction: SortDirection) -> Self {
        Self {
            descending: direction.descending,
            nulls_first: direction.nulls_first,
        }
    }
}

impl InputRequirement {
    /// Whether any input will do as it comes.
    pub fn is_free(&self) -> bool {
        self.allows_any_distribution() && self.order.is_empty()
    }

    /// Whether rows may stay in the partitions that they are in.
    pub fn allows_any_distribution(&self) -> bool {
        self.distribution == RequiredDistribution::Any
    }

    pub(super) fn to_distribution(&self, schema: &Schema) -> Distribution {
        match &self.distribution {
            RequiredDistribution::Any => Distribution::UnspecifiedDistribution,
            RequiredDistribution::ByKeys(keys) if !keys.is_empty() => {
                Distribution::KeyPartitioned(column_exprs(schema, keys))
            }
            RequiredDistribution::Single | RequiredDistribution::ByKeys(_) => {
                Distribution::SinglePartition
            }
        }
    }

    pub(super) fn to_ordering(&self, schema: &Schema) -> Option<LexOrdering> {
        let sort_expr = |key: &SortColumn| {
            PhysicalSortExpr::new(column_expr(schema, key.index), key.direction.into())
        };
        LexOrdering::new(self.order.iter().map(sort_expr))
    }
}
