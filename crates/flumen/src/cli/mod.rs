//! The command line. Data goes to standard output, and everything else to standard error.
//!
//! `app` parses the `args` and calls one of the `commands`. Most of those start by opening the
//! `project`. They print data through `output`, and messages through the `console`.
//!
//! To add a command, give it a variant in `args`, a file in `commands`, a line in `app`, and
//! examples in `help`.

mod app;
mod args;
#[cfg(feature = "cluster")]
mod cluster_args;
mod commands;
mod config;
mod console;
mod diagnostic;
pub mod embedding;
mod events;
mod help;
mod output;
mod parse;
mod preview;
mod progress;
mod project;
mod screen;
mod signals;
mod starter;
mod table;

pub use app::App;
