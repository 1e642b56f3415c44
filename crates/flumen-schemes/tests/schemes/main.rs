//! The schemes, driven as the engine drives them.

mod delimited;
mod driver;
mod fast_paths;
mod formats;
mod json;
mod layouts;
mod round_trip;
mod stored;
mod tables;
mod values;
mod writing;
