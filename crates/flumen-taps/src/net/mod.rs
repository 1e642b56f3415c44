//! What the remote taps share.

mod certificates;
pub(crate) mod http;
mod read_ahead;
pub(crate) mod retry;
pub(crate) mod runtime;
mod spool;
pub(crate) mod tls;

pub use certificates::{CertificateCheck, TrustedCertificates};
pub(crate) use read_ahead::ReadAhead;
pub(crate) use spool::{DownloadCache, SpooledUpload};
