//! The `explode` step: a row for each element of a list.

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_base::{Error, Result};
use flumen_graph::{Context, Generated, Generator, type_name};

pub(super) struct ExplodeGenerator;

impl Generator for ExplodeGenerator {
    fn results(&self, arguments: &Schema) -> Result<Fields> {
        let field = arguments.field(0);
        match field.data_type() {
            DataType::List(element) => {
                Ok(vec![Field::new(field.name(), element.data_type().clone(), true)].into())
            }
            other => Err(Error::mistake(format!(
                "`{}` is {}, not a list",
                field.name(),
                type_name(other)
            ))
            .with_hint("`split` makes rows of a text")),
        }
    }

    fn generate(&self, rows: &RecordBatch, _: &mut Context) -> Result<Generated> {
        let lists = rows.column(0).as_list::<i32>();
        let mut parents = Vec::new();
        let mut elements = Vec::new();
        for (row, [start, end]) in lists.value_offsets().array_windows().enumerate() {
            if lists.is_valid(row) {
                elements.extend(*start as u32..*end as u32);
                parents.resize(elements.len(), row as u32);
            }
        }
        Ok(Generated {
            parents,
            columns: vec![take(lists.values(), &UInt32Array::from(elements), None)?],
        })
    }
}
