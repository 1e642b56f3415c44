//! `explode`: a row per element of a list.

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_graph::{Context, Error, Generated, Generator, Result, type_name};

pub(super) struct Explode;

impl Generator for Explode {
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
        let (mut parents, mut elements) = (Vec::new(), Vec::new());
        for (row, [start, end]) in lists
            .value_offsets()
            .array_windows()
            .enumerate()
            .filter(|(row, _)| lists.is_valid(*row))
        {
            elements.extend(*start as u32..*end as u32);
            parents.resize(elements.len(), row as u32);
        }
        Ok(Generated {
            parents,
            columns: vec![take(lists.values(), &UInt32Array::from(elements), None)?],
        })
    }
}
