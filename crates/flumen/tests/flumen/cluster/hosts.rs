//! The manual's steps, between three network namespaces that are joined only to each other.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::nodes::{CLUSTER_PROGRAM, TestProcess};
use super::sales::{KINDS, KINDS_OF_FOUR, sales};
use crate::project::{TestProject, files_under, test_data};

const HOSTS: [(&str, &str); 3] = [
    ("alpha", "10.0.0.1"),
    ("bravo", "10.0.0.2"),
    ("carol", "10.0.0.3"),
];

/// A namespace and a home folder for each host, which are removed when this is dropped.
struct HostNetwork {
    homes: TempDir,
    /// The switch between the hosts, if it is one that loses frames.
    lossy_switch: Option<TestProcess>,
}

#[track_caller]
fn ip(arguments: &str) {
    TestProcess::start(Command::new("ip").args(arguments.split(' '))).succeeds();
}

impl HostNetwork {
    /// Hosts that are joined by a bridge or, if `is_lossy`, by a switch that delays each frame by
    /// 25 ms and loses 2% of them.
    fn new(is_lossy: bool) -> Self {
        let mut network = Self {
            homes: TempDir::new().unwrap(),
            lossy_switch: None,
        };
        for (host, _) in HOSTS {
            ip(&format!("netns add {}", network.namespace(host)));
        }
        // The first host also holds what joins them all.
        let hub = network.namespace(HOSTS[0].0);
        if is_lossy {
            let mut switch = TestProcess::start(
                Command::new("ip")
                    .args(["netns", "exec", &hub, "python3"])
                    .arg(test_data("flumen/cluster/lossy_switch.py"))
                    .args(["25", "0.02"])
                    .args(HOSTS.map(|(host, _)| host)),
            );
            switch.wait_for_message("ready");
            network.lossy_switch = Some(switch);
        } else {
            ip(&format!("-n {hub} link add name switch up type bridge"));
        }
        for (host, address) in HOSTS {
            let own = network.namespace(host);
            if is_lossy {
                ip(&format!("-n {hub} link set {host} netns {own}"));
                ip(&format!("-n {own} link set {host} name eth0"));
            } else {
                ip(&format!(
                    "-n {hub} link add name {host} up master switch \
                     type veth peer name eth0 netns {own}"
                ));
            }
            ip(&format!("-n {own} address add {address}/24 dev eth0"));
            for link in ["lo", "eth0"] {
                ip(&format!("-n {own} link set {link} up"));
            }
            fs::create_dir(network.home(host)).unwrap();
        }
        network
    }

    fn namespace(&self, host: &str) -> String {
        let unique = self.homes.path().file_name().unwrap().display();
        format!("flumen{unique}-{host}")
    }

    fn home(&self, host: &str) -> PathBuf {
        self.homes.path().join(host)
    }

    fn start(&self, host: &str, project: &TestProject, arguments: &str) -> TestProcess {
        let mut command = Command::new("ip");
        command
            .args(["netns", "exec", &self.namespace(host)])
            .arg(&*CLUSTER_PROGRAM)
            .args(arguments.split(' '))
            .env("HOME", self.home(host))
            .env("TMPDIR", self.home(host))
            .env_remove("XDG_CONFIG_HOME")
            .env_remove("FLUMEN_CERTIFICATES")
            .current_dir(project.root());
        TestProcess::start(&mut command)
    }

    /// Copies a folder from one host's home to another's, as `rsync -aR` does.
    fn copy(&self, from: &str, folder: &str, to: &str) {
        let original = self.home(from).join(folder);
        for file in files_under(&original) {
            let copy = self.home(to).join(folder).join(&file);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(original.join(file), copy).unwrap();
        }
    }
}

impl Drop for HostNetwork {
    fn drop(&mut self) {
        for (host, _) in HOSTS {
            let _ = Command::new("ip")
                .args(["netns", "delete", &self.namespace(host)])
                .status();
        }
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn the_manuals_steps_work_between_three_hosts() {
    let is_lossy = false;
    follow_the_manual(&HostNetwork::new(is_lossy));
}

#[test]
#[ignore = "needs root, iproute2 and python3"]
fn the_manuals_steps_work_with_delay_and_loss() {
    let is_lossy = true;
    let mut network = HostNetwork::new(is_lossy);
    follow_the_manual(&network);
    let switch = network.lossy_switch.as_mut().unwrap();
    switch.wait_for_message("lost a frame");
}

fn follow_the_manual(network: &HostNetwork) {
    let project = TestProject::new();
    project.put("sales.csv", sales(4)).flow(KINDS);

    // The manual writes each step as `HOST$ COMMAND`.
    let steps = include_str!("../../../../../docs/clusters.md")
        .lines()
        .filter_map(|line| line.split_once("$ "))
        .filter(|(host, _)| HOSTS.iter().any(|(known, _)| known == host));
    let mut nodes = Vec::new();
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
            process.wait_for_message("listening on ");
            nodes.push(process);
        } else {
            process.succeeds();
        }
    }
    assert_eq!(nodes.len(), 3);
    assert_eq!(project.text("kinds.csv"), KINDS_OF_FOUR);

    // Every task fetches rows from both workers.
    project.put("sales.csv", sales(200));
    network
        .start("alpha", &project, "run --cluster 10.0.0.1:7411")
        .succeeds();
    let mut shops: Vec<usize> = (0..200).collect();
    shops.sort_by_key(usize::to_string);
    let kinds = shops.iter().map(|shop| format!("s{shop},{}\n", shop + 1));
    assert_eq!(
        project.text("kinds.csv"),
        "shop,kinds\n".to_owned() + &kinds.collect::<String>()
    );

    network
        .start("bravo", &project, "worker 10.0.0.1:7411")
        .ends_with(2, &["loopback", "--listen"]);
    // A host falls silent, as if it had lost power, while the scheduler still counts on it.
    ip(&format!(
        "-n {} link set eth0 down",
        network.namespace("carol")
    ));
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
