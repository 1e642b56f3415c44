//! The schemes, driven as the engine drives them.

mod delimited;
mod driver;
mod kernels;
mod layouts;
mod tables;
mod values;
mod writing;
