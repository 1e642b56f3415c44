//! Whom to trust. Certificates are always verified.

use std::io;
use std::sync::{Arc, LazyLock};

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
    for variable in ["FLUMEN_CA_FILE"]
        .into_iter()
        .chain((server.scheme == "s3").then_some("AWS_CA_BUNDLE"))
    {
        let Some(file) = server.variable(variable) else {
            continue;
        };
        let certificates =
            CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let fault = |error| {
            io::Error::other(format!(
                "`{variable}` names `{file}`, which cannot be read: {error}"
            ))
        };
        roots.add_parsable_certificates(certificates.map_err(fault)?);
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

/// The error for a failed handshake, if that is what `error` is.
pub(crate) fn refusal(mut error: &io::Error) -> Option<io::Error> {
    while let Some(inner) = error.get_ref()?.downcast_ref() {
        error = inner;
    }
    let refusal = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(fault) => {
            flumen_base::Error::io(format!("the server's certificate is not trusted: {fault}"))
                .with_hint("if it comes from your own authority, set `FLUMEN_CA_FILE` to that authority's PEM file")
        }
        other => flumen_base::Error::io(format!("TLS failed: {other}")),
    };
    Some(refusal.into())
}
