//! What a task is told about a sink.

use arrow::datatypes::SchemaRef;
use flumen_schemes::Format;
use flumen_taps::Address;
use serde::{Deserialize, Serialize};

/// Where and how tasks write the rows of one sink. No reader sees these files until the driver
/// commits them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteTarget {
    /// The sink's path, as the flow names it.
    pub name: String,
    /// The hidden folder that the files go to.
    pub staging: Address,
    /// The files' format.
    pub format: Format,
    /// The files' fields, which leave out those of `partition_by`.
    pub fields: SchemaRef,
    /// Whether the files are fragments, which the driver joins into one.
    pub fragments: bool,
    /// The fields that become `key=value` folders.
    pub partition_by: Vec<String>,
}
