//! Which certificates a client accepts, in a handshake through memory.

use std::sync::Arc;

use flumen_taps::CertificateCheck::{self, Trusted, TrustedForName};
use flumen_taps::TrustedCertificates;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConnection, Connection, ServerConfig, ServerConnection};

const NAME: &str = "db.example";

struct ServerIdentity {
    certificate: CertificateDer<'static>,
    key: KeyPair,
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "issuer");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate that ends in this year. One that signs itself is marked as OpenSSL would mark it.
fn identity(issuer: Option<&CertifiedIssuer<'_, KeyPair>>, last_year: i32) -> ServerIdentity {
    let mut params = CertificateParams::new([NAME.to_owned()]).unwrap();
    params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    let key = KeyPair::generate().unwrap();
    let certificate = match issuer {
        Some(issuer) => params.signed_by(&key, issuer),
        None => {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.self_signed(&key)
        }
    };
    let certificate = certificate.unwrap().der().clone();
    ServerIdentity { certificate, key }
}

fn is_accepted(
    server: &ServerIdentity,
    named: &CertificateDer<'static>,
    check: CertificateCheck,
    host: &'static str,
) -> bool {
    let mut trusted = TrustedCertificates::none();
    assert!(trusted.add(vec![named.clone()]));
    let client = trusted.client(check).unwrap().with_no_client_auth();
    let key = PrivatePkcs8KeyDer::from(server.key.serialize_der());
    let server = ServerConfig::builder_with_provider(Arc::clone(client.crypto_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![server.certificate.clone()], key.into())
        .unwrap();
    let client = ClientConnection::new(Arc::new(client), host.try_into().unwrap());
    let mut sender = Connection::from(client.unwrap());
    let mut receiver = Connection::from(ServerConnection::new(Arc::new(server)).unwrap());
    while sender.is_handshaking() || receiver.is_handshaking() {
        let mut bytes = Vec::new();
        while sender.wants_write() {
            sender.write_tls(&mut bytes).unwrap();
        }
        receiver.read_tls(&mut bytes.as_slice()).unwrap();
        if receiver.process_new_packets().is_err() {
            return false;
        }
        std::mem::swap(&mut sender, &mut receiver);
    }
    true
}

#[test]
fn a_server_is_trusted_by_its_authority_or_by_its_own_certificate() {
    let issuer = authority();
    let issued = identity(Some(&issuer), 2999);
    let self_signed = identity(None, 2999);
    let trusted = [
        (&issued, issuer.der()),
        (&issued, &issued.certificate),
        (&self_signed, &self_signed.certificate),
    ];
    for (server, named) in trusted {
        assert!(is_accepted(server, named, TrustedForName, NAME));
        assert!(!is_accepted(server, named, TrustedForName, "other.example"));
        assert!(is_accepted(server, named, Trusted, "other.example"));
    }
}

#[test]
fn a_named_certificate_vouches_for_no_other_of_its_kind() {
    let issuer = authority();
    for issuer in [Some(&issuer), None] {
        let (server, other) = (identity(issuer, 2999), identity(issuer, 2999));
        let accepts = |check| is_accepted(&server, &other.certificate, check, NAME);
        assert!(!accepts(Trusted));
        assert!(accepts(CertificateCheck::None));
    }
}

#[test]
fn a_named_certificate_expires() {
    let issuer = authority();
    for issuer in [Some(&issuer), None] {
        let server = identity(issuer, 2001);
        assert!(!is_accepted(&server, &server.certificate, Trusted, NAME));
    }
}
