//! The TLS of a connection, by libpq's `sslmode`.
//!
//! Only the default differs from libpq's: a server on another machine must prove who it is.

use std::path::Path;

use flumen_base::{Error, Result, unknown_name};
use flumen_taps::{CertificateCheck, TrustedCertificates};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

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
    let check = match mode {
        TlsMode::VerifyFull => CertificateCheck::TrustedForName,
        TlsMode::VerifyAuthority => CertificateCheck::Trusted,
        _ => CertificateCheck::None,
    };
    let mut trusted = TrustedCertificates::none();
    match options.file("sslrootcert", ".postgresql/root.crt") {
        _ if check == CertificateCheck::None => {}
        Some(file) if file != Path::new("system") => {
            if !trusted.add(certificates(&file)?) {
                return Err(unreadable(&file, "it holds no PEM certificate"));
            }
        }
        // Anybody can get a certificate from a public authority, for a name of their own.
        _ if check == CertificateCheck::Trusted => {
            return Err(Error::mistake("`sslmode=verify-ca` needs `sslrootcert`"));
        }
        _ => trusted = TrustedCertificates::system(),
    }
    let builder = trusted.client(check).map_err(Error::internal)?;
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
