//! A scan's filter, in the form in which a scheme calls it. The scheme parses the filter's fields
//! first, and parses the others only for the rows that pass.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_expr::expressions::{CastExpr, TryCastExpr};
use datafusion::physical_expr::{PhysicalExprRef, conjunction, split_conjunction};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use flumen_base::Result;
use flumen_schemes::{FieldBounds, FieldComparison, RowFilter};
use flumen_tables::record_batch;

use super::scan_comparisons::comparisons;
use crate::error::IntoFlumenResult;
use crate::fast_exprs::with_fast_exprs;
use crate::plan::evaluate;
use crate::widening::is_widening;

pub(super) struct ScanFilter {
    fields: Vec<usize>,
    /// The schema of `fields`.
    schema: SchemaRef,
    condition: PhysicalExprRef,
    /// The condition as it is evaluated.
    fast_condition: PhysicalExprRef,
    /// The condition as a test of bounds, built only if a file has some. `None` if it cannot be.
    pruning: OnceLock<Option<PruningPredicate>>,
}

impl ScanFilter {
    pub(super) fn new(
        fields: Vec<usize>,
        schema: SchemaRef,
        condition: PhysicalExprRef,
    ) -> Result<Self> {
        Ok(Self {
            fast_condition: with_fast_exprs(&condition).into_flumen()?,
            fields,
            schema,
            condition,
            pruning: OnceLock::new(),
        })
    }

    fn pruning(&self) -> Option<&PruningPredicate> {
        let build = || {
            let conditions = split_conjunction(&self.condition).into_iter();
            let conditions = conditions.filter(|condition| self.keeps_order(condition));
            PruningPredicateBuilder::new()
                .with_file_schema(Arc::clone(&self.schema))
                .try_build(conjunction(conditions.cloned()))
                .ok()
        };
        self.pruning.get_or_init(build).as_ref()
    }

    /// Whether every cast in a condition keeps values in their order. Pruning takes the cast of a
    /// column's least value for the least of its casts, which is not so for a time of day.
    fn keeps_order(&self, condition: &PhysicalExprRef) -> bool {
        let reorders = condition.exists(|node| {
            if !node.is::<CastExpr>() && !node.is::<TryCastExpr>() {
                return Ok(false);
            }
            let from = node.children()[0].data_type(&self.schema)?;
            let to = node.data_type(&self.schema)?;
            Ok(!(is_widening(&from, &to) || from.is_numeric() && to == DataType::Float64))
        });
        matches!(reorders, Ok(false))
    }
}

impl RowFilter for ScanFilter {
    fn fields(&self) -> &[usize] {
        &self.fields
    }

    fn keep(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        let rows = record_batch(&self.schema, columns.to_vec(), rows)?;
        let values = evaluate(std::slice::from_ref(&self.fast_condition), &rows)?;
        // A condition that is only `null` has the null type.
        Ok(cast(&values[0], &DataType::Boolean)?.to_data().into())
    }

    fn may_match(&self, bounds: &[FieldBounds]) -> Vec<bool> {
        let statistics = RowGroupBounds {
            schema: &self.schema,
            bounds,
        };
        self.pruning()
            .and_then(|pruning| pruning.prune(&statistics).ok())
            .unwrap_or_else(|| vec![true; statistics.num_containers()])
    }

    fn comparisons(&self) -> Vec<FieldComparison> {
        comparisons(&self.condition, &self.fields)
    }
}

/// The bounds of the filter's fields in each row group, as DataFusion's pruning takes them.
struct RowGroupBounds<'a> {
    schema: &'a SchemaRef,
    bounds: &'a [FieldBounds],
}

impl RowGroupBounds<'_> {
    fn of(&self, column: &Column) -> Option<&FieldBounds> {
        self.bounds.get(self.schema.index_of(&column.name).ok()?)
    }
}

impl PruningStatistics for RowGroupBounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.of(column)?.min))
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::clone(&self.of(column)?.max))
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.of(column)?.nulls.clone()))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(self.bounds.first()?.rows.clone()))
    }

    fn num_containers(&self) -> usize {
        self.bounds.first().map_or(0, |bounds| bounds.rows.len())
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
