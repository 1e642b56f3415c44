//! A whole pipeline on each kind of store: its inputs, its outputs and its state are all there.

use std::path::Path;

use flumen_taps::{Address, Taps};
use serde_json::Value;

use super::servers::{GcsStandIn, S3Server, SftpQuirks, SftpServer};
use crate::project::{ProgramOutput, TestProject};

/// The rows of a day, which are enough for several tasks and ranged reads.
const ROWS: u64 = 60_000;

/// A pipeline whose files lie under one URL.
struct RemoteProject {
    project: TestProject,
    root: Address,
    environment: Vec<(String, String)>,
    taps: Taps,
}

impl RemoteProject {
    fn new(url: &str, environment: Vec<(impl Into<String>, String)>) -> Self {
        let environment: Vec<_> = (environment.into_iter())
            .map(|(name, value)| (name.into(), value))
            .collect();
        let root = format!("{url}/{:016x}", rand::random::<u64>());
        let project = TestProject::new();
        project.put(
            "flumen.yaml",
            format!(
                "state: '{root}/state'
flows:
  archive:
    - read: '{root}/in/*.csv'
    - trap: '{root}/bad.csv'
    - write: {{path: '{root}/archive/', format: parquet, partition_by: [day], old: keep}}
  totals:
    - read: '{root}/archive/'
    - group: {{by: [day], aggregate: {{sold: sum(sold)}}}}
    - write: '{root}/totals.csv'
"
            ),
        );
        Self {
            project,
            root: Address::parse(&root, Path::new("/")).unwrap(),
            taps: Taps::with_environment(environment.clone()),
            environment,
        }
    }

    /// On the server that `.ci/servers` names in a variable.
    fn external(variable: &str) -> Self {
        let url = std::env::var(variable).expect("source .ci/servers");
        Self::new(&url, std::env::vars().collect())
    }

    fn deliver(&self, day: u32, sold: u32) {
        let rows: String = (0..ROWS)
            .map(|id| format!("{day},{id},{sold},Ashby Market\n"))
            .collect();
        let text = format!("day,id,sold,shop\n{rows}far,too,many,values,here\n");
        let file = self.root.join(&format!("in/{day}.csv"));
        self.taps.write(&file, text.as_bytes()).unwrap();
    }

    #[track_caller]
    fn flumen(&self, arguments: &[&str]) -> String {
        let mut command = self.project.command(arguments);
        ProgramOutput::of(command.envs(self.environment.clone())).expect(0, &[])
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.taps.read(&self.root.join(name)).unwrap().unwrap()).unwrap()
    }

    fn check_three_nights(&self) {
        self.deliver(1, 1);
        self.deliver(2, 2);
        self.flumen(&["run"]);
        assert_eq!(self.text("totals.csv"), "day,sold\n1,60000\n2,120000\n");

        let report: Value = serde_json::from_str(&self.flumen(&["run", "--json"])).unwrap();
        for flow in 0..2 {
            assert_eq!(report["flows"][flow]["state"], "skipped", "{report}");
        }

        self.taps.remove(&self.root.join("in/1.csv")).unwrap();
        self.deliver(2, 20);
        self.deliver(3, 3);
        self.flumen(&["run"]);
        assert_eq!(
            self.text("totals.csv"),
            "day,sold\n1,60000\n2,1200000\n3,180000\n"
        );
        assert_eq!(self.text("bad.csv").matches("far,too").count(), 3);
        let set_aside = format!(
            "SELECT sum(sold) AS sold FROM '{}/.archive.bak/'",
            self.root
        );
        assert_eq!(self.flumen(&["sql", &set_aside]), "sold\n120000\n");
        self.flumen(&["verify"]);

        let temporary = self
            .root
            .join("**/{.flumen-*,.flumen-*/.*,_flumen.pending.json}");
        assert_eq!(self.taps.list(&temporary).unwrap(), []);
        self.check_delta_table();
        self.taps.remove(&self.root).unwrap();
    }

    /// A Delta table needs the store to refuse a commit whose version is taken.
    fn check_delta_table(&self) {
        let root = &self.root;
        let write = format!("write: {{path: '{root}/lake', format: delta, partition_by: [day]}}");
        self.project.flow(&["read: 'day*.csv'", &write]);
        for day in [1, 2] {
            self.project
                .put(&format!("day{day}.csv"), format!("day,sold\n{day},{day}\n"));
            self.flumen(&["run"]);
        }
        let query = format!("SELECT sum(day * sold) AS n FROM '{root}/lake'");
        assert_eq!(self.flumen(&["sql", &query]), "n\n5\n");
        let taken = root.join(&format!("lake/_delta_log/{:020}.json", 1));
        assert!(!self.taps.create_if_absent(&taken, b"{}").unwrap());
    }
}

#[test]
fn on_s3() {
    let server = S3Server::start();
    RemoteProject::new("s3://data", S3Server::environment(server.address())).check_three_nights();
}

#[test]
fn on_gcs() {
    let server = GcsStandIn::start();
    RemoteProject::new("gs://data", server.environment()).check_three_nights();
}

#[test]
fn on_sftp() {
    let server = SftpServer::start(SftpQuirks::default());
    RemoteProject::new(&SftpServer::url(server.address()), server.environment())
        .check_three_nights();
}

/// Defines a test for each server of `.ci/servers`.
macro_rules! external {
    ($($test:ident: $variable:literal,)*) => {$(
        #[test]
        #[ignore = "needs .ci/servers"]
        fn $test() {
            RemoteProject::external($variable).check_three_nights();
        }
    )*};
}

external! {
    external_azure: "FLUMEN_TEST_AZURE",
    external_ftps: "FLUMEN_TEST_FTPS",
    external_hdfs: "FLUMEN_TEST_HDFS",
    external_s3: "FLUMEN_TEST_S3",
    external_sftp: "FLUMEN_TEST_SFTP",
}

/// A remote Parquet file is known by its version until an archive needs its content.
#[test]
fn a_parquet_file_that_is_renamed_on_s3_is_archived_once() {
    let server = S3Server::start();
    let remote = RemoteProject::new("s3://data", S3Server::environment(server.address()));
    let root = &remote.root;
    let read = format!("read: '{root}/in/'");
    (remote.project).flow(&[&read, "write: {path: archive/, format: csv, old: keep}"]);
    remote
        .project
        .flumen(&["sql", "SELECT 7 AS id", "-o", "made.parquet"]);
    let bytes = std::fs::read(remote.project.root().join("made.parquet")).unwrap();
    for name in ["in/new.parquet", "in/done/1.parquet", "in/new.parquet"] {
        remote.taps.remove(&root.join("in")).unwrap();
        remote.taps.write(&root.join(name), &bytes).unwrap();
        remote.flumen(&["run"]);
        assert_eq!(remote.project.rows("archive"), ["7"], "{name}");
    }
}
