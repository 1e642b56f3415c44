//! The engine through its library interface. Every job here makes a round trip through the codec before it runs.

mod interpreter;
mod joins;
mod operations;
mod random_flows;
mod spilling;
mod support;
mod tuned;
