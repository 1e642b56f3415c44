//! The rows of a query, as text that can be compared, or why it has none.

use std::fs::File;
use std::path::Path;
use std::sync::{LazyLock, mpsc};
use std::thread;
use std::time::Duration;

use flumen::Error;
use flumen::arrow::array::{Array, RecordBatch};
use flumen::arrow::datatypes::DataType;
use flumen::arrow::ipc::reader::FileReader;
use flumen::arrow::util::display::array_value_to_string;
use flumen::prelude::*;
use regex::Regex;

use super::scope::GeneratedQuery;

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Each value is `None` if it is null.
pub type AnswerRows = Vec<Vec<Option<String>>>;

/// Why a query has no answer that can be trusted.
#[derive(Debug, PartialEq)]
pub enum Finding {
    Refused(String),
    Fault(String),
}

impl Finding {
    pub fn of_error(is_mistake: bool, message: &str) -> Self {
        if is_mistake && is_clear(message) {
            Self::Refused(message.into())
        } else {
            Self::Fault(format!("failed: {message}"))
        }
    }
}

/// Whether a text has none of the marks of Rust's dumps and DataFusion's plans.
pub fn is_clear(text: &str) -> bool {
    static LEAK: LazyLock<Regex> = LazyLock::new(|| {
        let marks = r"[a-z]Exec\b|[a-z] \{ [a-z_]+:|\b(Some|Utf8|Int64|Field|List|Struct|Exact)\(|__flumen|DataFusion|\bbug\b";
        Regex::new(marks).unwrap()
    });
    !LEAK.is_match(text)
}

/// The query runs on a thread of its own, so that one that hangs can be named.
pub fn answer(engine: &Engine, query: &GeneratedQuery) -> Result<AnswerRows, Error> {
    let (sender, receiver) = mpsc::channel();
    let engine = engine.clone();
    let pipe = query.pipe();
    thread::spawn(move || {
        let batches = pipe.batches(&engine);
        sender.send(batches.and_then(Iterator::collect::<Result<Vec<_>, _>>))
    });
    match receiver.recv_timeout(TIME_LIMIT) {
        Ok(batches) => Ok(rows_of(&batches?, query.is_ordered)),
        Err(reason) => panic!("{reason}: {}", query.sql),
    }
}

/// The rows of an Arrow file.
pub fn rows_of_file(path: &Path, is_ordered: bool) -> AnswerRows {
    let reader = FileReader::try_new(File::open(path).unwrap(), None).unwrap();
    rows_of(&Vec::from_iter(reader.map(Result::unwrap)), is_ordered)
}

/// Unless `is_ordered`, the rows are sorted, since their order is not promised.
fn rows_of(batches: &[RecordBatch], is_ordered: bool) -> AnswerRows {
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
