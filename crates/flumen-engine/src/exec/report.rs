//! What a task leaves for the driver.

use std::collections::BTreeMap;

use flumen_graph::{Error, Result};
use flumen_schemes::Outcome;
use flumen_taps::{Address, BlockHash, Stored, Taps};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Fault, Task};

/// Where one operator leaves its reports. A task that runs again replaces its own, so it counts once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Desk {
    pub(crate) folder: Address,
    pub(crate) id: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    /// The number of the task that left it.
    #[serde(skip)]
    pub(crate) task: usize,
    /// What to add, wrapping, to the splits in `all_bad`, which an earlier run may have numbered.
    #[serde(skip)]
    pub(crate) split_shift: u32,
    /// The rows that came in.
    pub(crate) rows: u64,
    pub(crate) bad_rows: u64,
    pub(crate) first_bad: Option<Fault>,
    /// A [`Fault`] per line, as JSON.
    pub(crate) all_bad: Option<Stored>,
    pub(crate) counters: BTreeMap<String, u64>,
    pub(crate) splits: Vec<SplitReport>,
    pub(crate) files: Vec<WrittenFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SplitReport {
    pub(crate) id: u32,
    pub(crate) outcome: Outcome,
    pub(crate) bytes_read: u64,
    pub(crate) blocks: Option<Vec<BlockHash>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WrittenFile {
    pub(crate) stored: Stored,
    pub(crate) rows: u64,
    /// The `key=value` folders that it belongs in, each with its `/`.
    pub(crate) folders: String,
}

impl Desk {
    fn reports(&self) -> Address {
        self.folder.join(&format!("reports/{}", self.id))
    }

    pub(super) fn leave(&self, task: &Task, report: &Report) -> Result<()> {
        let json = serde_json::to_vec(report).map_err(Error::internal)?;
        task.services
            .taps
            .write(&self.reports().join(&format!("{:08}", task.number)), &json)
    }

    /// The reports that have been left, in the order of their tasks.
    pub(crate) fn collect(&self, taps: &Taps) -> Result<Vec<Report>> {
        let reports = taps.list(&self.reports())?.into_iter().map(|file| {
            let report = serde_json::from_slice(&taps.read(&file.address)?.unwrap_or_default());
            Ok(Report {
                task: file.address.name().parse().map_err(Error::internal)?,
                ..report.map_err(Error::internal)?
            })
        });
        reports.collect()
    }
}

/// A name that no other run of any task has, so that a report and the files that it names always agree.
pub(crate) fn unique_in(folder: &Address) -> Address {
    folder.join(&Uuid::new_v4().simple().to_string())
}
