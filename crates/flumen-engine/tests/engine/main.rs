//! The engine through its library interface.

mod counting;
mod interpreter;
mod join_keys;
mod joins;
mod numbered_keys;
mod operations;
mod random_flows;
mod spilling;
mod support;
