//! The tap for FTP and FTPS.

mod connect;
mod errors;
mod listing;
mod pool;
mod session;
mod tap;

pub(crate) use tap::FtpTap;
