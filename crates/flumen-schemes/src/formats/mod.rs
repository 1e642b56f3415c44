//! The built-in schemes.

mod arrow;
mod avro;
pub(crate) mod built_in;
mod delimited;
mod feather;
mod fixed;
mod flatbuffer;
mod guarded;
mod ipc_file;
mod json;
mod lines;
mod parquet;
mod row_groups;
mod storable;
mod typed_columns;
mod uuids;
pub(crate) mod workbook;
