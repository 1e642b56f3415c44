//! Checking a server's key against files in the format of OpenSSH's `known_hosts`.

use std::io;
use std::path::{Path, PathBuf};

use flumen_base::Error;
use ring::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKeyOrCertificate};

use crate::Server;
use crate::local_fs::if_present;

pub(super) const SSH_PORT: u16 = 22;
const FILE_VARIABLE: &str = "FLUMEN_KNOWN_HOSTS";
const SYSTEM_FILE: &str = "/etc/ssh/ssh_known_hosts";

/// What the files say of one server.
pub(super) struct KnownHost {
    host: String,
    port: u16,
    /// The file to which the user should add a key.
    file: PathBuf,
    entries: Vec<Entry>,
}

impl KnownHost {
    pub fn read(server: &Server, host: &str, port: u16) -> io::Result<Self> {
        let files: Vec<PathBuf> = match server.file_setting(FILE_VARIABLE) {
            Some(file) => vec![file],
            None => (server.home_file(".ssh/known_hosts").into_iter())
                .chain([SYSTEM_FILE.into()])
                .collect(),
        };
        let host = host.to_ascii_lowercase();
        let name = match port {
            SSH_PORT => host.clone(),
            _ => format!("[{host}]:{port}"),
        };
        let mut entries = Vec::new();
        for file in &files {
            entries.extend(
                read_entries(file)?
                    .into_iter()
                    .filter(|entry| is_for(entry, &name)),
            );
        }
        Ok(Self {
            host,
            port,
            file: files[0].clone(),
            entries,
        })
    }

    fn keys(&self, marker: Option<Marker>) -> impl Iterator<Item = &KeyData> {
        let entries = self.entries.iter();
        entries
            .filter(move |entry| entry.marker() == marker.as_ref())
            .map(|entry| entry.public_key().key_data())
    }

    /// Whether a key of this algorithm is known. A server has several keys, and shows the first
    /// kind that the client asks for.
    pub fn has_key_for(&self, algorithm: &Algorithm) -> bool {
        let is_rsa = algorithm.clone().is_rsa();
        self.keys(None)
            .any(|key| key.algorithm() == *algorithm || is_rsa && key.is_rsa())
    }

    pub fn has_authority(&self) -> bool {
        self.keys(Some(Marker::CertAuthority)).next().is_some()
    }

    /// Fails unless the server has shown a key that is known, or one that a known authority signed.
    pub fn check(&self, shown: &PublicKeyOrCertificate) -> io::Result<()> {
        let (key, certificate) = match shown {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data(), None),
            PublicKeyOrCertificate::Certificate(certificate) => {
                (certificate.public_key(), Some(certificate))
            }
        };
        let signer = certificate.map(Certificate::signature_key);
        let fingerprint = key.fingerprint(HashAlg::Sha256);
        let file = self.file.display();
        if self
            .keys(Some(Marker::Revoked))
            .any(|revoked| revoked == key || Some(revoked) == signer)
        {
            return Err(
                Error::io(format!("the server's host key, {fingerprint}, is revoked")).into(),
            );
        }
        if self.keys(None).any(|known| known == key)
            || certificate.is_some_and(|certificate| self.is_valid(certificate))
        {
            return Ok(());
        }
        let error = if self.keys(None).next().is_some() {
            Error::io(format!(
                "the server's host key has changed to {fingerprint}"
            ))
            .with_hint(format!(
                "someone may be posing as the server; if its owner confirms that fingerprint, \
                 replace its line in `{file}`"
            ))
        } else {
            Error::io(format!(
                "the server's host key, {fingerprint}, is not known"
            ))
            .with_hint(format!(
                "if its owner confirms that fingerprint, run `ssh-keyscan -p {} {} >> {file}`",
                self.port, self.host
            ))
        };
        Err(error.into())
    }

    fn is_valid(&self, certificate: &Certificate) -> bool {
        let authorities = self.keys(Some(Marker::CertAuthority));
        let fingerprints: Vec<_> = authorities
            .map(|key| key.fingerprint(HashAlg::Sha256))
            .collect();
        certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && (certificate.valid_principals().iter())
                .any(|principal| matches(principal, &self.host))
            && certificate.validate(&fingerprints).is_ok()
    }
}

/// As in OpenSSH, an absent file is empty, and a line that cannot be read is passed over.
fn read_entries(file: &Path) -> io::Result<Vec<Entry>> {
    let bytes = if_present(std::fs::read(file))
        .map_err(|error| io::Error::other(format!("cannot read `{}`: {error}", file.display())))?;
    let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
    let lines = text.trim_start_matches('\u{FEFF}').lines().map(str::trim);
    Ok(lines
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.parse().ok())
        .collect())
}

fn is_for(entry: &Entry, name: &str) -> bool {
    match entry.host_patterns() {
        HostPatterns::HashedName { salt, hash } => {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
            hmac::verify(&key, name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let mut negated = patterns
                .iter()
                .filter_map(|pattern| pattern.strip_prefix('!'));
            patterns.iter().any(|pattern| matches(pattern, name))
                && !negated.any(|pattern| matches(pattern, name))
        }
    }
}

/// Matches a pattern in which only `*` and `?` are special.
fn matches(pattern: &str, name: &str) -> bool {
    let glob = pattern.to_ascii_lowercase().replace('[', "[[]");
    glob::Pattern::new(&glob).is_ok_and(|glob| glob.matches(name))
}
