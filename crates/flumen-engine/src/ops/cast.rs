//! `cast`: a value that would change is a bad row.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::{can_cast_types, cast};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_graph::{Context, Error, Function, Result, type_name};
use flumen_schemes::{Spelling, convert};

pub(super) struct Cast(pub(super) DataType);

impl Function for Cast {
    fn results(&self, arguments: &Schema) -> Result<Fields> {
        let (field, to) = (arguments.field(0), &self.0);
        let from = field.data_type();
        // Arrow would take a number for days or microseconds since 1970.
        let reinterprets =
            from.is_numeric() && to.is_temporal() || from.is_temporal() && to.is_numeric();
        if reinterprets || !can_cast_types(from, to) {
            return Err(Error::mistake(format!(
                "`{}` is {}, which cannot be cast to {}",
                field.name(),
                type_name(from),
                type_name(to)
            ))
            .with_hint("compute the value that you mean with `derive`"));
        }
        Ok(vec![Field::new(field.name(), to.clone(), true)].into())
    }

    fn call(&self, rows: &RecordBatch, context: &mut Context) -> Result<Vec<ArrayRef>> {
        let (values, to) = (rows.column(0), &self.0);
        let (converted, failed) = match values.as_string_opt() {
            Some(text) => convert(text, to, &Spelling::default())?,
            None => {
                let converted = cast(values, to)?;
                // A float is approximate and a date is a timestamp's day: nobody expects those to come back.
                let may_round = to.is_floating()
                    || to.is_string()
                    || *to == DataType::Date32
                    || values.data_type().is_null();
                let failed = if may_round {
                    (0..values.len())
                        .filter(|&row| {
                            converted.is_null(row)
                                && values
                                    .logical_nulls()
                                    .is_none_or(|nulls| nulls.is_valid(row))
                        })
                        .collect()
                } else {
                    distinct(values, &cast(&converted, values.data_type())?)?
                        .values()
                        .set_indices()
                        .collect()
                };
                (converted, failed)
            }
        };
        for row in failed {
            context.reject(row, format!("the value does not fit {}", type_name(to)));
        }
        Ok(vec![converted])
    }
}
