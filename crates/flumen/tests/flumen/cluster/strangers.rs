//! Only those with the cluster's certificates get in.

use std::fs;

use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request};
use tonic_prost::ProstCodec;

use super::nodes::{FLUMEN, StandingCluster};
use crate::project::TestProject;

/// Whether a node accepts the connection. The call is to a method that does not exist, so the
/// answer "unimplemented" shows that it got past TLS.
async fn gets_in(address: &str, tls: Option<&ClientTlsConfig>) -> bool {
    let endpoint = match tls {
        Some(tls) => Endpoint::from_shared(format!("https://{address}"))
            .unwrap()
            .tls_config(tls.clone())
            .unwrap(),
        None => Endpoint::from_shared(format!("http://{address}")).unwrap(),
    };
    let mut client = tonic::client::Grpc::new(endpoint.connect_lazy());
    let path = PathAndQuery::from_static("/arrow.flight.protocol.FlightService/Nothing");
    client.ready().await.unwrap();
    let answer = client
        .unary(Request::new(()), path, ProstCodec::<(), ()>::default())
        .await;
    answer.is_err_and(|status| status.code() == Code::Unimplemented)
}

#[tokio::test]
async fn a_client_without_the_clusters_certificate_is_turned_away() {
    let ours = StandingCluster::start(&FLUMEN);
    let theirs = StandingCluster::start(&FLUMEN);
    let mut worker = ours.worker();
    let pem = |cluster: &StandingCluster, name: &str| {
        fs::read(cluster.certificates().join(name)).unwrap()
    };
    // Every client trusts the nodes, so that only a node can refuse a connection.
    let anonymous = ClientTlsConfig::new()
        .ca_certificate(Certificate::from_pem(pem(&ours, "authority.pem")))
        .domain_name("flumen-node");
    let member_of = |cluster| {
        anonymous.clone().identity(Identity::from_pem(
            pem(cluster, "node.pem"),
            pem(cluster, "node.key"),
        ))
    };
    for address in [&ours.address, &worker.wait_for_message("listening on ")] {
        assert!(!gets_in(address, None).await);
        assert!(!gets_in(address, Some(&anonymous)).await);
        assert!(!gets_in(address, Some(&member_of(&theirs))).await);
        assert!(gets_in(address, Some(&member_of(&ours))).await);
    }
}

#[test]
fn a_node_of_another_cluster_is_told_why() {
    let project = TestProject::new();
    let ours = StandingCluster::start(&FLUMEN);
    let theirs = StandingCluster::start(&FLUMEN);
    for arguments in [
        &["worker", &ours.address][..],
        &["sql", "SELECT 1", "--cluster", &ours.address],
    ] {
        theirs
            .member(&FLUMEN, project.root(), arguments)
            .ends_with(2, &["other certificates"]);
    }
}
