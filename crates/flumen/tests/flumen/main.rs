//! Flumen as its users meet it: the program in a scratch folder, and the library.
//!
//! With `FLUMEN_TEST_CLUSTER=local:2`, the program runs its flows and queries on that cluster.

mod actions;
mod between_flows;
mod cascade;
mod cluster;
mod commands;
mod documented_names;
mod exact_values;
mod examples;
mod function_page;
mod generated;
mod golden;
mod join_order;
mod large_flows;
mod main_job;
mod members;
mod mistakes;
mod project;
mod projects;
mod queries;
mod query_forms;
mod scans_and_writes;
mod sheets;
mod snapshots;
mod sqllogic;
mod steps;
mod tables;
mod traps;

/// The program's allocator. Planning, which most tests spend their time on, is much quicker with it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
