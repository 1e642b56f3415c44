//! The TLS of a connection, by libpq's `sslmode`.
//!
//! Only the default differs from libpq's: a server on another machine must prove who it is.

use std::path::Path;
use std::sync::Arc;

use flumen_base::{Error, Result, unknown_name};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use super::options::ConnectOptions;

/// The modes, from the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TlsMode {
    Disable,
    /// TLS only if the server insists.
    Allow,
    Prefer,
    Require,
    VerifyAuthority,
    VerifyFull,
}

impl TlsMode {
    pub(super) fn of(options: &ConnectOptions) -> Result<Self> {
        const NAMES: [(&str, TlsMode); 6] = [
            ("disable", TlsMode::Disable),
            ("allow", TlsMode::Allow),
            ("prefer", TlsMode::Prefer),
            ("require", TlsMode::Require),
            ("verify-ca", TlsMode::VerifyAuthority),
            ("verify-full", TlsMode::VerifyFull),
        ];
        let is_socket = options
            .get("host")
            .is_some_and(|host| host.starts_with('/'));
        let mode = match options.get("sslmode") {
            _ if is_socket => Self::Disable,
            None if options.is_local() => Self::Allow,
            None => Self::VerifyFull,
            Some(name) => match NAMES.iter().find(|(known, _)| *known == name) {
                Some((_, mode)) => *mode,
                None => return Err(unknown_name("`sslmode`", name, NAMES.map(|(name, _)| name))),
            },
        };
        Ok(match mode {
            Self::Require if options.get("sslrootcert").is_some() => Self::VerifyAuthority,
            mode => mode,
        })
    }
}

pub(super) fn client_config(options: &ConnectOptions, mode: TlsMode) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    let mut named = Vec::new();
    if mode >= TlsMode::VerifyAuthority {
        match options.file("sslrootcert", ".postgresql/root.crt") {
            Some(file) if file != Path::new("system") => {
                named = certificates(&file)?;
                roots.add_parsable_certificates(named.iter().cloned())
            }
            // Anybody can get a certificate from a public authority, for a name of their own.
            _ if mode == TlsMode::VerifyAuthority => {
                return Err(Error::mistake("`sslmode=verify-ca` needs `sslrootcert`"));
            }
            _ => roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs),
        };
    }
    #[allow(
        deprecated,
        reason = "`ring` is the provider that the rest of the build uses"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = ModeVerifier {
        mode,
        roots,
        named,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::internal)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let certificate = options.file("sslcert", ".postgresql/postgresql.crt");
    let Some(certificate) = certificate.filter(|_| mode != TlsMode::Disable) else {
        return Ok(builder.with_no_client_auth());
    };
    let key = options.file("sslkey", ".postgresql/postgresql.key");
    let key = key.ok_or_else(|| Error::mistake("`sslcert` needs `sslkey`"))?;
    let key = PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable(&key, error))?;
    let config = builder.with_client_auth_cert(certificates(&certificate)?, key);
    config.map_err(|error| unreadable(&certificate, error))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    all.map_err(|error| unreadable(file, error))
}

fn unreadable(file: &Path, error: impl std::fmt::Display) -> Error {
    Error::io(format!("cannot use `{}`: {error}", file.display()))
}

/// Checks as much of a server's certificate as the mode asks for.
#[derive(Debug)]
struct ModeVerifier {
    mode: TlsMode,
    roots: RootCertStore,
    /// The certificates of `sslrootcert`. The server's own may be one, if it is self-signed.
    named: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ModeVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= TlsMode::VerifyAuthority {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let all = self.algorithms.all;
            match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, all) {
                // OpenSSL marks a self-signed certificate as an authority's, which `rustls` refuses
                // from a server. The dates have been checked by then.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                    if self.named.contains(certificate) => {}
                signed => signed?,
            }
            if self.mode == TlsMode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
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
