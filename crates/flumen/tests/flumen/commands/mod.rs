//! What a person sees: the commands around `run`, the terminal, the pictures, the report and the
//! manual.

mod browser;
mod check;
mod init;
mod manual;
mod metrics;
mod pictures;
mod report;
mod running_program;
mod setup;
mod show;
mod support;
mod terminal;
mod watch;
