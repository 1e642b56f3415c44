//! A cluster that is set up by hand.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;

use super::nodes::{CLUSTER_PROGRAM, FLUMEN, StandingCluster, TestProcess};
use super::sales::sales;
use crate::project::TestProject;

#[test]
fn certificates_are_private_and_never_replaced() {
    let cluster = StandingCluster::start(&FLUMEN);
    let key = cluster.certificates().join("node.key");
    let made = fs::read(&key).unwrap();
    assert_eq!(fs::metadata(&key).unwrap().permissions().mode() & 0o077, 0);
    cluster
        .node(&["cluster", "init"])
        .ends_with(2, &["already holds"]);
    assert_eq!(fs::read(&key).unwrap(), made);
    fs::write(&key, "not a key").unwrap();
    cluster
        .node(&["scheduler"])
        .ends_with(2, &["cannot use the cluster's certificates"]);
}

#[test]
fn a_worker_listens_on_loopback_unless_told_otherwise() {
    let cluster = StandingCluster::start(&FLUMEN);
    let address = cluster.worker().wait_for_message("listening on ");
    assert!(address.starts_with("127.0.0.1:"), "{address}");
}

#[test]
fn a_node_of_another_build_is_refused() {
    let project = TestProject::new();
    let cluster = StandingCluster::start(&FLUMEN);
    for arguments in [
        &["worker", &cluster.address][..],
        &["sql", "SELECT 1", "--cluster", &cluster.address],
    ] {
        cluster
            .member(&CLUSTER_PROGRAM, project.root(), arguments)
            .ends_with(2, &["another build", "one executable"]);
    }
}

#[test]
fn a_path_that_a_worker_cannot_reach_is_named() {
    let project = TestProject::new();
    let cluster = StandingCluster::start(&FLUMEN);
    let mut worker = cluster.worker();
    let worker = worker.wait_for_message("listening on ");
    // Each process finds another folder there.
    let query = "SELECT count(*) FROM '/proc/self/cwd/sales.csv'";
    let complaint = format!("the worker at {worker} cannot reach `/proc/self/cwd/sales.csv`");
    cluster
        .driver(project.put("sales.csv", sales(4)), &["sql", query])
        .ends_with(1, &[&complaint, "shared disk"]);
}

#[test]
fn a_workers_error_reads_as_it_does_embedded() {
    let project = TestProject::new();
    let cluster = StandingCluster::start(&FLUMEN);
    let _worker = cluster.worker();
    project.put("sales.csv", sales(9)).flow(&[
        "read: sales.csv",
        "derive: {share: 1 / (amount - 7)}",
        "write: out.csv",
    ]);
    let embedded = cluster
        .member(&FLUMEN, project.root(), &["run", "-q"])
        .wait();
    assert!(
        embedded.stderr.contains("sales.csv, line 44"),
        "{}",
        embedded.stderr
    );
    assert_eq!(
        cluster.driver(&project, &["run", "-q"]).wait().stderr,
        embedded.stderr
    );
}

/// Starts a web server that has one file, for whoever puts `hush` in its path.
fn serve_secret_file() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let status = if head.contains("/hush/") {
                "200 OK"
            } else {
                "404 Not Found"
            };
            let body = if head.starts_with("HEAD") {
                ""
            } else {
                "n\n7\n"
            };
            let headers = "Content-Length: 4\r\nETag: \"1\"\r\nConnection: close\r\n";
            let _ = write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\n{body}");
        }
    });
    address
}

#[test]
fn no_secret_travels_in_a_plan() {
    let server = serve_secret_file();
    let query = format!("SELECT n FROM 'http://{server}/${{env:TOKEN}}/in.csv'");
    let project = TestProject::new();
    let cluster = StandingCluster::start(&FLUMEN);
    let _worker = cluster.worker();
    let run_on = |backend: &str| {
        let mut driver = project.command(&["sql", &query, "--cluster", backend]);
        driver
            .env("TOKEN", "hush")
            .env("FLUMEN_CERTIFICATES", cluster.certificates());
        TestProcess::start(&mut driver)
    };

    // Local workers have the driver's environment. A standing worker has only its own.
    assert_eq!(run_on("local:1").succeeds(), "n\n7\n");
    let refused = run_on(&cluster.address).wait();
    assert_ne!(refused.status, 0);
    assert!(refused.stderr.contains("TOKEN"), "{}", refused.stderr);
    assert!(!refused.stderr.contains("hush"), "{}", refused.stderr);
}
