//! What the remote taps share.

pub(crate) mod http;
mod read_ahead;
pub(crate) mod retry;
pub(crate) mod runtime;
mod spool;
pub(crate) mod tls;

use std::time::Duration;

pub(crate) use read_ahead::ReadAhead;
pub(crate) use spool::{SpooledFile, Spools};

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may be silent. It includes the sending of one part of an upload.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(120);
