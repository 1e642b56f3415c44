//! Each kernel against a reference implementation, on seeded random input.

mod csv;
mod dates;
mod group;
mod numbers;
mod parquet;
mod pattern;
mod random;
mod sort;
mod text;
mod window;
