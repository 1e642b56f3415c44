//! A folder may be someone's only history: which of its old parts a run may drop.
//!
//! All that this goes by is in the folder's manifest, so it holds whatever becomes of the state.

use std::collections::{BTreeMap, HashMap, HashSet};

use flumen_graph::{Error, Old, Result, Sink};
use flumen_taps::{ContentHash, Manifest, Part};
use serde::{Deserialize, Serialize};

/// The input files of the run that last wrote a folder, each with a hash of what its rows follow from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Inputs {
    /// Those that have parts of their own.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) own: BTreeMap<String, ContentHash>,
    /// Those that any part may have rows from.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) shared: BTreeMap<String, ContentHash>,
}

/// Where a part came from.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Origin {
    /// The files that it stands for. It is out of date once a run reads them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) inputs: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) params: BTreeMap<String, String>,
    /// Whether it is history already, and so has nothing to do with the manifest's [`Inputs`].
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) kept: bool,
}

/// A run that is about to replace a folder.
pub(super) struct Succession<'a> {
    pub(super) sink: &'a Sink,
    pub(super) inputs: &'a Inputs,
    pub(super) params: &'a BTreeMap<String, String>,
    /// The `key=value` folders that it writes rows to.
    pub(super) partitions: HashSet<&'a str>,
    /// Whether its rows are totals or the like, which nobody takes for a copy of the input.
    pub(super) summarises: bool,
    /// Whether a file that the run does not read is still where it was.
    pub(super) exists: &'a dyn Fn(&str) -> bool,
}

/// What an old part holds that the run does not write again.
enum Loss {
    /// The rows of these files, and no others.
    Inputs(Vec<String>),
    /// The rows of this file, among some that are written again.
    Mixed(String),
    /// A partition that was written under other parameters.
    Partition,
}

impl Inputs {
    fn all(&self) -> impl Iterator<Item = (&String, &ContentHash)> {
        self.own.iter().chain(&self.shared)
    }

    fn has(&self, name: &str) -> bool {
        self.own.contains_key(name) || self.shared.contains_key(name)
    }

    /// For each of these files that `now` has under another name, that name.
    fn renames<'a>(&'a self, now: &'a Self) -> HashMap<&'a str, &'a str> {
        let mut arrived: HashMap<ContentHash, Vec<&str>> = HashMap::new();
        for (name, content) in now.all().filter(|(name, _)| !self.has(name)) {
            arrived.entry(*content).or_default().push(name);
        }
        let left = self.all().filter(|(name, _)| !now.has(name));
        left.filter_map(|(name, content)| Some((&**name, arrived.get_mut(content)?.pop()?))).collect()
    }
}

impl Succession<'_> {
    /// The parts of `old` that stay. It fails where the user has to say, or where no choice would be right.
    pub(super) fn history(&self, old: Manifest) -> Result<Vec<Part>> {
        if self.sink.options.old == Some(Old::Drop) {
            return Ok(Vec::new());
        }
        let before = Inputs::deserialize(&old.inputs).unwrap_or_default();
        let renames = before.renames(self.inputs);
        let is_gone = |name: &&String| !self.inputs.has(name) && !renames.contains_key(name.as_str());
        let shared_gone: Vec<String> = before.shared.keys().filter(is_gone).cloned().collect();

        let mut kept = Vec::new();
        for part in old.parts.into_iter().filter(|part| part.rows > 0) {
            let mut origin = Origin::deserialize(&part.origin).unwrap_or_default();
            let partition = part.name.rfind('/').map_or("", |end| &part.name[..=end]);
            let is_replaced = partition.is_empty() || self.partitions.contains(partition);
            let own_gone: Vec<String> = origin.inputs.iter().filter(is_gone).cloned().collect();
            let loss = match shared_gone.first().filter(|_| !origin.kept) {
                _ if !own_gone.is_empty() => Loss::Inputs(own_gone),
                Some(_) if !is_replaced || origin.inputs.is_empty() && shared_gone.len() == before.shared.len() => {
                    origin.inputs.clone_from(&shared_gone);
                    Loss::Inputs(shared_gone.clone())
                }
                Some(_) => match self.first_lost(&shared_gone, &origin) {
                    Some(name) => Loss::Mixed(name.clone()),
                    None => continue,
                },
                None if !is_replaced && origin.params != *self.params => Loss::Partition,
                None => continue,
            };
            if self.keeps(&loss, &origin, partition)? {
                for name in &mut origin.inputs {
                    *name = renames.get(name.as_str()).map_or(name.clone(), |renamed| renamed.to_string());
                }
                let origin = serde_json::to_value(Origin { kept: true, ..origin }).map_err(Error::internal)?;
                kept.push(Part { origin, content: part.content.or(Some(old.content.clone())), ..part });
            }
        }
        Ok(kept)
    }

    /// A file that an edit of the flow has left out is not lost: another edit brings its rows back.
    fn first_lost<'n>(&self, gone: &'n [String], origin: &Origin) -> Option<&'n String> {
        gone.iter().find(|name| origin.params != *self.params || !(self.exists)(name))
    }

    fn keeps(&self, loss: &Loss, origin: &Origin, partition: &str) -> Result<bool> {
        const CHOICE: &str = "give this `write` either `old: keep`, to keep such rows, or `old: drop`, to delete them";
        let (path, wants_history) = (&self.sink.path, self.sink.options.old == Some(Old::Keep));
        let (what, hint) = match loss {
            Loss::Inputs(_) | Loss::Partition if wants_history => return Ok(true),
            Loss::Mixed(_) if self.summarises && !(wants_history && partition.is_empty()) => return Ok(false),
            Loss::Inputs(gone) => match self.first_lost(gone, origin) {
                Some(name) => (format!("the rows of `{name}`, which is no longer among the inputs"), CHOICE),
                None => return Ok(false),
            },
            Loss::Partition => {
                let differing = origin.params.iter().filter(|(name, value)| self.params.get(*name) != Some(value));
                let values: Vec<String> =
                    differing.map(|(name, value)| format!(", with `{name}` as {value}")).collect();
                (format!("`{partition}`, which was written under other parameters{}", values.concat()), CHOICE)
            }
            Loss::Mixed(name) => (
                format!(
                    "what came from `{name}`, which is no longer among the inputs, in parts that other files went into"
                ),
                "`old: keep` cannot keep a share of a part: keep the rows with a flow of narrow steps, and have this one \
                 read that folder; or let them go with `old: drop`, or by deleting those parts",
            ),
        };
        Err(Error::data(format!("`{path}` would lose {what}")).with_hint(hint))
    }
}
