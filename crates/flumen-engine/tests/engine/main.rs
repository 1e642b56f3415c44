//! The engine through its library interface.

mod interpreter;
mod joins;
mod numbered_keys;
mod operations;
mod random_flows;
mod spilling;
mod support;
