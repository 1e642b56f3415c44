//! The commands, each in a file of its name.

mod check;
mod clean;
#[cfg(feature = "cluster")]
mod cluster;
mod completions;
mod explain;
mod init;
mod report;
mod run;
mod schema;
mod show;
mod sql;
mod status;
mod verify;
mod watch;

pub(super) use check::check;
pub(super) use clean::clean;
#[cfg(feature = "cluster")]
pub(super) use cluster::cluster;
pub(super) use completions::completions;
pub(super) use explain::explain;
pub(super) use init::init;
pub(super) use report::{last_run_page, report};
pub(super) use run::run;
pub(super) use schema::schema;
pub(super) use show::show;
pub(super) use sql::sql;
pub(super) use status::status;
pub(super) use verify::verify;
pub(super) use watch::watch;
