//! The tap for S3, and for other stores that speak its protocol.

mod replies;
mod tap;
mod transport;
mod upload;

pub(crate) use tap::S3Tap;
