//! The schemes, driven as the engine drives them.

mod delimited;
mod driver;
mod fast_paths;
mod filter;
mod formats;
mod json;
mod json_records;
mod layouts;
mod parquet_columns;
mod random_rows;
mod records;
mod round_trip;
mod stored;
mod tables;
mod typed_files;
mod values;
mod workbooks;
mod write_options;
mod writer;
mod writing;
