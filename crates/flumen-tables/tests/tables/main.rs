//! Tests of tables, which link no DataFusion.

mod chunks;
mod file_source;
mod history;
mod part_names;
