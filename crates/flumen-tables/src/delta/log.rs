//! A table's log, and the state that replaying it gives.

use std::collections::{BTreeMap, BTreeSet};

use flumen_base::{Error, Result, parallel_map};
use flumen_taps::{Address, Taps};

use super::actions::{
    AddAction, DomainAction, LogAction, LogicalFile, MetadataAction, ProtocolAction, RemoveAction,
    TransactionAction, now_in_milliseconds, parse_lines, resolve,
};
use super::checkpoint;

const VERSION_DIGITS: usize = 20;
/// How many files of the log are fetched at once.
const THREADS: usize = 16;
/// How long a checkpoint remembers a removed file, unless the table says.
const DEFAULT_RETENTION_MILLISECONDS: i64 = 7 * 24 * 3600 * 1000;

/// The folder `_delta_log`, as it was listed.
pub(super) struct DeltaLog {
    taps: Taps,
    folder: Address,
    commits: BTreeSet<u64>,
    /// The files of a complete checkpoint, for each version that has one.
    checkpoints: BTreeMap<u64, Vec<String>>,
}

/// A table at one version.
pub(super) struct TableState {
    pub(super) version: u64,
    pub(super) protocol: ProtocolAction,
    pub(super) metadata: MetadataAction,
    pub(super) files: BTreeMap<LogicalFile, AddAction>,
    pub(super) transactions: BTreeMap<String, TransactionAction>,
    removed: BTreeMap<LogicalFile, RemoveAction>,
    domains: BTreeMap<String, DomainAction>,
}

impl DeltaLog {
    pub(super) fn list(taps: &Taps, table: &Address) -> Result<Self> {
        let mut log = Self {
            taps: taps.clone(),
            folder: table.join("_delta_log"),
            commits: BTreeSet::new(),
            checkpoints: BTreeMap::new(),
        };
        let mut parts: BTreeMap<(u64, usize), Vec<String>> = BTreeMap::new();
        for file in taps.list(&log.folder.join("*.{json,parquet}"))? {
            let name = file.address.name();
            let words: Vec<&str> = name.split('.').collect();
            let (VERSION_DIGITS, Ok(version)) = (words[0].len(), words[0].parse()) else {
                continue;
            };
            match words[1..] {
                ["json"] => {
                    log.commits.insert(version);
                }
                ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => {
                    log.checkpoints.insert(version, vec![name.into()]);
                }
                ["checkpoint", _, count, "parquet"] => {
                    let count = count.parse().unwrap_or_default();
                    parts.entry((version, count)).or_default().push(name.into());
                }
                _ => {}
            }
        }
        for ((version, count), names) in parts {
            if names.len() == count {
                log.checkpoints.entry(version).or_insert(names);
            }
        }
        Ok(log)
    }

    /// The latest version, unless there is no table.
    pub(super) fn latest(&self) -> Option<u64> {
        self.commits
            .last()
            .max(self.checkpoints.keys().last())
            .copied()
    }

    pub(super) fn state(&self, version: u64) -> Result<TableState> {
        let checkpoint = self.checkpoints.range(..=version).next_back();
        let first_commit = checkpoint.map_or(0, |(version, _)| version + 1);
        let mut actions = self.read_all(checkpoint.map_or(&[][..], |(_, names)| names))?;
        let sidecars = actions.iter().filter_map(|action| action.sidecar.as_ref());
        let sidecars =
            sidecars.map(|sidecar| resolve(&self.folder.join("_sidecars"), &sidecar.path));
        for sidecar in sidecars.collect::<Result<Vec<_>>>()? {
            actions.extend(self.read(&sidecar)?);
        }
        actions.extend(self.commits(first_commit, version)?.ok_or_else(|| {
            Error::data(format!(
                "its log lacks some of the commits up to version {version}"
            ))
        })?);
        TableState::new(version, actions)
    }

    /// The actions of the commits from `first` to `last`, unless one of those has been cleaned away.
    pub(super) fn commits(&self, first: u64, last: u64) -> Result<Option<Vec<LogAction>>> {
        if !(first..=last).all(|version| self.commits.contains(&version)) {
            return Ok(None);
        }
        let names: Vec<String> = (first..=last)
            .map(|version| file_name(version, "json"))
            .collect();
        self.read_all(&names).map(Some)
    }

    fn read_all(&self, names: &[String]) -> Result<Vec<LogAction>> {
        let files = parallel_map(names, THREADS, |name| self.read(&self.folder.join(name)))?;
        Ok(files.into_iter().flatten().collect())
    }

    fn read(&self, file: &Address) -> Result<Vec<LogAction>> {
        let name = file.name();
        let bytes = self.taps.read(file)?;
        let bytes = bytes.ok_or_else(|| Error::io(format!("`{name}` has gone from its log")))?;
        let actions = if name.ends_with(".json") {
            parse_lines(&bytes)
        } else {
            flumen_base::catch_panic(|| checkpoint::decode(bytes))
        };
        actions.map_err(|error| {
            Error::data(format!(
                "`{name}` in its log is damaged: {}",
                error.message()
            ))
        })
    }

    /// Writes a commit, and returns false if another has taken its version.
    pub(super) fn try_commit(&self, version: u64, lines: &[u8]) -> Result<bool> {
        self.taps
            .create_if_absent(&self.folder.join(&file_name(version, "json")), lines)
    }

    pub(super) fn write_checkpoint(&self, state: TableState) -> Result<()> {
        let version = state.version;
        let actions = state.into_actions();
        let file = self.folder.join(&file_name(version, "checkpoint.parquet"));
        self.taps
            .create_if_absent(&file, &checkpoint::encode(&actions)?)?;
        let hint = serde_json::json!({"version": version, "size": actions.len()});
        self.taps.write(
            &self.folder.join("_last_checkpoint"),
            hint.to_string().as_bytes(),
        )
    }
}

fn file_name(version: u64, extension: &str) -> String {
    format!("{version:0VERSION_DIGITS$}.{extension}")
}

impl TableState {
    fn new(version: u64, actions: Vec<LogAction>) -> Result<Self> {
        let latest_first = || actions.iter().rev();
        let protocol = latest_first().find_map(|action| action.protocol.clone());
        let metadata = latest_first().find_map(|action| action.meta_data.clone());
        let (Some(protocol), Some(metadata)) = (protocol, metadata) else {
            return Err(Error::data("its log has no protocol or no schema"));
        };
        let mut state = Self {
            version,
            protocol,
            metadata,
            files: BTreeMap::new(),
            transactions: BTreeMap::new(),
            removed: BTreeMap::new(),
            domains: BTreeMap::new(),
        };
        for action in actions {
            state.apply(action);
        }
        Ok(state)
    }

    fn apply(&mut self, action: LogAction) {
        if let Some(add) = action.add {
            let file = LogicalFile::new(&add.path, add.deletion_vector.as_ref());
            self.removed.remove(&file);
            self.files.insert(file, add);
        }
        if let Some(remove) = action.remove {
            let file = LogicalFile::new(&remove.path, remove.deletion_vector.as_ref());
            self.files.remove(&file);
            self.removed.insert(file, remove);
        }
        if let Some(transaction) = action.txn {
            self.transactions
                .insert(transaction.app_id.clone(), transaction);
        }
        if let Some(domain) = action.domain_metadata {
            self.domains.insert(domain.domain.clone(), domain);
        }
    }

    /// The actions of a checkpoint.
    fn into_actions(self) -> Vec<LogAction> {
        let forgotten_before = match self.metadata.property("delta.deletedFileRetentionDuration") {
            Some(_) => i64::MIN,
            None => now_in_milliseconds() - DEFAULT_RETENTION_MILLISECONDS,
        };
        let is_remembered =
            |remove: &RemoveAction| remove.deletion_timestamp.unwrap_or(0) >= forgotten_before;
        let mut actions = vec![self.protocol.into(), self.metadata.into()];
        actions.extend(self.transactions.into_values().map(Into::into));
        actions.extend(
            self.domains
                .into_values()
                .filter(|domain| !domain.removed)
                .map(Into::into),
        );
        actions.extend(self.files.into_values().map(Into::into));
        actions.extend(
            self.removed
                .into_values()
                .filter(is_remembered)
                .map(Into::into),
        );
        actions
    }
}
