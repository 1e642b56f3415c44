//! The `unpivot` step: a row for each of some fields, which are all of one type.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch, StringArray};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_base::Result;
use flumen_graph::{Context, Generated, Generator};

pub(super) struct UnpivotGenerator;

impl Generator for UnpivotGenerator {
    fn results(&self, arguments: &Schema) -> Result<Fields> {
        let value = arguments.field(0).data_type().clone();
        Ok(vec![
            Field::new("name", DataType::Utf8, true),
            Field::new("value", value, true),
        ]
        .into())
    }

    fn generate(&self, rows: &RecordBatch, _: &mut Context) -> Result<Generated> {
        // The column and the row of each output value, in the form that `interleave` takes.
        let cells: Vec<(usize, usize)> = (0..rows.num_rows())
            .flat_map(|row| (0..rows.num_columns()).map(move |column| (column, row)))
            .collect();
        let name = |&(column, _): &(usize, usize)| rows.schema_ref().field(column).name();
        let names = StringArray::from_iter_values(cells.iter().map(name));
        let columns: Vec<&dyn Array> = rows.columns().iter().map(AsRef::as_ref).collect();
        let parents = cells.iter().map(|&(_, row)| row as u32).collect();
        Ok(Generated {
            parents,
            columns: vec![Arc::new(names), interleave(&columns, &cells)?],
        })
    }
}
