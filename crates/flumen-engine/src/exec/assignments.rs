//! Tells each task of a source operator what to read.
//!
//! The lists travel as a table in memory with a partition per task, beneath the operator. A cluster sends
//! each task only its own partition of such a table, however many files there are.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, LargeStringArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::datasource::memory::MemorySourceConfig;
use flumen_graph::{Error, Result};
use futures::TryStreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Plan, Task};
use crate::error::Ours;

pub(crate) fn assign<T: Serialize>(tasks: &[Vec<T>]) -> Result<Plan> {
    let schema = Arc::new(Schema::new(vec![Field::new(
        "assignment",
        DataType::LargeUtf8,
        false,
    )]));
    let partitions = tasks.iter().map(|items| {
        let json = serde_json::to_string(items).map_err(Error::internal)?;
        let column: ArrayRef = Arc::new(LargeStringArray::from(vec![json]));
        Ok(vec![RecordBatch::try_new(
            Arc::clone(&schema),
            vec![column],
        )?])
    });
    Ok(MemorySourceConfig::try_new_exec(
        &partitions.collect::<Result<Vec<_>>>()?,
        Arc::clone(&schema),
        None,
    )
    .ours()?)
}

pub(super) fn assigned<T: DeserializeOwned>(
    task: &Task,
) -> impl Future<Output = Result<Vec<T>>> + use<T> {
    let table = task.input(0);
    async move {
        let row = table?
            .try_next()
            .await?
            .ok_or_else(|| Error::internal("a task has no assignment"))?;
        serde_json::from_str(row.column(0).as_string::<i64>().value(0)).map_err(Error::internal)
    }
}
