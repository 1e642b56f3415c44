//! Which old parts of a folder a run keeps.
//!
//! Each old part goes through two questions:
//!
//! 1. What does this run do with its rows? The answer is a [`PartState`].
//! 2. If the run does not write them again: is the part kept, dropped, or does the run stop? That
//!    depends on the sink's `old` option, on whether the rows could still be made again, and on
//!    whether they can be kept apart from new rows.
//!
//! A mistake here deletes someone's only copy, or doubles their rows. When in doubt, stop the run.

use std::collections::{BTreeMap, HashMap, HashSet};

use flumen_base::{ContentHash, Result};
use flumen_graph::Old;

use super::delivery_set::DeliverySet;
use super::manifest::{DeliveryRecord, PartOrigin};
use super::matching::{Fate, Matches};
use super::refusals;
use super::run::{FolderRun, InputStatus, OldFolder, OldPart};
use super::windows::MovedWindows;

/// What becomes of a folder's parts. An old part that is in no list is dropped on purpose.
#[derive(Default)]
pub(super) struct Retention<'a> {
    /// The old parts that stay as history. Their origins still count in the old list.
    pub(super) kept: Vec<(&'a OldPart, PartOrigin)>,
    /// The old parts whose rows the run writes again, or corrects.
    pub(super) superseded: Vec<&'a OldPart>,
    /// Those of `superseded` that it writes again from the same deliveries.
    pub(super) remade: Vec<&'a OldPart>,
    /// Those of `superseded` that the run could not have made again.
    pub(super) set_aside: Vec<&'a OldPart>,
    /// The old deliveries that the run corrects.
    pub(super) corrected: HashSet<usize>,
    /// The new parts that are not published, because their partition is kept as it was.
    pub(super) withheld: HashSet<usize>,
}

/// What the run does with the rows of an old part. Numbers are places in the old deliveries.
enum PartState {
    /// It makes them again, from the same deliveries.
    Remade,
    /// It makes them from corrected versions of these deliveries.
    Corrected(Vec<usize>),
    /// It has other parameters, and does not write their partition, or not from their files.
    OutOfReach,
    /// It makes none of them, because these deliveries have gone. Keeping the part is right.
    Orphaned(Vec<usize>),
    /// It may make some of them, without these deliveries. Keeping the part beside the new ones
    /// would double rows, or give a key two totals.
    Entangled(Vec<usize>),
}

/// The parts of one partition.
#[derive(Default)]
struct PartitionParts<'a> {
    old: Vec<&'a OldPart>,
    new: Vec<usize>,
    /// The deliveries of the run that the new parts may have rows from.
    deliveries: HashSet<usize>,
}

pub(super) struct RetentionCheck<'a> {
    old: &'a OldFolder,
    run: &'a FolderRun<'a>,
    matches: &'a Matches,
    partitions: BTreeMap<&'a str, PartitionParts<'a>>,
    /// The partition and the `via` of each new part.
    written: HashSet<(&'a str, &'a str)>,
    /// The changed deliveries that share a partition with their new versions.
    overlapping: HashSet<usize>,
    windows: MovedWindows,
}

impl<'a> RetentionCheck<'a> {
    /// `origins` has the deliveries of each new part.
    pub(super) fn new(
        old: &'a OldFolder,
        run: &'a FolderRun<'a>,
        matches: &'a Matches,
        origins: &[DeliverySet],
    ) -> Result<Self> {
        let mut partitions: BTreeMap<&str, PartitionParts<'_>> = BTreeMap::new();
        let mut written = HashSet::new();
        for part in old.parts.iter().filter(|part| !part.is_deleted) {
            partitions
                .entry(&part.partition)
                .or_default()
                .old
                .push(part);
        }
        for (new, part) in run.parts.iter().enumerate() {
            if part.rows > 0 {
                partitions.entry(&part.partition).or_default().new.push(new);
                written.insert((&*part.partition, &*part.via));
            }
        }
        let mut check = Self {
            old,
            run,
            matches,
            partitions,
            written,
            overlapping: HashSet::new(),
            windows: MovedWindows::default(),
        };
        // A partition's deliveries matter only if a file or a parameter has changed.
        let is_changed = |fate: &Fate| matches!(fate, Fate::Changed(_));
        let has_changed = matches.fates.iter().any(is_changed);
        if run.keeps() && (has_changed || !old.parts.iter().all(|part| check.has_same_params(part)))
        {
            for parts in check.partitions.values_mut() {
                let sets: HashSet<_> = parts.new.iter().map(|&new| &origins[new]).collect();
                parts.deliveries = sets.into_iter().flat_map(DeliverySet::iter).collect();
            }
        }
        if run.keeps() && has_changed {
            check.overlapping = check.find_overlapping()?;
            check.windows = MovedWindows::find(old, run, matches, origins);
        }
        Ok(check)
    }

    fn find_overlapping(&self) -> Result<HashSet<usize>> {
        let mut overlapping = HashSet::new();
        for (&partition, parts) in &self.partitions {
            let mut is_unchanged = None;
            for part in &parts.old {
                for old in part.origin.deliveries.iter() {
                    let Fate::Changed(new) = self.matches.fates[old] else {
                        continue;
                    };
                    // A folder with no `partition_by` is one partition, which every file shares.
                    let is_shared = partition.is_empty() || parts.deliveries.contains(&new);
                    if !is_shared || overlapping.contains(&old) {
                        continue;
                    }
                    // A part of several deliveries may have no row of this one. Only a change to
                    // the partition's rows shows that it has.
                    let is_uncertain =
                        !partition.is_empty() && part.origin.deliveries.has_several();
                    if is_uncertain && is_unchanged.is_none() {
                        is_unchanged = Some(self.is_unchanged(parts)?);
                    }
                    if !(is_uncertain && is_unchanged == Some(true)) {
                        overlapping.insert(old);
                    }
                }
            }
        }
        Ok(overlapping)
    }

    /// Whether the run gives a partition the rows that the last run gave it.
    fn is_unchanged(&self, parts: &PartitionParts<'_>) -> Result<bool> {
        if let Some(remainder) = parts.old.iter().find_map(|part| part.origin.remainder) {
            return Ok(remainder == self.run.lookup.new_rows(&parts.new)?);
        }
        let mut last_written = parts.old.clone();
        if last_written.iter().any(|part| !part.origin.kept) {
            last_written.retain(|part| !part.origin.kept);
        }
        self.run.have_same_rows(&last_written, &parts.new)
    }

    /// Decides for every part. Fails where the user has to choose, or no choice would be right.
    pub(super) fn decide(&self) -> Result<Retention<'a>> {
        let mut retention = Retention::default();
        let mut remade = Vec::new();
        for (partition, parts) in &self.partitions {
            let states: Vec<PartState> = parts.old.iter().map(|part| self.state(part)).collect();
            let held = self.settle_entangled(partition, parts, &states, &mut retention)?;
            for (&part, state) in parts.old.iter().zip(states) {
                if held.contains(&*part.origin.via) {
                    continue;
                }
                match state {
                    PartState::Remade => remade.push(part),
                    PartState::Corrected(deliveries) => {
                        retention.superseded.push(part);
                        if self.run.keeps() || part.origin.kept && self.run.policy.is_none() {
                            retention.set_aside.push(part);
                        }
                        retention.corrected.extend(deliveries);
                    }
                    PartState::OutOfReach => {
                        let origin = self.keep_out_of_reach(part)?;
                        retention.kept.extend(origin.map(|origin| (part, origin)));
                    }
                    PartState::Orphaned(gone) => {
                        let origin = self.keep_orphaned(part, gone)?;
                        retention.kept.extend(origin.map(|origin| (part, origin)));
                    }
                    PartState::Entangled(_) => {}
                }
            }
        }
        self.check_lookups(&remade)?;
        retention.set_aside.extend(self.doubtful(&remade));
        retention.superseded.extend(&remade);
        retention.remade = remade;
        Ok(retention)
    }

    fn delivery(&self, old: usize) -> &'a DeliveryRecord {
        &self.old.inputs.deliveries[old]
    }

    /// Whether the run writes rows where it wrote this part's.
    fn is_rewritten(&self, part: &OldPart) -> bool {
        if part.origin.via.is_empty() {
            part.partition.is_empty() || !self.partitions[&*part.partition].new.is_empty()
        } else {
            self.written
                .contains(&(&*part.partition, &*part.origin.via))
        }
    }

    fn has_same_params(&self, part: &OldPart) -> bool {
        part.origin.params == *self.run.params()
    }

    /// Whether one of the run's parameters has the value that names the part's partition.
    fn is_selected(&self, part: &OldPart) -> bool {
        let folders = part.partition.split('/').chain(part.origin.via.split('/'));
        let mut values = folders.filter_map(|folder| Some(folder.split_once('=')?.1));
        self.has_same_params(part)
            && values.any(|value| self.run.params().values().any(|param| param == value))
    }

    /// Whether the run has other parameters than the part, and under them the part's files give its
    /// partition no rows. Yesterday's file may outlast the run in which `day = $day` selects it.
    fn is_passed_over(&self, part: &OldPart) -> bool {
        let here = &self.partitions[&*part.partition].deliveries;
        let gives_no_rows = |old| match self.matches.fates[old] {
            Fate::Read(new) | Fate::Grown(new) | Fate::Changed(new) => !here.contains(&new),
            _ => false,
        };
        self.run.keeps()
            && !self.has_same_params(part)
            && !part.origin.deliveries.is_empty()
            && self.deliveries_of(part).into_iter().all(gives_no_rows)
    }

    /// What this run does with the rows of an old part: the first question in the module's comment.
    fn state(&self, part: &OldPart) -> PartState {
        let is_rewritten = self.is_rewritten(part);
        let has_rows = |new: usize| !self.run.inputs.deliveries[new].empty;
        let mut gone = Vec::new();
        let mut corrected = Vec::new();
        let mut remaining = 0;
        for old in self.deliveries_of(part) {
            let is_corrected = match self.matches.fates[old] {
                Fate::Read(_) | Fate::Grown(_) | Fate::Reread => {
                    remaining += 1;
                    continue;
                }
                Fate::Corrected => true,
                Fate::Changed(_) | Fate::Untraceable if !self.run.keeps() => true,
                Fate::Untraceable => is_rewritten,
                Fate::Changed(new) => {
                    let is_replaced =
                        self.overlapping.contains(&old) && !self.windows.has_left(old, part);
                    has_rows(new) && (is_replaced || self.is_selected(part))
                }
                Fate::Gone => {
                    part.origin.correctable
                        && self.has_same_params(part)
                        && self.matches.namesakes[old].is_some_and(has_rows)
                        && (is_rewritten || self.is_selected(part))
                }
            };
            if is_corrected {
                corrected.push(old);
            } else {
                gone.push(old);
            }
        }

        let is_history_of_no_delivery = part.origin.kept && part.origin.deliveries.is_empty();
        if !is_rewritten && (!self.has_same_params(part) || is_history_of_no_delivery) {
            return PartState::OutOfReach;
        }
        if gone.is_empty() && self.is_passed_over(part) {
            return PartState::OutOfReach;
        }
        if gone.is_empty() {
            return if corrected.is_empty() {
                PartState::Remade
            } else {
                PartState::Corrected(corrected)
            };
        }
        // Totals that have no partition stand for their files as a whole, and so can be kept beside
        // those of other files.
        let is_keyed_summary = !(part.partition.is_empty() && part.origin.via.is_empty())
            && gone.iter().all(|&old| self.delivery(old).summarised);
        if is_rewritten && (remaining > 0 || !corrected.is_empty() || is_keyed_summary) {
            PartState::Entangled(gone)
        } else {
            PartState::Orphaned(gone)
        }
    }

    /// Version 1 named a join's parts after the larger side. If that is a lookup, the rows may be
    /// those of any delivery.
    fn deliveries_of(&self, part: &OldPart) -> Vec<usize> {
        let named: Vec<usize> = part.origin.deliveries.iter().collect();
        let is_lookup = |&old: &usize| {
            self.run
                .inputs
                .lookups
                .contains_key(&self.delivery(old).name)
        };
        if self.old.is_upgraded() && !part.origin.kept && named.iter().all(is_lookup) {
            let all = 0..self.old.inputs.deliveries.len();
            return all.filter(|&old| !self.delivery(old).gone).collect();
        }
        named
    }

    fn status(&self, old: usize) -> InputStatus {
        let file = self.delivery(old);
        // Looking for a file of this name would mislead: the name now holds another delivery, or
        // it lacks the hidden part of its URL.
        if file.displaced || file.secret.is_some() || self.matches.namesakes[old].is_some() {
            InputStatus::Lost
        } else {
            self.run.lookup.status(&file.name)
        }
    }

    /// The first of some deliveries whose rows in a part no edit of the flow could bring back.
    fn irreplaceable(&self, part: &OldPart, gone: &[usize]) -> Option<&'a DeliveryRecord> {
        let is_lost =
            |&&old: &&usize| !self.has_same_params(part) || self.status(old) == InputStatus::Lost;
        // A delivery whose rows were copied matters more than one that was summarised.
        let (summarised, copied): (Vec<usize>, Vec<usize>) =
            gone.iter().partition(|&&old| self.delivery(old).summarised);
        let lost = copied.iter().chain(&summarised).find(is_lost);
        lost.map(|&old| self.delivery(old))
    }

    fn is_unsettled(&self, old: usize) -> bool {
        self.run.lookup.waits_to_settle() && self.status(old) == InputStatus::Unsettled
    }

    /// The second question, for [`PartState::OutOfReach`]. Returns the origin of a part that stays.
    fn keep_out_of_reach(&self, part: &OldPart) -> Result<Option<PartOrigin>> {
        match self.run.policy {
            Some(Old::Drop) => Ok(None),
            None => Err(refusals::other_params(
                self.run.path,
                part,
                self.run.params(),
            )),
            Some(Old::Keep) => {
                let mut fates = (part.origin.deliveries.iter()).map(|old| self.matches.fates[old]);
                let has_changed = fates.any(|fate| matches!(fate, Fate::Changed(_)));
                Ok(Some(PartOrigin {
                    correctable: part.origin.correctable || has_changed,
                    ..part.origin.clone()
                }))
            }
        }
    }

    /// The second question, for [`PartState::Orphaned`]. Returns the origin of a part that stays.
    fn keep_orphaned(&self, part: &OldPart, gone: Vec<usize>) -> Result<Option<PartOrigin>> {
        if !self.run.keeps() {
            if self.run.policy.is_none()
                && let Some(lost) = self.irreplaceable(part, &gone)
            {
                return Err(refusals::lost_delivery(self.run.path, &lost.name));
            }
            // If the flow now leaves the files out, the user meant their rows to go. If a file is
            // only held back, its rows wait for it.
            if !gone.iter().any(|&old| self.is_unsettled(old)) {
                return Ok(None);
            }
        }
        // The deliveries that remain give the partition no rows, so they gave the part none.
        Ok(Some(PartOrigin {
            deliveries: gone.into_iter().collect(),
            remainder: None,
            ..part.origin.clone()
        }))
    }

    /// The second question, for the [`PartState::Entangled`] parts of a partition. Those that came
    /// through different partitions of another flow's folder have nothing to do with each other.
    /// Returns the `via` of the old parts that are all kept in place of the new ones.
    fn settle_entangled(
        &self,
        partition: &str,
        parts: &PartitionParts<'a>,
        states: &[PartState],
        retention: &mut Retention<'a>,
    ) -> Result<HashSet<&'a str>> {
        let mut held = HashSet::new();
        let is_entangled = |state: &PartState| matches!(state, PartState::Entangled(_));
        if !states.iter().any(is_entangled) {
            return Ok(held);
        }
        let mut old_by_via: BTreeMap<&str, Vec<(&OldPart, &PartState)>> = BTreeMap::new();
        for (&part, state) in parts.old.iter().zip(states) {
            old_by_via
                .entry(&part.origin.via)
                .or_default()
                .push((part, state));
        }
        let mut new_by_via: HashMap<&str, Vec<usize>> = HashMap::new();
        for &new in &parts.new {
            new_by_via
                .entry(&self.run.parts[new].via)
                .or_default()
                .push(new);
        }
        // Parts with no `via` may overlap with any new part that no other old part accounts for.
        let is_unclaimed = |new: &&usize| {
            let via = &*self.run.parts[**new].via;
            via.is_empty() || !old_by_via.contains_key(via)
        };
        let unclaimed: Vec<usize> = parts.new.iter().filter(is_unclaimed).copied().collect();

        for (&via, old) in &old_by_via {
            let new = match via {
                "" => &unclaimed,
                _ => new_by_via.get(via).map_or(&[][..], Vec::as_slice),
            };
            let mut entangled = Vec::new();
            let mut replaced = Vec::new();
            for &(part, state) in old {
                if let PartState::Entangled(gone) = state {
                    entangled.push((part, &gone[..]));
                }
                if !matches!(state, PartState::Orphaned(_) | PartState::OutOfReach) {
                    replaced.push(part);
                }
            }
            let Some((part, name)) = self.first_loss(&entangled) else {
                continue;
            };
            if self.run.have_same_rows(&replaced, new)? {
                retention
                    .superseded
                    .extend(entangled.iter().map(|(part, _)| *part));
                continue;
            }
            let all_old: Vec<&OldPart> = old.iter().map(|(part, _)| *part).collect();
            let is_waiting =
                |(_, gone): &(_, &[usize])| gone.iter().all(|&old| self.is_unsettled(old));
            let is_waiting = entangled.iter().all(is_waiting);
            let remainder = Some(self.run.lookup.new_rows(new)?);
            let has_news = !self.accounts_for_every_delivery(&all_old)
                && entangled
                    .iter()
                    .any(|(part, _)| part.origin.remainder != remainder);
            if has_news || !(self.run.keeps() || is_waiting) {
                let path = self.run.path;
                return Err(if is_waiting {
                    refusals::unsettled(path, &name.name)
                } else if name.summarised && !part.partition.is_empty() {
                    refusals::totals(path, partition, &name.name)
                } else {
                    refusals::mixed_rows(path, &name.name)
                });
            }
            held.insert(via);
            retention.withheld.extend(new);
            for part in all_old {
                let origin = PartOrigin {
                    remainder,
                    ..part.origin.clone()
                };
                retention.kept.push((part, origin));
            }
        }
        Ok(held)
    }

    /// The first entangled part that the run may not simply replace, with the delivery to blame.
    fn first_loss(
        &self,
        entangled: &[(&'a OldPart, &[usize])],
    ) -> Option<(&'a OldPart, &'a DeliveryRecord)> {
        entangled.iter().find_map(|&(part, gone)| {
            if let Some(&old) = gone.iter().find(|&&old| self.is_unsettled(old)) {
                return Some((part, self.delivery(old)));
            }
            let lost = match self.run.policy {
                Some(Old::Drop) => return None,
                Some(Old::Keep) => self.delivery(gone[0]),
                None => self.irreplaceable(part, gone)?,
            };
            // Unless it is asked to keep history, a summary follows those of its inputs that
            // remain.
            let has_inputs_left = part.origin.deliveries.iter().count() > gone.len();
            let follows_inputs =
                !self.run.keeps() && lost.summarised && !part.origin.kept && has_inputs_left;
            (!follows_inputs).then_some((part, lost))
        })
    }

    /// Whether some old parts have all that the run's deliveries could give their partition, so
    /// that keeping them in place of the new ones loses nothing.
    fn accounts_for_every_delivery(&self, parts: &[&OldPart]) -> bool {
        if !parts.iter().all(|part| self.has_same_params(part)) || self.has_other_lookups() {
            return false;
        }
        let in_parts: HashSet<usize> = (parts.iter())
            .flat_map(|part| part.origin.deliveries.iter())
            .collect();
        // The last run would have stopped if one of its deliveries had rows that the parts lack.
        let was_same_run = self.old.inputs.params == *self.run.params();
        let mut is_known: Vec<bool> = (self.run.inputs.deliveries.iter())
            .map(|file| file.empty)
            .collect();
        for (old, fate) in self.matches.fates.iter().enumerate() {
            if let Fate::Read(new) = *fate {
                is_known[new] |=
                    in_parts.contains(&old) || was_same_run && !self.delivery(old).gone;
            }
        }
        is_known.into_iter().all(|is_known| is_known)
    }

    /// Whether a lookup is new, changed or gone, so that the same deliveries may give other rows. A
    /// manifest of version 1 records no lookups to compare with.
    fn has_other_lookups(&self) -> bool {
        let mut before: Vec<_> = self.old.inputs.lookups.values().collect();
        let mut now: Vec<_> = self.run.inputs.lookups.values().collect();
        before.sort_unstable();
        now.sort_unstable();
        !self.old.is_upgraded() && before != now
    }

    /// Fails if rows that are made again would drop out because a lookup has gone.
    fn check_lookups(&self, remade: &[&OldPart]) -> Result<()> {
        let FolderRun { path, lookup, .. } = *self.run;
        let lookups = &self.run.inputs.lookups;
        let read = self.run.inputs.deliveries.iter();
        let contents: HashSet<ContentHash> = (read.map(DeliveryRecord::stored_content))
            .chain(lookups.values().copied())
            .collect();
        let mut lost = None;
        for (name, content) in &self.old.inputs.lookups {
            if lookups.contains_key(name) || contents.contains(content) {
                continue;
            }
            match lookup.status(name) {
                InputStatus::Unsettled => return Err(refusals::unsettled(path, name)),
                InputStatus::Lost if lookup.is_copied(name) => lost = Some(name),
                _ => {}
            }
        }
        let Some(name) = lost else { return Ok(()) };
        if self.run.policy == Some(Old::Drop) || remade.is_empty() {
            return Ok(());
        }
        let successors: HashSet<usize> = (remade.iter())
            .flat_map(|part| part.origin.deliveries.iter())
            .filter_map(|old| self.matches.fates[old].successor())
            .collect();
        let is_remake = |&new: &usize| match &self.run.parts[new].deliveries {
            Some(own) => own.iter().any(|delivery| successors.contains(&delivery)),
            None => true,
        };
        let remakes: Vec<usize> = (0..self.run.parts.len()).filter(is_remake).collect();
        let old_rows: u64 = remade.iter().map(|part| part.entry.rows).sum();
        let new_rows: u64 = remakes.iter().map(|&new| self.run.parts[new].rows).sum();
        // A new edition of a lookup may change values. But if the flow's own input is a fixed file,
        // the lookups are what comes and goes, and any row of theirs may be the only copy.
        let is_loss = new_rows < old_rows
            || !self.run.is_open_ended && !self.run.have_same_rows(remade, &remakes)?;
        if is_loss {
            return Err(refusals::lost_lookup(path, name));
        }
        Ok(())
    }

    /// Those of the remade parts that depended on a file which is no longer as it was: a lookup, or
    /// for a summary any delivery, since a condition on totals can make a partition appear late.
    /// Also those that were made under other parameters, which may have selected other rows.
    fn doubtful(&self, remade: &[&'a OldPart]) -> Vec<&'a OldPart> {
        if !self.run.keeps() {
            return Vec::new();
        }
        let lookups: HashSet<_> = self.run.inputs.lookups.values().collect();
        let has_lookup_changed =
            (self.old.inputs.lookups.values()).any(|old| !lookups.contains(old));
        let mut deliveries = self.old.inputs.deliveries.iter().zip(&self.matches.fates);
        let has_summary_lost_input =
            deliveries.any(|(file, fate)| file.summarised && !file.gone && *fate == Fate::Gone);
        let is_doubtful = |part: &&OldPart| {
            has_lookup_changed || has_summary_lost_input || !self.has_same_params(part)
        };
        remade.iter().copied().filter(is_doubtful).collect()
    }
}
