//! The tap for S3, and for other stores that speak its protocol.

mod bucket;
mod credentials;
mod profiles;
mod replies;
mod settings;

pub(super) use replies::S3Dialect;
pub(crate) use settings::connect;
