//! A [`TableSink`] that is a Delta table.
//!
//! Staging decides on the parts as it does for any folder, from a copy of the last manifest that
//! lies in the table's own folder. Preparing moves the new parts in, where no reader looks until
//! the log lists them. Committing writes the next entry of the log, unless another writer has.

use std::collections::HashSet;

use flumen_base::{ContentHash, Error, Result};
use flumen_graph::{Old, type_name};
use flumen_schemes::Written;
use flumen_taps::{Manifest, ManifestPart, Published, Staging, Taps};
use serde::Deserialize;

use super::commit::{NextTable, commit_lines};
use super::compare::difference;
use super::features::check_writable;
use super::last_write::WriteNumber;
use super::log::{DeltaLog, TableState};
use super::part::partition_values;
use super::schema::DeltaSchema;
use crate::connector::ConnectorContext;
use crate::files::{FileAccess, FolderCommit};
use crate::history::OldFolder;
use crate::history::part_names::without_serial;
use crate::sink::{PreparedTable, Provenance, SinkDefinition, StagedTable, TableSink, TaskFiles};
use crate::table_address::TableAddress;
use crate::write_target::WriteTarget;

const DEFAULT_CHECKPOINT_INTERVAL: u64 = 10;

pub(super) struct DeltaSink {
    access: FileAccess,
    context: ConnectorContext,
    table: TableAddress,
    definition: SinkDefinition,
    schema: DeltaSchema,
    target: WriteTarget,
    _staging: Staging,
}

/// The table as staging found it.
struct PresentTable {
    log: DeltaLog,
    /// None if there is no table yet.
    state: Option<TableState>,
    last_write: Option<WriteNumber>,
    /// The parts that Flumen has written, and whose rows the table still has.
    manifest: Option<Manifest>,
    /// Whether other files have taken the rows of some of those parts.
    is_compacted: bool,
    /// Whether the table has rows that are not Flumen's.
    has_other_rows: bool,
}

struct StagedCommit {
    sink: DeltaSink,
    present: PresentTable,
    folder: FolderCommit,
    rows: u64,
}

struct PreparedCommit {
    taps: Taps,
    table: TableAddress,
    log: DeltaLog,
    number: WriteNumber,
    manifest: Manifest,
    /// The next version and its entry, unless nothing has changed.
    entry: Option<(u64, Vec<u8>)>,
    /// The write whose manifest the entry makes obsolete.
    last_write: Option<WriteNumber>,
    checkpoint_interval: u64,
    notes: Vec<String>,
}

impl DeltaSink {
    pub(super) fn open(
        access: &FileAccess,
        table: &TableAddress,
        definition: SinkDefinition,
        context: &ConnectorContext,
    ) -> Result<Self> {
        let schema = DeltaSchema::for_fields(&definition.written.schema)?;
        let staging = access.services.taps.stage(&table.place)?;
        Ok(Self {
            access: access.clone(),
            context: context.clone(),
            table: table.clone(),
            target: definition.target(staging.folder()),
            definition,
            schema,
            _staging: staging,
        })
    }

    fn taps(&self) -> &Taps {
        &self.context.taps
    }

    fn look_at_table(&self) -> Result<PresentTable> {
        let (taps, folder) = (self.taps(), &self.table.place);
        let log = DeltaLog::list(taps, folder)?;
        let state = log.latest().map(|version| log.state(version)).transpose()?;
        let last_write = state.as_ref().and_then(WriteNumber::last);
        let copy = taps.manifest(folder)?;
        let committed = last_write.map(|write| taps.manifest(&write.manifest_folder(folder)));
        let mut manifest = committed.transpose()?.flatten().or_else(|| copy.clone());

        let mut is_compacted = false;
        let mut has_other_rows = false;
        if let Some(state) = &state {
            check_writable(&state.protocol, &state.metadata)?;
            let parts = manifest.iter().flat_map(|manifest| &manifest.parts);
            let names: HashSet<&str> = parts.map(|part| &*part.name).collect();
            let mut files = state.files.keys();
            if files.any(|file| file.vector.is_some() || !names.contains(&*file.path)) {
                let is_current = last_write.map(|write| write.is_current(&log, state));
                is_compacted = is_current.transpose()? == Some(true) && manifest.is_some();
                has_other_rows = !is_compacted;
            }
            if let Some(manifest) = &mut manifest
                && !is_compacted
            {
                // What another engine has deleted does not come back as history.
                let live: HashSet<&str> = state.files.keys().map(|file| &*file.path).collect();
                manifest
                    .parts
                    .retain(|part| part.rows == 0 || live.contains(&*part.name));
            }
        } else {
            self.check_has_only_parts()?;
        }
        // The copy is behind if a run died just after its commit.
        if let Some(manifest) = &manifest
            && copy.as_ref() != Some(manifest)
        {
            taps.write_manifest(folder, manifest)?;
        }
        Ok(PresentTable {
            log,
            state,
            last_write,
            manifest,
            is_compacted,
            has_other_rows,
        })
    }

    /// Fails if a folder that is no table yet has files of the user's, which `VACUUM` would delete.
    fn check_has_only_parts(&self) -> Result<()> {
        let files = self.taps().list(&self.table.place)?;
        let mut names = files.iter().map(|file| file.address.name());
        match names.find(|name| without_serial(name) == *name) {
            Some(name) => Err(
                Error::data(format!("it is no Delta table, and holds `{name}`"))
                    .with_hint("write the table to a folder of its own"),
            ),
            None => Ok(()),
        }
    }
}

impl TableSink for DeltaSink {
    fn target(&self) -> &WriteTarget {
        &self.target
    }

    fn stage(
        mut self: Box<Self>,
        tasks: Vec<TaskFiles>,
        provenance: &Provenance<'_>,
    ) -> Result<Box<dyn StagedTable>> {
        let present = self
            .look_at_table()
            .map_err(|error| error.context(&self.table.name))?;
        let rows = tasks.iter().map(TaskFiles::rows).sum();
        let folder = FolderCommit::plan(
            &self.access,
            &self.definition,
            &self.target,
            tasks,
            provenance,
        )?;
        // A column stays for as long as kept rows have it. The new parts lack it, and so give null.
        for part in folder.kept() {
            if let Some(written) = written_as(part)? {
                self.schema
                    .add_missing(DeltaSchema::for_fields(&written.schema)?);
            }
        }
        Ok(Box::new(StagedCommit {
            sink: *self,
            present,
            folder,
            rows,
        }))
    }
}

/// The format and fields of a part, if they are not those of the manifest's latest run.
fn written_as(part: &ManifestPart) -> Result<Option<Written>> {
    let written = part.content.as_ref().map(Written::deserialize);
    written.transpose().map_err(Error::internal)
}

impl StagedCommit {
    /// Fails if the commit would remove rows that no run can make again.
    fn check_nothing_is_lost(&self) -> Result<()> {
        let old = self.sink.definition.sink.options.old;
        if old == Some(Old::Drop) {
            return Ok(());
        }
        if self.present.has_other_rows {
            return Err(Error::data(
                "the table has rows that Flumen did not write, or that were changed",
            )
            .with_hint(
                "set `old: drop` to replace them; earlier versions keep them until `VACUUM`",
            ));
        }
        match &self.present.manifest {
            Some(previous)
                if self.present.is_compacted && self.loses_vacuumed_rows(previous)? =>
            {
                Err(Error::data(
                    "rows that this run does not make again have been compacted with others, and \
                     their own files are gone",
                )
                .with_hint("bring their inputs back, or set `old: drop` to let them go"))
            }
            _ => Ok(()),
        }
    }

    /// A folder's history lets a part go if its file is missing. After `OPTIMIZE` and `VACUUM` the
    /// part's rows are still in the table, so the run must make them again.
    fn loses_vacuumed_rows(&self, previous: &Manifest) -> Result<bool> {
        let folder = &self.sink.table.place;
        let present = self.sink.taps().parts(folder)?;
        let present: HashSet<&str> = present
            .iter()
            .filter_map(|part| part.address.relative_to(folder))
            .collect();
        let next = &self.folder.update.manifest;
        let keeps = self.sink.definition.sink.options.old.is_some();
        let identity = |name| if keeps { name } else { without_serial(name) };
        let made: HashSet<&str> = next.parts.iter().map(|part| identity(&part.name)).collect();
        let mut vacuumed = previous
            .parts
            .iter()
            .filter(|part| part.rows > 0 && !present.contains(&*part.name));
        if vacuumed.clone().next().is_none() {
            return Ok(false);
        }
        let inputs = |manifest| -> Result<HashSet<String>> {
            let deliveries = OldFolder::decode(&self.sink.table.name, manifest)?
                .inputs
                .deliveries;
            Ok(deliveries
                .into_iter()
                .map(|delivery| delivery.name)
                .collect())
        };
        Ok(vacuumed.any(|part| !made.contains(identity(&part.name)))
            || !inputs(previous)?.is_subset(&inputs(next)?))
    }

    /// Fails if a part that is kept as history does not fit the table's next schema.
    fn check_history_fits(&self) -> Result<()> {
        let DeltaSink {
            schema, definition, ..
        } = &self.sink;
        let misfit = |problem: &str, hint: &str| {
            Error::data(format!(
                "the rows that it keeps of earlier runs have {problem}"
            ))
            .with_hint(format!("all of a table's files have one layout: {hint}"))
        };
        for part in self.folder.kept() {
            let keys = partition_values(&part.name, schema)?;
            if keys.len() != definition.partition_by.len()
                || !definition
                    .partition_by
                    .iter()
                    .all(|name| keys.contains_key(name))
            {
                return Err(misfit("another `partition_by`", "set it as it was"));
            }
            let Some(written) = written_as(part)? else {
                continue;
            };
            if written.format.name() != "parquet" {
                return Err(misfit("another format", "write the table to a new folder"));
            }
            for old in DeltaSchema::for_fields(&written.schema)?.fields {
                let name = &old.name;
                let Some(new) = schema.field(name) else {
                    return Err(misfit(
                        &format!("the field `{name}` in another letter case"),
                        "`rename` the field as it was",
                    ));
                };
                if !new.delta_type.is_same(&old.delta_type) {
                    let old_type = type_name(&old.delta_type.data_type()?);
                    return Err(misfit(
                        &format!("the field `{name}` with another type, {old_type}"),
                        "give the field that type with `types` or `cast`, or `rename` it to make \
                         it a new column",
                    ));
                }
            }
        }
        Ok(())
    }

    fn prepare_commit(self) -> Result<PreparedCommit> {
        self.check_nothing_is_lost()?;
        self.check_history_fits()?;
        let Self {
            sink,
            present,
            folder,
            ..
        } = self;
        let (taps, place) = (sink.taps(), &sink.table.place);
        let update = folder.update;
        // A part's name has a hash of its content, so a file of that name and size is not moved in
        // again.
        let there = taps.parts(place)?;
        let there: HashSet<_> = there
            .iter()
            .map(|part| (&part.address, part.size))
            .collect();
        let moves = update
            .staged
            .into_iter()
            .map(|(name, file)| (file, place.join(&name)));
        let moves: Vec<_> = moves
            .filter(|(file, to)| !there.contains(&(to, file.size)))
            .collect();
        taps.move_durably(&moves, place)?;

        let state = present.state.as_ref();
        let next = NextTable {
            folder: place,
            schema: &sink.schema,
            partition_by: &sink.definition.partition_by,
            manifest: &update.manifest,
        };
        let actions = next.actions(state, taps)?;
        let is_same = actions.is_empty() && present.manifest.as_ref() == Some(&update.manifest);
        let (number, entry) = match present.last_write.zip(state) {
            Some((last, state)) if is_same && last.is_current(&present.log, state)? => (last, None),
            _ => {
                let version = state.map_or(0, |state| state.version + 1);
                let number = WriteNumber::new(version);
                taps.write_manifest(&number.manifest_folder(place), &update.manifest)?;
                (number, Some((version, commit_lines(actions, number)?)))
            }
        };
        let mut notes = Vec::new();
        if let Some(state) = state.filter(|_| !update.set_aside.is_empty()) {
            notes.push(format!(
                "some rows of `{}` were corrected; its version {} has them as they were",
                sink.table.name, state.version
            ));
        }
        let interval = state.and_then(|state| state.metadata.property("delta.checkpointInterval"));
        Ok(PreparedCommit {
            taps: taps.clone(),
            table: sink.table.clone(),
            checkpoint_interval: interval
                .and_then(|text| text.parse().ok())
                .unwrap_or(DEFAULT_CHECKPOINT_INTERVAL),
            log: present.log,
            number,
            manifest: update.manifest,
            entry,
            last_write: present.last_write,
            notes,
        })
    }
}

impl StagedTable for StagedCommit {
    fn rows(&self) -> u64 {
        self.rows
    }

    fn notes(&self) -> Vec<String> {
        self.folder.notes(&self.sink.table.name)
    }

    fn has_history(&self) -> bool {
        self.folder.has_history()
    }

    fn keeps_rows_of(&self, file: &str) -> bool {
        self.folder.keeps_rows_of(file)
    }

    fn difference(&self) -> Result<Option<String>> {
        let DeltaSink {
            table,
            schema,
            context,
            ..
        } = &self.sink;
        difference(
            table,
            self.present.state.as_ref(),
            schema,
            &self.folder.update,
            context,
        )
    }

    fn prepare(self: Box<Self>, _ours: &[ContentHash]) -> Result<Box<dyn PreparedTable>> {
        let name = self.sink.table.name.clone();
        Ok(Box::new(
            self.prepare_commit().map_err(|error| error.context(name))?,
        ))
    }
}

impl PreparedCommit {
    /// Updates the copy of the manifest, removes the last write's, and writes any checkpoint that
    /// is due. The commit stands even if this fails.
    fn tidy_up(&self, version: u64) -> Result<()> {
        let place = &self.table.place;
        self.taps.write_manifest(place, &self.manifest)?;
        if let Some(last) = self.last_write {
            self.taps.remove(&last.manifest_folder(place))?;
        }
        if version > 0 && version.is_multiple_of(self.checkpoint_interval) {
            let log = DeltaLog::list(&self.taps, place)?;
            log.write_checkpoint(log.state(version)?)?;
        }
        Ok(())
    }
}

impl PreparedTable for PreparedCommit {
    fn commit(self: Box<Self>) -> Result<Published> {
        let name = &self.table.name;
        let mut published = self.table.published(self.number.sink_version()?);
        let Some((version, lines)) = &self.entry else {
            return Ok(published);
        };
        if !self.log.try_commit(*version, lines)? {
            // No commit names this manifest, so a failure to remove it does no harm.
            let _ = self
                .taps
                .remove(&self.number.manifest_folder(&self.table.place));
            let message =
                format!("another writer committed version {version} of `{name}` during this run");
            return Err(Error::io(message).with_hint("run again"));
        }
        published.notes.clone_from(&self.notes);
        if let Err(error) = self.tidy_up(*version) {
            published
                .notes
                .push(format!("`{name}` is committed, but {}", error.message()));
        }
        Ok(published)
    }
}
