//! The TLS configuration of the remote taps. Certificates are always verified.

use std::io;

use flumen_base::Error;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::certificates::{CertificateCheck, TrustedCertificates};
use crate::Server;

const CA_VARIABLE: &str = "FLUMEN_CA_FILE";

/// A PEM file of certificates to trust.
#[derive(Clone, Copy)]
pub(crate) struct CertificateFile<'a> {
    /// The setting that names the file, for messages.
    pub setting: &'a str,
    pub file: &'a str,
}

/// Trusts the system's authorities, and the certificates in `FLUMEN_CA_FILE` and in `bundle`.
pub(crate) fn config(
    server: &Server,
    bundle: Option<CertificateFile<'_>>,
) -> io::Result<ClientConfig> {
    let mut trusted = TrustedCertificates::system();
    let own = server.setting(CA_VARIABLE).map(|file| CertificateFile {
        setting: CA_VARIABLE,
        file,
    });
    for CertificateFile { setting, file } in own.into_iter().chain(bundle) {
        let certificates = CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| {
                io::Error::other(format!(
                    "`{setting}` names `{file}`, which cannot be read: {error}"
                ))
            })?;
        if !trusted.add(certificates) {
            return Err(io::Error::other(format!(
                "`{setting}` names `{file}`, which holds no PEM certificate"
            )));
        }
    }
    let client = trusted.client(CertificateCheck::TrustedForName);
    Ok(client.map_err(io::Error::other)?.with_no_client_auth())
}

/// If `error` comes from TLS, returns a permanent error that explains it.
pub(crate) fn handshake_error(mut error: &io::Error) -> Option<io::Error> {
    // An I/O error's `source` skips the error that it wraps, so the layers are opened by hand.
    while let Some(inner) = error.get_ref()?.downcast_ref() {
        error = inner;
    }
    let explained = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(reason) => Error::io(format!(
            "the server's certificate is not trusted: {reason}"
        ))
        .with_hint("if it is your own, set `FLUMEN_CA_FILE` to its PEM file or to its authority's"),
        other => Error::io(format!("TLS failed: {other}")),
    };
    Some(explained.into())
}
