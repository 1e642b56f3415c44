//! `examples/nightly`: from FTP to partitioned Parquet on S3, each night from a machine that starts
//! empty.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::servers::{FtpServer, PASSWORD, Proxy, Quirks, S3Server, SECRET_KEY};
use super::support::reasons;
use crate::project::{ProgramOutput, TestProject, files_under};

struct NightlyServers {
    vendor: FtpServer,
    /// Stands before the vendor, to count the downloads.
    proxy: Proxy,
    lake: S3Server,
}

struct NightReport {
    /// As `run --json` has them.
    flows: Value,
    /// The days whose files were downloaded.
    fetched: Vec<u64>,
}

impl NightlyServers {
    fn start() -> Self {
        let vendor = FtpServer::start();
        fs::create_dir(vendor.root.path().join("sales")).unwrap();
        Self {
            proxy: Proxy::ftp(vendor.address(), Quirks::default()),
            vendor,
            lake: S3Server::start(),
        }
    }

    /// The vendor's file for a day in July.
    fn file(&self, day: u64) -> PathBuf {
        let name = format!("sales/2024-07-{day:02}.csv");
        self.vendor.root.path().join(name)
    }

    /// Writes a day's file, and makes it old enough for `settle`.
    fn deliver(&self, day: u64, amount: &str) {
        let text = format!("sold_at,shop,amount\n2024-07-{day:02} 09:30:00,Ashby,{amount}\n");
        fs::write(self.file(day), text).unwrap();
        let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
        let file = fs::File::open(self.file(day)).unwrap();
        file.set_modified(an_hour_ago).unwrap();
    }

    fn withdraw(&self, day: u64) {
        fs::remove_file(self.file(day)).unwrap();
    }

    /// Runs a command in a folder that has nothing but the pipeline file.
    fn attempt(&self, arguments: &[&str], s3: SocketAddr) -> ProgramOutput {
        let project = TestProject::new();
        project.put(
            "flumen.yaml",
            include_str!("../../../../../examples/nightly/flumen.yaml"),
        );
        let mut command = project.command(arguments);
        command
            .envs(self.vendor.environment())
            .envs(S3Server::environment(s3));
        if arguments[0] != "sql" {
            let vendor = format!("vendor={}", FtpServer::url("ftp", self.proxy.address()));
            command.args(["-p", &vendor, "-p", "lake=s3://data"]);
        }
        let output = ProgramOutput::of(&mut command);
        let entries = project.root().read_dir().unwrap().count();
        assert_eq!(entries, 1, "the run left files on this machine");
        output
    }

    #[track_caller]
    fn flumen(&self, arguments: &[&str]) -> String {
        self.attempt(arguments, self.lake.address()).expect(0, &[])
    }

    #[track_caller]
    fn night(&self) -> NightReport {
        let downloads = |day: u64| self.proxy.count(&format!("RETR /sales/2024-07-{day:02}"));
        let before = [1, 2, 3].map(|day| (day, downloads(day)));
        let mut report: Value = serde_json::from_str(&self.flumen(&["run", "--json"])).unwrap();
        let fetched = before
            .into_iter()
            .filter(|&(day, before)| downloads(day) > before);
        NightReport {
            flows: report["flows"].take(),
            fetched: fetched.map(|(day, _)| day).collect(),
        }
    }

    fn totals(&self) -> String {
        fs::read_to_string(self.lake.root.path().join("data/reports/shops.csv")).unwrap()
    }
}

#[test]
fn a_night_fetches_only_new_files_and_keeps_the_days_that_the_vendor_has_deleted() {
    let servers = NightlyServers::start();
    servers.deliver(1, "1.50");
    servers.deliver(2, "2.25");
    assert_eq!(servers.night().fetched, [1, 2]);
    let NightReport { flows, fetched } = servers.night();
    assert_eq!(flows[0]["state"], "skipped");
    assert_eq!(flows[1]["state"], "skipped");
    assert!(fetched.is_empty(), "{fetched:?}");

    servers.withdraw(1);
    servers.deliver(3, "4.00");
    let NightReport { flows, fetched } = servers.night();
    assert_eq!(fetched, [3]);
    assert!(
        reasons(&flows[0])[0].ends_with("/sales/2024-07-03.csv` is new"),
        "{flows}"
    );
    assert!(
        flows[1]["bytes_reused"].as_u64() > flows[1]["bytes_to_read"].as_u64(),
        "{flows}"
    );
    assert_eq!(servers.totals(), "shop,days,revenue\nAshby,3,7.75\n");

    servers.deliver(2, "12.25");
    assert_eq!(servers.night().fetched, [2]);
    let days = servers.flumen(&["sql", "SELECT day, amount FROM 's3://data/sales/'"]);
    assert_eq!(
        days,
        "day,amount\n2024-07-01,1.50\n2024-07-02,12.25\n2024-07-03,4.00\n"
    );
    servers.flumen(&["verify"]);

    // No secret is stored, in the outputs, their manifests or the state.
    let bucket = servers.lake.root.path().join("data");
    assert!(bucket.join("sales/_flumen.json").exists());
    for file in files_under(&bucket) {
        let bytes = fs::read(bucket.join(&file)).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(
            !text.contains(PASSWORD) && !text.contains(SECRET_KEY),
            "{file:?}"
        );
    }
}

#[test]
fn through_a_flaky_network_the_result_is_right_or_the_old_one_stays() {
    let servers = NightlyServers::start();
    servers.deliver(1, "1.50");
    servers.night();
    servers.deliver(2, "2.25");
    let output = servers.attempt(
        &["run"],
        Proxy::flaky_http(servers.lake.address()).address(),
    );
    let is_old = servers.totals() == "shop,days,revenue\nAshby,1,1.50\n";
    let is_new = servers.totals() == "shop,days,revenue\nAshby,2,3.75\n";
    assert!(
        is_new || (output.status == 1 && is_old),
        "{}",
        output.stderr
    );
}
