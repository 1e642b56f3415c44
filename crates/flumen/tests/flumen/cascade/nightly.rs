//! `examples/nightly`: from FTP to partitioned Parquet on S3, each night from a machine that starts empty.

use std::fs;
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::reasons;
use super::servers::{FtpServer, PASSWORD, Proxy, Quirks, S3Server, SECRET_KEY};
use crate::project::{ProgramOutput, Project};

struct Servers {
    vendor: FtpServer,
    /// Counts the downloads.
    proxy: Proxy,
    lake: S3Server,
}

impl Servers {
    fn start() -> Self {
        let vendor = FtpServer::start();
        fs::create_dir(vendor.root.path().join("sales")).unwrap();
        Self {
            proxy: Proxy::ftp(vendor.address(), Quirks::default()),
            vendor,
            lake: S3Server::start(),
        }
    }

    /// The vendor's file for a day in July, which is old enough for `settle`.
    fn deliver(&self, day: u64, amount: &str) {
        let path = self
            .vendor
            .root
            .path()
            .join(format!("sales/2024-07-{day:02}.csv"));
        fs::write(
            &path,
            format!("sold_at,shop,amount\n2024-07-{day:02} 09:30:00,Ashby,{amount}\n"),
        )
        .unwrap();
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3600))
            .unwrap();
    }

    fn withdraw(&self, day: u64) {
        fs::remove_file(
            self.vendor
                .root
                .path()
                .join(format!("sales/2024-07-{day:02}.csv")),
        )
        .unwrap();
    }

    /// Runs a command in a folder that has nothing but the pipeline file.
    fn attempt(&self, arguments: &[&str], s3: SocketAddr) -> ProgramOutput {
        let (project, vendor) = (
            Project::new(),
            format!("vendor={}", FtpServer::url("ftp", self.proxy.address())),
        );
        project.put(
            "flumen.yaml",
            include_str!("../../../../../examples/nightly/flumen.yaml"),
        );
        let params = if arguments[0] == "sql" {
            vec![]
        } else {
            vec!["-p", &vendor, "-p", "lake=s3://data"]
        };
        let mut command = project.command(&[arguments, &params].concat());
        let output = command
            .envs(self.vendor.environment())
            .envs(S3Server::environment(s3))
            .output()
            .unwrap();
        assert_eq!(
            project.root().read_dir().unwrap().count(),
            1,
            "it left files on this machine"
        );
        let text = |bytes| String::from_utf8(bytes).unwrap();
        ProgramOutput {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    fn flumen(&self, arguments: &[&str]) -> String {
        let ended = self.attempt(arguments, self.lake.address());
        assert_eq!(ended.status, 0, "{}", ended.stderr);
        ended.stdout
    }

    /// The flows of a run, and the days whose files it fetched.
    #[track_caller]
    fn night(&self) -> (Value, Vec<u64>) {
        let downloads = |day: u64| self.proxy.count(&format!("RETR /sales/2024-07-{day:02}"));
        let before = [1, 2, 3].map(|day| (day, downloads(day)));
        let mut report: Value = serde_json::from_str(&self.flumen(&["run", "--json"])).unwrap();
        let fetched = before
            .into_iter()
            .filter(|&(day, before)| downloads(day) > before);
        (
            report["flows"].take(),
            fetched.map(|(day, _)| day).collect(),
        )
    }

    fn totals(&self) -> String {
        fs::read_to_string(self.lake.root.path().join("data/reports/shops.csv")).unwrap()
    }
}

#[test]
fn it_fetches_only_new_files_and_keeps_the_days_that_the_vendor_has_deleted() {
    let servers = Servers::start();
    [(1, "1.50"), (2, "2.25")]
        .into_iter()
        .for_each(|(day, amount)| servers.deliver(day, amount));
    assert_eq!(servers.night().1, [1, 2]);
    let (flows, fetched) = servers.night();
    assert_eq!(
        (&flows[0]["state"], &flows[1]["state"], fetched),
        (&"skipped".into(), &"skipped".into(), vec![])
    );

    servers.withdraw(1);
    servers.deliver(3, "4.00");
    let (flows, fetched) = servers.night();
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
    assert_eq!(servers.night().1, [2]);
    let days = servers.flumen(&["sql", "SELECT day, amount FROM 's3://data/sales/'"]);
    assert_eq!(
        days,
        "day,amount\n2024-07-01,1.50\n2024-07-02,12.25\n2024-07-03,4.00\n"
    );
    servers.flumen(&["verify"]);

    let stored = Project::new()
        .parts(servers.lake.root.path().join("data"))
        .into_iter();
    for file in stored.chain([servers.lake.root.path().join("data/sales/_flumen.json")]) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(
            !text.contains(PASSWORD) && !text.contains(SECRET_KEY),
            "{file:?}"
        );
    }
}

#[test]
fn through_a_flaky_network_the_result_is_right_or_the_old_one_stays() {
    let servers = Servers::start();
    servers.deliver(1, "1.50");
    servers.night();
    servers.deliver(2, "2.25");
    let ended = servers.attempt(
        &["run"],
        Proxy::flaky_http(servers.lake.address()).address(),
    );
    let (old, new) = (
        "shop,days,revenue\nAshby,1,1.50\n",
        "shop,days,revenue\nAshby,2,3.75\n",
    );
    assert!(
        servers.totals() == new || ended.status == 1 && servers.totals() == old,
        "{}",
        ended.stderr
    );
}
