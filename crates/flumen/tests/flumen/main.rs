//! Flumen as its users meet it: the program in a scratch folder, and the library.
//!
//! With `FLUMEN_TEST_CLUSTER=local:2`, the program runs its flows and queries on that cluster.

mod actions;
mod cascade;
mod cluster;
mod commands;
mod examples;
mod main_job;
mod mistakes;
mod project;
mod queries;
mod standard_sql;
mod steps;
mod traps;
