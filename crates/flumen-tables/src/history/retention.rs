//! Which old parts of a folder a run keeps.
//!
//! Each old part goes through two questions:
//!
//! 1. Does it hold rows that this run does not write again? If not, it is *superseded*, and goes.
//!    Otherwise those are its [`RowsAtRisk`].
//! 2. Is it kept, dropped, or does the run stop? That depends on the sink's `old` option, on
//!    whether the rows could still be made again, and on whether they can be kept apart from new
//!    rows.
//!
//! A mistake here deletes someone's only copy, or doubles their rows. When in doubt, stop the run.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use flumen_base::{Error, Result};
use flumen_graph::Old;
use flumen_taps::{Manifest, ManifestPart};

use super::manifest::{FolderInputs, PartOrigin};
use super::part_names::without_serial;

/// Answers for deliveries that an earlier run read, and this one does not.
pub trait InputLookup {
    /// Whether the delivery was a part of another folder, whose flow has since put those rows into
    /// other parts. This run then reads them under new names.
    fn is_superseded(&self, name: &str) -> Result<bool>;

    /// Why the run does not read a delivery that is not superseded.
    fn status(&self, name: &str) -> InputStatus;

    /// Whether the delivery's rows reach the folder only through an aggregate. Nobody takes totals
    /// for a copy of their input.
    fn is_summarised(&self, name: &str) -> bool;
}

/// Why a run does not read a delivery that an earlier run did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputStatus {
    /// The delivery is no longer there.
    Lost,
    /// The delivery is still there, so another edit of the flow would bring its rows back.
    LeftOut,
    /// The delivery is younger than `settle`, and will be read again.
    Unsettled,
}

/// A run that is about to replace a folder.
pub struct RetentionCheck<'a> {
    /// The folder, as the flow names it.
    pub path: &'a str,
    /// The sink's `old` option.
    pub policy: Option<Old>,
    /// The deliveries that the run has read.
    pub inputs: &'a FolderInputs,
    /// The run's parameters.
    pub params: &'a BTreeMap<String, String>,
    /// The `key=value` folders that the run writes rows to, each followed by `/`.
    pub written_partitions: HashSet<&'a str>,
    /// What became of other deliveries.
    pub lookup: &'a dyn InputLookup,
}

/// What becomes of a folder's old parts. Those that are in neither list are dropped on purpose.
#[derive(Debug)]
pub struct Retention {
    /// The parts that stay as history, with their origins updated.
    pub kept: Vec<ManifestPart>,
    /// The new [`FolderInputs::superseded`].
    pub superseded: BTreeSet<String>,
}

/// What an old part holds that the run does not write again.
enum RowsAtRisk {
    /// The rows of these deliveries, and no others. Keeping the part is right.
    Deliveries(Vec<String>),
    /// A partition that was written under other parameters. Keeping the part is right.
    Partition,
    /// The rows of this delivery, among rows that are written again. Keeping the part would double
    /// those.
    Mixed(String),
    /// Totals from this delivery, in a partition that now gets totals from others. Keeping the part
    /// would give a key two totals.
    Totals(String),
}

/// How the deliveries have changed since the folder was last written.
struct InputChanges<'a> {
    /// New names by old.
    renames: HashMap<&'a str, &'a str>,
    /// The shared deliveries that have gone.
    shared_gone: Vec<String>,
    /// Whether that is all of them.
    is_all_shared_gone: bool,
}

impl RetentionCheck<'_> {
    /// Decides for each part of the `old` manifest. Fails where the user has to choose, or where no
    /// choice would be right.
    pub fn decide(&self, old: Manifest) -> Result<Retention> {
        let before = FolderInputs::decode(self.path, &old)?;
        let renames = before.renames(self.inputs);
        let shared_gone = self.gone_among(before.shared.keys(), &renames)?;
        let changes = InputChanges {
            is_all_shared_gone: shared_gone.len() == before.shared.len(),
            renames,
            shared_gone,
        };

        let mut retention = Retention {
            kept: Vec::new(),
            superseded: before.superseded.clone(),
        };
        for part in old.parts.into_iter().filter(|part| part.rows > 0) {
            let mut origin = PartOrigin::decode(self.path, &part)?;
            let partition = part.name.rfind('/').map_or("", |end| &part.name[..=end]);
            let Some(risk) = self.rows_at_risk(&mut origin, partition, &changes)? else {
                retention
                    .superseded
                    .insert(without_serial(&part.name).into());
                continue;
            };
            if self.keeps(&risk, &origin, partition)? {
                retention
                    .kept
                    .push(as_history(part, origin, &old.content, &changes.renames)?);
            }
        }
        Ok(retention)
    }

    /// Those of `names` whose rows the run does not read, under that name or another.
    fn gone_among<'n>(
        &self,
        names: impl IntoIterator<Item = &'n String>,
        renames: &HashMap<&str, &str>,
    ) -> Result<Vec<String>> {
        let mut gone = Vec::new();
        for name in names {
            let is_read = self.inputs.contains(name) || renames.contains_key(&**name);
            if !is_read && !self.lookup.is_superseded(name)? {
                gone.push(name.clone());
            }
        }
        Ok(gone)
    }

    /// The first question. It also updates `origin` to what the part will stand for if it is kept.
    fn rows_at_risk(
        &self,
        origin: &mut PartOrigin,
        partition: &str,
        changes: &InputChanges<'_>,
    ) -> Result<Option<RowsAtRisk>> {
        // A folder with no `partition_by` is one partition, which every run writes.
        let is_rewritten = partition.is_empty() || self.written_partitions.contains(partition);
        let has_other_params = origin.params != *self.params;
        // A part that is history and names its deliveries is older than the last run's shared ones.
        let shared_gone: &[String] = if origin.kept && !origin.inputs.is_empty() {
            &[]
        } else {
            &changes.shared_gone
        };
        let has_lost_all_inputs =
            origin.inputs.is_empty() && !origin.kept && changes.is_all_shared_gone;

        let mut gone = self.gone_among(&origin.inputs, &changes.renames)?;
        if gone.is_empty() && !shared_gone.is_empty() && (!is_rewritten || has_lost_all_inputs) {
            // The part does not say which shared deliveries its rows came from. But if those that
            // remain give its partition no rows under the same parameters, or if none remains, then
            // all its rows came from those that have gone.
            origin.mixed = origin.kept || has_other_params && !has_lost_all_inputs;
            origin.inputs = shared_gone.to_vec();
            gone = shared_gone.to_vec();
        }

        if let Some(name) = gone.first() {
            let has_rewritten_rows = origin.mixed || gone.len() < origin.inputs.len();
            return Ok(Some(if is_rewritten && has_rewritten_rows {
                RowsAtRisk::Mixed(name.clone())
            } else if is_rewritten && !partition.is_empty() && self.lookup.is_summarised(name) {
                RowsAtRisk::Totals(name.clone())
            } else {
                origin.inputs.clone_from(&gone);
                RowsAtRisk::Deliveries(gone)
            }));
        }
        if !shared_gone.is_empty() {
            // The partition is written again, from the shared deliveries that remain. Among several
            // lost ones, one whose rows were copied matters more than one that was summarised.
            let lost = shared_gone
                .iter()
                .filter(|name| self.is_irreplaceable(name, origin));
            let worst = lost.min_by_key(|name| self.lookup.is_summarised(name));
            return Ok(worst.cloned().map(RowsAtRisk::Mixed));
        }
        // No delivery has gone, so the part's rows are made again, unless this run has no way to
        // reach its partition.
        let is_history_of_no_delivery = origin.kept && (origin.inputs.is_empty() || origin.mixed);
        let is_out_of_reach = !is_rewritten && (has_other_params || is_history_of_no_delivery);
        Ok(is_out_of_reach.then_some(RowsAtRisk::Partition))
    }

    /// Whether an edit of the flow could not bring back the rows that a part has from a delivery.
    fn is_irreplaceable(&self, name: &str, origin: &PartOrigin) -> bool {
        origin.params != *self.params || self.lookup.status(name) == InputStatus::Lost
    }

    /// The second question: whether the part is kept, or else dropped, or else an error.
    fn keeps(&self, risk: &RowsAtRisk, origin: &PartOrigin, partition: &str) -> Result<bool> {
        const GONE: &str = "which is no longer among the inputs";
        if self.policy == Some(Old::Drop) {
            return Ok(false);
        }
        let wants_history = self.policy == Some(Old::Keep);
        match risk {
            RowsAtRisk::Deliveries(_) | RowsAtRisk::Partition if wants_history => Ok(true),
            RowsAtRisk::Deliveries(gone) => {
                match gone.iter().find(|name| self.is_irreplaceable(name, origin)) {
                    Some(name) => Err(self.must_choose(format!("the rows of `{name}`, {GONE}"))),
                    // The deliveries are all still there. If the flow now leaves them out, the user
                    // meant their rows to go. If they are only held back, their rows wait for them.
                    None => Ok(gone
                        .iter()
                        .all(|name| self.lookup.status(name) == InputStatus::Unsettled)),
                }
            }
            RowsAtRisk::Partition => {
                let differing = origin
                    .params
                    .iter()
                    .filter(|(name, value)| self.params.get(*name) != Some(value));
                let values: String = differing
                    .map(|(name, value)| format!(", with `{name}` as {value}"))
                    .collect();
                Err(self.must_choose(format!(
                    "`{partition}`, which was written under other parameters{values}"
                )))
            }
            RowsAtRisk::Mixed(name) => {
                // A summary is expected to follow its inputs. But with no partitions, `old: keep`
                // could never keep anything, and the user should learn that.
                let is_keep_futile = wants_history && partition.is_empty();
                if self.lookup.is_summarised(name) && !is_keep_futile {
                    return Ok(false);
                }
                Err(self.cannot_keep(format!(
                    "what came from `{name}`, {GONE}, in parts that other files went into"
                )))
            }
            RowsAtRisk::Totals(name) => {
                if !wants_history && !self.is_irreplaceable(name, origin) {
                    return Ok(false);
                }
                Err(self.cannot_keep(format!(
                    "the totals in `{partition}`, which may be from `{name}`, {GONE}"
                )))
            }
        }
    }

    fn must_choose(&self, rows: String) -> Error {
        Error::data(format!("`{}` would lose {rows}", self.path)).with_hint(
            "give this `write` either `old: keep`, to keep such rows, or `old: drop`, to delete \
             them",
        )
    }

    fn cannot_keep(&self, rows: String) -> Error {
        Error::data(format!("`{}` would lose {rows}", self.path)).with_hint(
            "`old: keep` cannot keep a share of a part: keep the rows with a flow of narrow steps, \
             and have this one read that folder; or let them go with `old: drop`, or by deleting \
             those parts",
        )
    }
}

/// A part as history. It keeps the format and types that it was written with, whatever the folder's
/// become.
fn as_history(
    part: ManifestPart,
    mut origin: PartOrigin,
    folder_content: &serde_json::Value,
    renames: &HashMap<&str, &str>,
) -> Result<ManifestPart> {
    for name in &mut origin.inputs {
        if let Some(new_name) = renames.get(&**name) {
            *name = (*new_name).into();
        }
    }
    origin.kept = true;
    Ok(ManifestPart {
        origin: serde_json::to_value(origin).map_err(Error::internal)?,
        content: part.content.or_else(|| Some(folder_content.clone())),
        ..part
    })
}
