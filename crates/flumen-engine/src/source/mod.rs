//! The driver's knowledge of sources: their files, the evidence on their types, and how they are cut.

mod contents;
mod head;
mod input;
mod listing;
mod splits;
mod stand_ins;

use std::collections::HashMap;
use std::sync::Arc;

pub use contents::{Contents, Seen, digest};
use flumen_graph::{Error, ReadOptions, Result, Source};
use flumen_schemes::{Profile, Schemes, SourceFile, Table, Written, unify};
use flumen_taps::{Address, ContentHash, Listed};
pub(crate) use head::Head;
pub(crate) use input::{Counted, Sequential};
pub use listing::{is_standard_input, name_of, source_key};
pub(crate) use splits::Stretch;
use stand_ins::StandIns;

use crate::Engine;
use crate::reuse::{Recalled, SavedWork, Store};
use crate::run::Scratch;
use crate::side_by_side::in_parallel;

/// So many first files of a source are sampled in full, and then ever fewer, since the others are likely to be alike.
const FIRST_FULL_SAMPLES: usize = 4;
const BRIEF_SAMPLE_BYTES: usize = 4 << 10;

/// The sources of a run. Each is listed once, and what an attempt learns of it serves the next.
pub(crate) struct Catalog {
    pub(crate) engine: Engine,
    pub(crate) sources: Vec<Files>,
    /// Sources and their listings, by [`source_key`].
    known: HashMap<ContentHash, usize>,
    listings: HashMap<ContentHash, Arc<Vec<Listed>>>,
    /// How flows wrote single files, which are read back without guessing.
    written: HashMap<Address, Arc<serde_json::Value>>,
    standard_input: Option<(Scratch, Listed)>,
    pub(crate) contents: Contents,
    /// Whether scans hash what they read.
    pub(crate) hashes: bool,
    pub(crate) saved_work: Option<SavedWork>,
    pub(crate) head: Option<Head>,
    pub(crate) stand_ins: StandIns,
    pub(crate) bytes_read: u64,
}

/// The files of one source.
pub(crate) struct Files {
    /// Its paths, as the user wrote them.
    pub(crate) shown: String,
    /// None for what a program prints.
    pub(crate) patterns: Vec<Address>,
    pub(crate) is_open_ended: bool,
    pub(crate) options: ReadOptions,
    pub(crate) files: Vec<File>,
    pub(crate) table: Table,
    /// Whether every value of every field has been seen.
    pub(crate) surveyed: bool,
    /// The work that has been saved on it, where the run saves any.
    pub(crate) store: Option<Store>,
    /// Where it has no files: the fields that steps have asked for, which it is taken to have.
    pub(crate) assumed: Vec<String>,
}

pub(crate) struct File {
    pub(crate) listed: Listed,
    pub(crate) shown: String,
    pub(crate) profile: Profile,
    /// A task has guessed the start of a record wrongly, so the driver finds the true starts first.
    pub(crate) misleading: bool,
    pub(crate) hash: Option<ContentHash>,
    /// The hash of its start, which is all that it held when work on it was saved.
    pub(crate) grown_from: Option<ContentHash>,
    /// The run has seen two contents in it, so nothing that was made of it stands for either.
    pub(crate) unsteady: bool,
}

impl Catalog {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            sources: Vec::new(),
            known: HashMap::new(),
            listings: HashMap::new(),
            written: HashMap::new(),
            standard_input: None,
            contents: Contents::new(engine.settings().services.taps.clone()),
            hashes: false,
            saved_work: None,
            head: None,
            stand_ins: StandIns::default(),
            bytes_read: 0,
            engine,
        }
    }

    pub(crate) fn expect(&mut self, file: Address, written: &Written) {
        self.written.extend(
            serde_json::to_value(written)
                .ok()
                .map(|written| (file, Arc::new(written))),
        );
    }

    /// The number of a source, which is listed and sampled if it is new.
    pub(crate) fn source(&mut self, source: &Source) -> Result<usize> {
        let key = source_key(source)?;
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        self.engine
            .settings()
            .services
            .schemes
            .check_options(&source.options)?;
        let listed = self.named(source)?;
        let (store, recalled) = self.recall(source, &listed)?;
        let files = Files {
            patterns: self.patterns(source)?,
            is_open_ended: self.is_open_ended(source)?,
            store,
            ..self.study(
                source.paths.join(", "),
                listed.into_iter().zip(recalled).collect(),
                source.options.clone(),
            )?
        };
        self.sources.push(files);
        Ok(*self.known.entry(key).or_insert(self.sources.len() - 1))
    }

    /// Adds a source of these files, each with the name that messages give it.
    pub(crate) fn add(
        &mut self,
        shown: String,
        listed: Vec<(Listed, String)>,
        options: ReadOptions,
    ) -> Result<usize> {
        let files = self.study(
            shown,
            listed
                .into_iter()
                .map(|file| (file, Recalled::default()))
                .collect(),
            options,
        )?;
        self.sources.push(files);
        Ok(self.sources.len() - 1)
    }

    /// Samples the files of which no profile is recalled.
    fn study(
        &mut self,
        shown: String,
        listed: Vec<((Listed, String), Recalled)>,
        options: ReadOptions,
    ) -> Result<Files> {
        let schemes = &self.engine.settings().services.schemes;
        let briefly = schemes.clone().with_sample_size(BRIEF_SAMPLE_BYTES);
        let numbered: Vec<_> = listed.iter().enumerate().collect();
        let profiles = in_parallel(
            &numbered,
            |&(number, ((file, shown), recalled))| match &recalled.profile {
                Some(profile) => Ok((profile.clone(), 0)),
                None if number < FIRST_FULL_SAMPLES || number.is_power_of_two() => {
                    self.sample(schemes, file, shown, &options)
                }
                None => self.sample(&briefly, file, shown, &options),
            },
        )?;
        let mut files = Vec::with_capacity(listed.len());
        for (((listed, shown), recalled), (profile, bytes_read)) in listed.into_iter().zip(profiles)
        {
            self.bytes_read += bytes_read;
            let (hash, grown_from) = (self.contents.get(&listed), recalled.grown_from);
            let mut file = File {
                listed,
                shown,
                profile,
                misleading: false,
                hash,
                grown_from,
                unsteady: false,
            };
            // To hash it would be to download the columns that no flow reads.
            if file.listed.address.local_path().is_none()
                && file.listed.version.is_trusted()
                && file.is_columnar()
            {
                file.hash.get_or_insert(digest(&(
                    &file.listed.address,
                    file.listed.size,
                    &file.listed.version,
                ))?);
            }
            files.push(file);
        }
        let table = table_of(&files, &options)?;
        let (patterns, assumed) = (Vec::new(), Vec::new());
        Ok(Files {
            shown,
            patterns,
            is_open_ended: false,
            options,
            files,
            table,
            surveyed: false,
            store: None,
            assumed,
        })
    }

    fn sample(
        &self,
        schemes: &Schemes,
        listed: &Listed,
        shown: &str,
        options: &ReadOptions,
    ) -> Result<(Profile, u64)> {
        let written: Option<Written> = listed
            .written
            .as_deref()
            .and_then(|json| serde::Deserialize::deserialize(json).ok());
        let input = Counted::new(self.engine.settings().services.taps.open(listed)?);
        let profile =
            schemes.profile(shown, &(Arc::clone(&input) as _), options, written.as_ref())?;
        Ok((profile, input.bytes_read()))
    }

    /// Reads those files of a source that no scan has hashed.
    pub(crate) fn hash(&mut self, source: usize) -> Result<()> {
        let mut unhashed: Vec<&mut File> = self.sources[source]
            .files
            .iter_mut()
            .filter(|file| file.hash.is_none())
            .collect();
        self.bytes_read += self
            .contents
            .read(unhashed.iter().map(|file| &file.listed))?;
        unhashed
            .iter_mut()
            .for_each(|file| file.hash = self.contents.get(&file.listed));
        Ok(())
    }

    /// The files of a source as the run has read them. One that changed meanwhile is like no file at all.
    pub(crate) fn seen(&mut self, source: usize) -> Result<Vec<Seen>> {
        self.hash(source)?;
        let seen = self.sources[source]
            .files
            .iter()
            .map(|file| match file.steady_hash() {
                Some(hash) => Seen::new(&file.shown, &file.listed, hash),
                None => Seen {
                    name: file.shown.clone(),
                    size: u64::MAX,
                    stamp: None,
                    hash: ContentHash::of_bytes(&[]),
                },
            });
        Ok(seen.collect())
    }
}

impl File {
    pub(crate) fn steady_hash(&self) -> Option<ContentHash> {
        self.hash.filter(|_| !self.unsteady)
    }

    /// Whether a scan reads only some of its bytes.
    fn is_columnar(&self) -> bool {
        matches!(
            self.profile.options().format.as_deref(),
            Some("parquet" | "arrow")
        )
    }
}

impl Files {
    /// Takes in the profiles' new evidence. Returns whether rows read or steps bound without it would differ.
    pub(crate) fn reconsider(&mut self, ordered: &[usize]) -> Result<bool> {
        let new = table_of(&self.files, &self.options)?;
        let old = std::mem::replace(&mut self.table, new);
        let new = &self.table;
        let doubts = |table: &Table, field: usize| {
            (
                table.doubts[field].is_some(),
                table.members_in_doubt[field].len(),
            )
        };
        Ok(old.schema != new.schema
            || old.readings != new.readings
            || ordered
                .iter()
                .any(|&field| doubts(&old, field) != doubts(new, field)))
    }

    /// Whether seeing every value could cure this mistake.
    pub(crate) fn could_cure(&self, mistake: &Error) -> bool {
        let is_open = if mistake.unknown_name().is_some() {
            Profile::may_gain_fields
        } else {
            Profile::is_guessed
        };
        !self.surveyed && self.files.iter().any(|file| is_open(&file.profile))
    }

    pub(crate) fn size(&self) -> u64 {
        self.files.iter().map(|file| file.listed.size).sum()
    }

    /// What a row takes in the files, on average.
    pub(crate) fn row_bytes(&self) -> usize {
        let rows = self
            .files
            .iter()
            .map(|file| file.profile.estimated_rows())
            .sum();
        self.size().checked_div(rows).unwrap_or_default() as usize
    }
}

fn table_of(files: &[File], options: &ReadOptions) -> Result<Table> {
    let files = files.iter().map(|file| SourceFile {
        path: &file.shown,
        partitions: &file.listed.partitions,
        profile: &file.profile,
    });
    unify(&files.collect::<Vec<_>>(), options)
}
