//! A cluster that is set up by hand.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::nodes::{FLUMEN, PROGRAM, Standing};
use super::sales;
use crate::project::Project;

#[test]
fn certificates_are_private_and_never_replaced() {
    let cluster = Standing::start(&FLUMEN);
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
    let cluster = Standing::start(&FLUMEN);
    let address = cluster.worker().says("listening on ");
    assert!(address.starts_with("127.0.0.1:"), "{address}");
}

#[test]
fn a_node_of_another_build_is_refused() {
    let (project, cluster) = (Project::new(), Standing::start(&FLUMEN));
    for arguments in [
        &["worker", &cluster.address][..],
        &["sql", "SELECT 1", "--cluster", &cluster.address],
    ] {
        cluster
            .member(&PROGRAM, project.root(), arguments)
            .ends_with(2, &["another build", "one executable"]);
    }
}

#[test]
fn a_path_that_a_worker_cannot_reach_is_named() {
    let (project, cluster) = (Project::new(), Standing::start(&FLUMEN));
    let mut worker = cluster.worker();
    let worker = worker.says("listening on ");
    // Each process finds another folder there.
    let query = "SELECT count(*) FROM '/proc/self/cwd/sales.csv'";
    let complaint = format!("the worker at {worker} cannot reach `/proc/self/cwd/sales.csv`");
    cluster
        .drive(project.put("sales.csv", sales(4)), &["sql", query])
        .ends_with(1, &[&complaint, "shared disk"]);
}

#[test]
fn a_workers_error_reads_as_it_does_embedded() {
    let (project, cluster) = (Project::new(), Standing::start(&FLUMEN));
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
        cluster.drive(&project, &["run", "-q"]).wait().stderr,
        embedded.stderr
    );
}

#[test]
fn no_secret_travels_in_a_plan() {
    use std::io::{BufRead, BufReader, Write};

    // A server that has one file, for whoever knows its secret path.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!(
        "http://{}/${{env:TOKEN}}/in.csv",
        listener.local_addr().unwrap()
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let status = if head.concat().contains("/hush/") {
                "200 OK"
            } else {
                "404 Not Found"
            };
            let body = if head.concat().starts_with("HEAD") {
                ""
            } else {
                "n\n7\n"
            };
            let _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nContent-Length: 4\r\nETag: \"1\"\r\nConnection: close\r\n\r\n{body}"
            );
        }
    });
    let (project, cluster) = (Project::new(), Standing::start(&FLUMEN));
    let _worker = cluster.worker();
    let drive = |on: &str| {
        let mut driver =
            project.command(&["sql", &format!("SELECT n FROM '{url}'"), "--cluster", on]);
        super::nodes::Process::start(
            driver
                .env("TOKEN", "hush")
                .env("FLUMEN_CERTIFICATES", cluster.certificates()),
        )
    };
    // Local workers have the driver's environment. The standing one has only its own.
    assert_eq!(drive("local:1").succeeds(), "n\n7\n");
    let refused = drive(&cluster.address).wait();
    assert!(
        refused.status != 0 && refused.stderr.contains("TOKEN") && !refused.stderr.contains("hush"),
        "{}",
        refused.stderr
    );
}
