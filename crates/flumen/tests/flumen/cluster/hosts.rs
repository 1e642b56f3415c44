//! The manual's steps, between three network namespaces that are joined only to each other.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::nodes::{PROGRAM, Process, files};
use super::{KINDS, KINDS_OF_FOUR, sales};
use crate::project::Project;

const HOSTS: [(&str, &str); 3] = [
    ("alpha", "10.0.0.1"),
    ("bravo", "10.0.0.2"),
    ("carol", "10.0.0.3"),
];

/// Each host has a home folder of its own. They are removed when this is dropped.
struct Network(TempDir);

fn namespace(host: &str) -> String {
    format!("flumen-{}-{host}", std::process::id())
}

#[track_caller]
fn ip(arguments: &str) {
    Process::start(Command::new("ip").args(arguments.split(' '))).succeeds();
}

impl Network {
    fn new() -> Self {
        let (network, hub) = (Self(TempDir::new().unwrap()), namespace(HOSTS[0].0));
        HOSTS
            .iter()
            .for_each(|(host, _)| ip(&format!("netns add {}", namespace(host))));
        ip(&format!("-n {hub} link add name switch up type bridge"));
        for (host, address) in HOSTS {
            let own = namespace(host);
            ip(&format!(
                "-n {hub} link add name {host} up master switch type veth peer name eth0 netns {own}"
            ));
            ip(&format!("-n {own} address add {address}/24 dev eth0"));
            ["lo", "eth0"]
                .iter()
                .for_each(|link| ip(&format!("-n {own} link set {link} up")));
            fs::create_dir(network.home(host)).unwrap();
        }
        network
    }

    fn home(&self, host: &str) -> PathBuf {
        self.0.path().join(host)
    }

    fn start(&self, host: &str, project: &Project, arguments: &str) -> Process {
        let mut command = Command::new("ip");
        command
            .args(["netns", "exec", &namespace(host)])
            .arg(&*PROGRAM)
            .args(arguments.split(' '));
        command
            .env("HOME", self.home(host))
            .env("TMPDIR", self.home(host))
            .current_dir(project.root());
        Process::start(
            command
                .env_remove("XDG_CONFIG_HOME")
                .env_remove("FLUMEN_CERTIFICATES"),
        )
    }

    /// What `rsync -aR` does.
    fn copy(&self, from: &str, folder: &str, to: &str) {
        for file in files(&self.home(from).join(folder)) {
            let copy = self
                .home(to)
                .join(file.strip_prefix(self.home(from)).unwrap());
            fs::create_dir_all(copy.parent().unwrap())
                .and_then(|()| fs::copy(file, copy))
                .unwrap();
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for (host, _) in HOSTS {
            let _ = Command::new("ip")
                .args(["netns", "delete", &namespace(host)])
                .status();
        }
    }
}

#[test]
#[ignore = "it needs root and iproute2"]
fn the_manuals_steps_work_between_three_hosts() {
    let (network, project, mut nodes) = (Network::new(), Project::new(), Vec::new());
    project.put("sales.csv", sales(4)).flow(KINDS);
    let steps = include_str!("../../../../../docs/clusters.md")
        .lines()
        .filter_map(|line| line.split_once("$ "));
    for (host, step) in steps {
        if let Some((folder, to)) = step
            .strip_prefix("rsync -aR ~/./")
            .and_then(|rest| rest.split_once(' '))
        {
            network.copy(host, folder, to.trim_end_matches(':'));
            continue;
        }
        let arguments = step.strip_prefix("flumen ").unwrap();
        let mut process = network.start(host, &project, arguments);
        if arguments.contains("--listen") {
            process.says("listening on ");
            nodes.push(process);
        } else {
            process.succeeds();
        }
    }
    assert_eq!(
        (nodes.len(), project.text("kinds.csv").as_str()),
        (3, KINDS_OF_FOUR)
    );

    network
        .start("bravo", &project, "worker 10.0.0.1:7411")
        .ends_with(2, &["loopback", "--listen"]);
    // A host that falls silent, as one that loses power does, while the scheduler still counts on it.
    ip(&format!("-n {} link set eth0 down", namespace("carol")));
    project.put("sales.csv", sales(3));
    network
        .start(
            "alpha",
            &project,
            "run --cluster 10.0.0.1:7411 --parallelism 8",
        )
        .succeeds();
    assert_eq!(project.text("kinds.csv"), "shop,kinds\ns0,1\ns1,2\ns2,3\n");
}
