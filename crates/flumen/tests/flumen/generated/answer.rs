//! The rows of a query, as text that can be compared.

use flumen::arrow::array::{Array, RecordBatch};
use flumen::arrow::datatypes::DataType;
use flumen::arrow::util::display::array_value_to_string;

/// Each value is `None` if it is null.
pub type AnswerRows = Vec<Vec<Option<String>>>;

/// Unless `is_ordered`, the rows are sorted, since their order is not promised.
pub fn rows_of(batches: &[RecordBatch], is_ordered: bool) -> AnswerRows {
    let mut rows = AnswerRows::new();
    for batch in batches {
        for row in 0..batch.num_rows() {
            let columns = batch.columns().iter();
            rows.push(columns.map(|column| text_of(column, row)).collect());
        }
    }
    if !is_ordered {
        rows.sort();
    }
    rows
}

fn text_of(column: &dyn Array, row: usize) -> Option<String> {
    if column
        .logical_nulls()
        .is_some_and(|nulls| nulls.is_null(row))
    {
        return None;
    }
    let text = array_value_to_string(column, row).unwrap();
    Some(match column.data_type() {
        // The last bits of a sum of floats depend on the order of its terms.
        DataType::Float64 => format!("{:.9}", text.parse::<f64>().unwrap()),
        _ => text,
    })
}
