//! The schemes, driven as the engine drives them.

mod delimited;
mod driver;
mod fast_paths;
mod filter;
mod formats;
mod json;
mod layouts;
mod records;
mod round_trip;
mod stored;
mod tables;
mod values;
mod writer;
mod writing;
