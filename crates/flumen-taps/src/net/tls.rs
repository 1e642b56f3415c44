//! The TLS configuration of the remote taps. Certificates are always verified.

use std::io;
use std::sync::{Arc, LazyLock};

use flumen_base::Error;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::Server;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// Trusts the system's authorities, and those in the PEM files that the environment names.
pub(crate) fn config(server: &Server) -> io::Result<ClientConfig> {
    let mut roots = SYSTEM_ROOTS.clone();
    let mut variables = vec!["FLUMEN_CA_FILE"];
    if server.scheme == "s3" {
        variables.push("AWS_CA_BUNDLE");
    }
    for variable in variables {
        let Some(file) = server.variable(variable) else {
            continue;
        };
        let certificates = CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .map_err(|error| {
                io::Error::other(format!(
                    "`{variable}` names `{file}`, which cannot be read: {error}"
                ))
            })?;
        roots.add_parsable_certificates(certificates);
    }
    #[allow(
        deprecated,
        reason = "`ring` is the provider that the rest of the build uses"
    )]
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

/// If `error` comes from TLS, returns a permanent error that explains it.
pub(crate) fn handshake_error(mut error: &io::Error) -> Option<io::Error> {
    // An I/O error's `source` skips the error that it wraps, so the layers are opened by hand.
    while let Some(inner) = error.get_ref()?.downcast_ref() {
        error = inner;
    }
    let explained = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(reason) => {
            Error::io(format!("the server's certificate is not trusted: {reason}")).with_hint(
                "if it comes from your own authority, set `FLUMEN_CA_FILE` to that authority's \
                 PEM file",
            )
        }
        other => Error::io(format!("TLS failed: {other}")),
    };
    Some(explained.into())
}
