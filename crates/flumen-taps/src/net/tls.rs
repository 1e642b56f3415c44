//! The TLS configuration of the remote taps. Certificates are always verified.

use std::io;
use std::sync::{Arc, LazyLock};

use flumen_base::Error;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use crate::Server;

const CA_VARIABLE: &str = "FLUMEN_CA_FILE";

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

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
    let mut roots = SYSTEM_ROOTS.clone();
    let mut named = Vec::new();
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
        let (added, _) = roots.add_parsable_certificates(certificates.iter().cloned());
        if added == 0 {
            return Err(io::Error::other(format!(
                "`{setting}` names `{file}`, which holds no PEM certificate"
            )));
        }
        named.extend(certificates);
    }
    #[allow(
        deprecated,
        reason = "`ring` is the provider that the rest of the build uses"
    )]
    let builder =
        ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let verifier = CertificateVerifier {
        roots,
        named,
        algorithms: builder.crypto_provider().signature_verification_algorithms,
    };
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?;
    let builder = builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(builder.with_no_client_auth())
}

/// The usual checks, except that a certificate that the user has named needs no authority.
///
/// OpenSSL marks a self-signed certificate as an authority's, which `rustls` refuses from a server.
#[derive(Debug)]
struct CertificateVerifier {
    roots: RootCertStore,
    named: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for CertificateVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let chain = verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        );
        match chain {
            // The dates are checked before these, so an expired certificate still fails.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::Other(_) | CertificateError::UnknownIssuer,
            )) if self.named.contains(certificate) => {}
            chain => chain?,
        }
        verify_server_name(&parsed, server_name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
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
