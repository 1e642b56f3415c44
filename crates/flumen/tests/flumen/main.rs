//! Flumen as its users meet it: the program in a scratch folder, and the library.
//!
//! With `FLUMEN_TEST_CLUSTER=local:2`, the program runs its flows and queries on that cluster.

mod cascade;
mod cluster;
mod main_job;
mod project;
