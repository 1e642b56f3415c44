//! The tap for FTP and FTPS.

mod connect;
mod errors;
mod listing;
mod names;
mod pool;
mod session;
mod tap;
mod transfer;

pub(crate) use tap::FtpTap;
