//! The built-in schemes.

mod arrow;
mod avro;
pub(crate) mod built_in;
mod delimited;
mod fixed;
mod guarded;
mod json;
mod lines;
mod parquet;
mod row_groups;
mod storable;
mod typed_columns;
pub(crate) mod workbook;
