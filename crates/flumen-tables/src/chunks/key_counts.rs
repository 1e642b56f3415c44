//! Counters by key, as the rows of a chunk: each has a counter's name and an amount.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{AsArray, StringBuilder, UInt64Array};
use arrow::datatypes::UInt64Type;

use super::chunk::KeyedRows;

/// Some such rows, as they are gathered.
#[derive(Default)]
pub struct KeyCounts {
    codes: Vec<i64>,
    names: StringBuilder,
    amounts: Vec<u64>,
}

impl KeyCounts {
    /// Adds what one counter has counted for the key with this `code`.
    pub fn push(&mut self, code: i64, name: &str, amount: u64) {
        self.codes.push(code);
        self.names.append_value(name);
        self.amounts.push(amount);
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.codes.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.codes.is_empty()
    }

    /// The rows, for a chunk.
    pub fn finish(mut self) -> KeyedRows {
        KeyedRows {
            columns: vec![
                Arc::new(self.names.finish()),
                Arc::new(UInt64Array::from(self.amounts)),
            ],
            codes: self.codes,
        }
    }

    /// Adds the amounts in such `rows` to the `totals` of their counters.
    pub fn add_up(rows: &KeyedRows, totals: &mut BTreeMap<String, u64>) {
        let names = rows.columns[0].as_string::<i32>().iter().flatten();
        for (name, amount) in names.zip(rows.columns[1].as_primitive::<UInt64Type>().values()) {
            match totals.get_mut(name) {
                Some(total) => *total += amount,
                None => drop(totals.insert(name.into(), *amount)),
            }
        }
    }
}
