//! A folder may be someone's only history: which of its old parts a run may drop.
//!
//! All that this goes by is in the folder's manifest, so it holds whatever becomes of the state.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use flumen_graph::{Error, Old, Result, Sink};
use flumen_taps::{ContentHash, Manifest, Part};
use serde::{Deserialize, Serialize};

use super::part_names::without_serial;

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
    /// The parts that runs have dropped with no loss, because their inputs were read again. A folder that was made from
    /// them has nothing to keep.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) superseded: BTreeSet<String>,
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
    /// Whether it may have rows of other files than `inputs` too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) mixed: bool,
}

/// A run that is about to replace a folder.
pub(super) struct Succession<'a> {
    pub(super) sink: &'a Sink,
    pub(super) inputs: &'a Inputs,
    pub(super) params: &'a BTreeMap<String, String>,
    /// The `key=value` folders that it writes rows to.
    pub(super) partitions: HashSet<&'a str>,
    /// Whether a file goes only into totals or the like, which nobody takes for a copy of it.
    pub(super) is_summarised: &'a dyn Fn(&str) -> bool,
    pub(super) fate: &'a dyn Fn(&str) -> Fate,
}

/// Why a run does not read a file that an earlier one did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Lost,
    /// It is still there. Another edit of the flow would bring its rows back.
    LeftOut,
    /// It is younger than `settle`, and will be read again.
    Unsettled,
    /// It was a part of another folder, whose flow now puts those rows elsewhere.
    Superseded,
}

/// What becomes of a folder's old parts.
#[derive(Default)]
pub(super) struct History {
    pub(super) kept: Vec<Part>,
    /// See [`Inputs::superseded`].
    pub(super) superseded: BTreeSet<String>,
}

/// What an old part holds that the run does not write again.
enum Loss {
    /// The rows of these files, and no others.
    Inputs(Vec<String>),
    /// The rows of this file, among some that are written again.
    Mixed(String),
    /// Totals from this file, in a partition that now gets totals from others.
    Totals(String),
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
        left.filter_map(|(name, content)| Some((&**name, arrived.get_mut(content)?.pop()?)))
            .collect()
    }
}

impl Succession<'_> {
    /// It fails where the user has to say, or where no choice would be right.
    pub(super) fn history(&self, old: Manifest) -> Result<History> {
        let before = Inputs::deserialize(&old.inputs).unwrap_or_default();
        let renames = before.renames(self.inputs);
        let is_gone = |name: &&String| {
            !self.inputs.has(name)
                && !renames.contains_key(name.as_str())
                && (self.fate)(name) != Fate::Superseded
        };
        let shared_gone: Vec<String> = before.shared.keys().filter(is_gone).cloned().collect();

        let mut history = History {
            superseded: before.superseded.clone(),
            ..History::default()
        };
        for part in old.parts.into_iter().filter(|part| part.rows > 0) {
            let mut origin = Origin::deserialize(&part.origin).unwrap_or_default();
            let partition = part.name.rfind('/').map_or("", |end| &part.name[..=end]);
            let is_replaced = partition.is_empty() || self.partitions.contains(partition);
            let is_of_other_params = origin.params != *self.params;
            let is_of_all_shared = origin.inputs.is_empty()
                && !origin.kept
                && shared_gone.len() == before.shared.len();
            let shared_gone = if origin.kept && !origin.inputs.is_empty() {
                &[]
            } else {
                &shared_gone[..]
            };

            let mut gone: Vec<String> = origin.inputs.iter().filter(is_gone).cloned().collect();
            if gone.is_empty() && !shared_gone.is_empty() && (!is_replaced || is_of_all_shared) {
                // Under the same parameters, a partition that nothing is written to had all its rows from them.
                origin.mixed = origin.kept || is_of_other_params && !is_of_all_shared;
                gone = shared_gone.to_vec();
                origin.inputs.clone_from(&gone);
            }
            let loss = match gone.first() {
                Some(name) if is_replaced && (origin.mixed || gone.len() < origin.inputs.len()) => {
                    Some(Loss::Mixed(name.clone()))
                }
                Some(name)
                    if is_replaced && !partition.is_empty() && (self.is_summarised)(name) =>
                {
                    Some(Loss::Totals(name.clone()))
                }
                Some(_) => {
                    origin.inputs.clone_from(&gone);
                    Some(Loss::Inputs(gone))
                }
                None if !shared_gone.is_empty() => self.mixed_loss(shared_gone, &origin),
                None => {
                    let is_of_no_file = origin.kept && (origin.inputs.is_empty() || origin.mixed);
                    (!is_replaced && (is_of_other_params || is_of_no_file))
                        .then_some(Loss::Partition)
                }
            };
            match loss {
                None => drop(history.superseded.insert(without_serial(&part.name).into())),
                Some(loss) if self.keeps(&loss, &origin, partition)? => {
                    for name in &mut origin.inputs {
                        *name = renames
                            .get(name.as_str())
                            .map_or(name.clone(), |renamed| renamed.to_string());
                    }
                    let origin = serde_json::to_value(Origin {
                        kept: true,
                        ..origin
                    })
                    .map_err(Error::internal)?;
                    history.kept.push(Part {
                        origin,
                        content: part.content.or(Some(old.content.clone())),
                        ..part
                    });
                }
                Some(_) => {}
            }
        }
        Ok(history)
    }

    fn is_lost(&self, name: &str, origin: &Origin) -> bool {
        origin.params != *self.params || (self.fate)(name) == Fate::Lost
    }

    /// Of several lost files, one whose rows were copied counts first.
    fn mixed_loss(&self, gone: &[String], origin: &Origin) -> Option<Loss> {
        let lost = gone.iter().filter(|name| self.is_lost(name, origin));
        lost.min_by_key(|name| (self.is_summarised)(name))
            .cloned()
            .map(Loss::Mixed)
    }

    fn keeps(&self, loss: &Loss, origin: &Origin, partition: &str) -> Result<bool> {
        const CHOICE: &str = "give this `write` either `old: keep`, to keep such rows, or `old: drop`, to delete them";
        const NO_CHOICE: &str = "`old: keep` cannot keep a share of a part: keep the rows with a flow of narrow steps, and \
                                 have this one read that folder; or let them go with `old: drop`, or by deleting those parts";
        const GONE: &str = "which is no longer among the inputs";
        let (path, old) = (&self.sink.path, self.sink.options.old);
        let wants_history = old == Some(Old::Keep);
        let (what, hint) = match loss {
            _ if old == Some(Old::Drop) => return Ok(false),
            Loss::Inputs(_) | Loss::Partition if wants_history => return Ok(true),
            Loss::Mixed(name)
                if (self.is_summarised)(name) && !(wants_history && partition.is_empty()) =>
            {
                return Ok(false);
            }
            Loss::Totals(name) if !wants_history && !self.is_lost(name, origin) => {
                return Ok(false);
            }
            Loss::Inputs(gone) => match gone.iter().find(|name| self.is_lost(name, origin)) {
                Some(name) => (format!("the rows of `{name}`, {GONE}"), CHOICE),
                None => return Ok(gone.iter().all(|name| (self.fate)(name) == Fate::Unsettled)),
            },
            Loss::Partition => {
                let differing = origin
                    .params
                    .iter()
                    .filter(|(name, value)| self.params.get(*name) != Some(value));
                let values: Vec<String> = differing
                    .map(|(name, value)| format!(", with `{name}` as {value}"))
                    .collect();
                (
                    format!(
                        "`{partition}`, which was written under other parameters{}",
                        values.concat()
                    ),
                    CHOICE,
                )
            }
            Loss::Totals(name) => (
                format!("the totals in `{partition}`, which may be from `{name}`, {GONE}"),
                NO_CHOICE,
            ),
            Loss::Mixed(name) => (
                format!("what came from `{name}`, {GONE}, in parts that other files went into"),
                NO_CHOICE,
            ),
        };
        Err(Error::data(format!("`{path}` would lose {what}")).with_hint(hint))
    }
}
