//! The certificates by which the nodes of one cluster know each other.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use flumen_graph::{Error, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use serde::{Deserialize, Serialize};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// Every node goes by this name, so a certificate holds wherever the node runs.
const NODE_NAME: &str = "flumen-node";
const FILES: [&str; 3] = ["authority.pem", "node.pem", "node.key"];

/// A cluster's authority, and a certificate that it signed, with its key. Whoever has these can run any program on
/// the cluster's workers.
#[derive(Clone)]
pub struct Credentials(pub(crate) Pems);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Pems {
    authority: String,
    certificate: String,
    key: String,
}

impl Credentials {
    /// Those of a new cluster. The authority's own key is thrown away, so nothing else can ever be signed.
    pub fn generate() -> Result<Self> {
        let generate = || {
            let mut authority = CertificateParams::default();
            authority
                .distinguished_name
                .push(DnType::CommonName, "Flumen cluster");
            authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

            let (mut node, key) = (
                CertificateParams::new([NODE_NAME.into()])?,
                KeyPair::generate()?,
            );
            node.distinguished_name.push(DnType::CommonName, NODE_NAME);
            node.extended_key_usages = vec![
                ExtendedKeyUsagePurpose::ServerAuth,
                ExtendedKeyUsagePurpose::ClientAuth,
            ];
            let certificate = node.signed_by(&key, &authority)?.pem();
            Ok(Self(Pems {
                authority: authority.pem(),
                certificate,
                key: key.serialize_pem(),
            }))
        };
        generate().map_err(|error: rcgen::Error| Error::internal(error))
    }

    /// Writes them where only this user can read them. It replaces no file.
    pub fn save(&self, folder: &Path) -> Result<()> {
        if FILES.iter().any(|name| folder.join(name).exists()) {
            return Err(Error::mistake(format!(
                "`{}` already holds a cluster's certificates",
                folder.display()
            ))
            .with_hint("remove them first, or name another folder with `--certificates`"));
        }
        let Pems {
            authority,
            certificate,
            key,
        } = &self.0;
        let save = || -> io::Result<()> {
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            FILES
                .iter()
                .zip([authority, certificate, key])
                .try_for_each(|(name, pem)| {
                    let mut file = OpenOptions::new()
                        .write(true)
                        .create_new(true)
                        .mode(0o600)
                        .open(folder.join(name))?;
                    file.write_all(pem.as_bytes())
                })
        };
        save()
            .map_err(|error| Error::io(format!("cannot write to `{}`: {error}", folder.display())))
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(folder: &Path) -> Result<Self> {
        let unusable = |path: &Path, why: String| {
            Error::mistake(format!(
                "cannot use the cluster's certificates in `{}`: {why}",
                path.display()
            ))
            .with_hint("`flumen cluster init` makes them, once; copy that folder to every node")
        };
        let [authority, certificate, key] = FILES.map(|name| {
            fs::read_to_string(folder.join(name))
                .map_err(|why| unusable(folder, format!("{name}: {why}")))
        });
        let loaded = Self(Pems {
            authority: authority?,
            certificate: certificate?,
            key: key?,
        });
        match tonic::transport::Server::builder().tls_config(loaded.server()) {
            Ok(_) => Ok(loaded),
            Err(error) => Err(unusable(folder, crate::link::root_cause(&error))),
        }
    }

    pub(crate) fn server(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(self.identity())
            .client_ca_root(Certificate::from_pem(&self.0.authority))
    }

    pub(crate) fn client(&self) -> ClientTlsConfig {
        let authority = Certificate::from_pem(&self.0.authority);
        ClientTlsConfig::new()
            .identity(self.identity())
            .ca_certificate(authority)
            .domain_name(NODE_NAME)
    }

    fn identity(&self) -> Identity {
        Identity::from_pem(&self.0.certificate, &self.0.key)
    }
}
