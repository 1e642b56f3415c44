//! The certificates by which the nodes of one cluster know each other.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use flumen_base::{Error, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use serde::{Deserialize, Serialize};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, Server, ServerTlsConfig};

use crate::errors::root_cause;

/// Every node goes by this name, so that one certificate is valid wherever a node runs.
const NODE_NAME: &str = "flumen-node";

const AUTHORITY_FILE: &str = "authority.pem";
const CERTIFICATE_FILE: &str = "node.pem";
const KEY_FILE: &str = "node.key";

/// A cluster's certificate authority, and a certificate that the authority signed, with its key.
///
/// Whoever has these can run any program on the cluster's workers.
#[derive(Clone)]
pub struct Credentials(pub(crate) PemBundle);

/// The contents of [`Credentials`] as PEM text. Only this private type serialises, so that a user's
/// program cannot write the key out by accident.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PemBundle {
    authority: String,
    certificate: String,
    key: String,
}

impl Credentials {
    /// Makes the credentials of a new cluster. The authority's own key is thrown away, so that no
    /// other certificate can ever be signed.
    pub fn generate() -> Result<Self> {
        PemBundle::generate().map(Self).map_err(Error::internal)
    }

    /// Writes the credentials to files that only this user can read. No file is replaced.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let files = self.0.files();
        if files.iter().any(|(name, _)| folder.join(name).exists()) {
            return Err(Error::mistake(format!(
                "`{}` already holds a cluster's certificates",
                folder.display()
            ))
            .with_hint("remove them first, or name another folder with `--certificates`"));
        }
        write_private_files(folder, &files)
            .map_err(|error| Error::io(format!("cannot write to `{}`: {error}", folder.display())))
    }

    /// Reads the files that [`save`](Self::save) wrote.
    pub fn load(folder: &Path) -> Result<Self> {
        let unusable = |why: String| {
            Error::mistake(format!(
                "cannot use the cluster's certificates in `{}`: {why}",
                folder.display()
            ))
            .with_hint("`flumen cluster init` makes them, once; copy that folder to every node")
        };
        let read = |name: &str| {
            fs::read_to_string(folder.join(name)).map_err(|why| unusable(format!("{name}: {why}")))
        };
        let credentials = Self(PemBundle {
            authority: read(AUTHORITY_FILE)?,
            certificate: read(CERTIFICATE_FILE)?,
            key: read(KEY_FILE)?,
        });
        // Configuring a server parses the files, so a damaged one is reported here by its folder.
        match Server::builder().tls_config(credentials.server_config()) {
            Ok(_) => Ok(credentials),
            Err(error) => Err(unusable(root_cause(&error))),
        }
    }

    pub(crate) fn server_config(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(self.identity())
            .client_ca_root(Certificate::from_pem(&self.0.authority))
    }

    pub(crate) fn client_config(&self) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .identity(self.identity())
            .ca_certificate(Certificate::from_pem(&self.0.authority))
            .domain_name(NODE_NAME)
    }

    fn identity(&self) -> Identity {
        Identity::from_pem(&self.0.certificate, &self.0.key)
    }
}

impl PemBundle {
    fn generate() -> Result<Self, rcgen::Error> {
        let mut authority = CertificateParams::default();
        authority
            .distinguished_name
            .push(DnType::CommonName, "Flumen cluster");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

        let mut node = CertificateParams::new([NODE_NAME.into()])?;
        node.distinguished_name.push(DnType::CommonName, NODE_NAME);
        node.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        let key = KeyPair::generate()?;
        Ok(Self {
            authority: authority.pem(),
            certificate: node.signed_by(&key, &authority)?.pem(),
            key: key.serialize_pem(),
        })
    }

    /// The name and the text of each file.
    fn files(&self) -> [(&str, &str); 3] {
        [
            (AUTHORITY_FILE, &self.authority),
            (CERTIFICATE_FILE, &self.certificate),
            (KEY_FILE, &self.key),
        ]
    }
}

fn write_private_files(folder: &Path, files: &[(&str, &str)]) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    for (name, text) in files {
        let mut file = OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(folder.join(name))?;
        file.write_all(text.as_bytes())?;
    }
    Ok(())
}
