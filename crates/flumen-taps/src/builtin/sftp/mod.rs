//! The tap for SFTP, at version 3 of the protocol, which every server speaks.
//!
//! `russh` carries the SSH connection. The SFTP packets on it are Flumen's own, because handles and
//! names are bytes, and `russh-sftp` damages those that are not UTF-8.

mod channel;
mod connect;
mod errors;
mod known_hosts;
mod login;
mod packets;
mod session;
mod tap;
mod transfer;

pub(crate) use tap::SftpTap;
