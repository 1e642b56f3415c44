//! Runs that stall, on a store with no conditional write. What they publish must not rest on time.

use std::io;
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use flumen_taps::{Entry, LocalTap, NewFile, Node, Source, Tap, Taps, Version};

use crate::test_store::{TestStore, assert_error};

type StallHook = dyn Fn(&str) + Send + Sync;

/// A local folder that is used like an FTP server. The hook runs before a file gets its name.
#[derive(Clone)]
struct StallingTap(Arc<StallHook>);

fn connect(local: &TestStore, hook: impl Fn(&str) + Send + Sync + 'static) -> TestStore {
    let tap = StallingTap(Arc::new(hook));
    let mut taps = Taps::default();
    taps.register("slow", move |_| Ok(tap.clone()));
    TestStore::with(taps, &format!("slow://server{}", local.root), ())
}

impl Tap for StallingTap {
    fn stat(&self, path: &str) -> io::Result<Option<Node>> {
        LocalTap.stat(path)
    }

    fn list(&self, folder: &str, wanted: &dyn Fn(&str) -> bool) -> io::Result<Vec<Entry>> {
        LocalTap.list(folder, wanted)
    }

    fn open(&self, path: &str, size: u64, version: &Version) -> io::Result<Arc<dyn Source>> {
        LocalTap.open(path, size, version)
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn NewFile>> {
        (self.0)(path);
        LocalTap.create(path)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        (self.0)(to);
        LocalTap.rename(from, to)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        LocalTap.remove(path)
    }

    fn create_marker(&self, path: &str) -> io::Result<()> {
        LocalTap.create_marker(path)
    }
}

#[test]
fn of_two_runs_that_start_together_one_gets_the_lock_however_slow_its_write() {
    let local = TestStore::local();
    let stores = [0, 2500].map(|delay| {
        let store = connect(&local, move |_| {
            std::thread::sleep(Duration::from_millis(delay + 100))
        });
        (store.taps.clone(), store.at("state"))
    });
    let start = Barrier::new(2);
    let locks = std::thread::scope(|scope| {
        let runs = stores.each_ref().map(|(taps, state)| {
            scope.spawn(|| {
                start.wait();
                taps.lock(state, &mut || Err(flumen_base::Error::io("taken")))
            })
        });
        runs.map(|run| run.join().unwrap())
    });
    assert_eq!(locks.iter().flatten().count(), 1);
}

#[test]
fn a_run_that_stalls_past_its_lease_while_it_commits_leaves_no_part_behind() {
    let local = TestStore::local();
    let other = connect(&local, |_| {});
    other.publish_folder("out", &[], &["old"]).unwrap();
    let rival = Mutex::new(Some(
        other.prepare_folder("out", &["old"], &["won"]).unwrap(),
    ));
    let taps = other.taps.clone();
    let root = other.root.clone();
    let stalled = connect(&local, move |path| {
        if !path.ends_with("out/lost") {
            return;
        }
        // The lease runs out, and the other run commits.
        let lease = taps.list(&root.join(".flumen-*.commit")).unwrap().remove(0);
        let bytes = taps.read(&lease.address).unwrap().unwrap();
        let mut record: serde_json::Value = serde_json::from_slice(&bytes).unwrap();
        record["expires"] = 1.into();
        taps.write(&lease.address, record.to_string().as_bytes())
            .unwrap();
        rival.lock().unwrap().take().unwrap().commit().unwrap();
    });
    assert_error(
        stalled.publish_folder("out", &["old"], &["lost"]),
        &["another run"],
    );
    assert_eq!(other.texts("out"), ["old", "won"]);
    other.taps.check_folder(&other.at("out")).unwrap();
    assert_eq!(other.temporary_files(), [""; 0]);
}
