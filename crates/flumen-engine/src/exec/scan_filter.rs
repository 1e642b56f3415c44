//! A filter, as a scheme calls it between parsing its fields and the others.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::PhysicalExpr;
use flumen_graph::Result;
use flumen_schemes::{Bounds, RowFilter};

use super::Scan;
use super::task::evaluate;
use crate::types::batch;

pub(super) struct ScanFilter {
    fields: Vec<usize>,
    schema: SchemaRef,
    condition: Arc<dyn PhysicalExpr>,
    on_bounds: OnceLock<Option<PruningPredicate>>,
}

impl ScanFilter {
    pub(super) fn new(scan: &Scan, condition: &Arc<dyn PhysicalExpr>) -> Self {
        let (fields, schema) = (scan.filter_fields.clone(), Arc::clone(&scan.filter_schema));
        Self {
            fields,
            schema,
            condition: Arc::clone(condition),
            on_bounds: OnceLock::new(),
        }
    }
}

impl RowFilter for ScanFilter {
    fn fields(&self) -> &[usize] {
        &self.fields
    }

    fn keep(&self, columns: &[ArrayRef], rows: usize) -> Result<BooleanArray> {
        let kept = evaluate(
            std::slice::from_ref(&self.condition),
            &batch(&self.schema, columns.to_vec(), rows)?,
        )?;
        Ok(cast(&kept[0], &DataType::Boolean)?.to_data().into())
    }

    fn may_match(&self, bounds: &[Bounds]) -> Vec<bool> {
        let groups = Groups {
            schema: &self.schema,
            bounds,
        };
        let build = || {
            PruningPredicateBuilder::new()
                .with_file_schema(Arc::clone(&self.schema))
                .try_build(Arc::clone(&self.condition))
                .ok()
        };
        let pruned = self
            .on_bounds
            .get_or_init(build)
            .as_ref()
            .and_then(|predicate| predicate.prune(&groups).ok());
        pruned.unwrap_or_else(|| vec![true; groups.num_containers()])
    }
}

struct Groups<'a> {
    schema: &'a SchemaRef,
    bounds: &'a [Bounds],
}

impl Groups<'_> {
    fn of(&self, column: &Column) -> Option<&Bounds> {
        self.bounds.get(self.schema.index_of(&column.name).ok()?)
    }
}

impl PruningStatistics for Groups<'_> {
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
