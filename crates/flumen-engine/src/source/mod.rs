//! The driver's knowledge of sources: their files, the evidence on their types, and how they are cut.

mod input;
mod splits;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use flumen_graph::{Error, ReadOptions, Result, Source};
use flumen_schemes::{Profile, SourceFile, Table, Written, unify};
use flumen_taps::{Address, Listed};
pub(crate) use input::{Counted, Sequential};

use crate::Engine;
use crate::run::Scratch;

const STANDARD_INPUT: &str = "-";

/// The sources of a run. Each is listed once, and what an attempt learns of it serves the next.
pub(crate) struct Catalog {
    engine: Engine,
    pub(crate) sources: Vec<Files>,
    /// Sources by their paths and options.
    known: HashMap<String, usize>,
    /// The files that this run's flows wrote, which are read back without guessing.
    written: HashMap<Address, Written>,
    standard_input: Option<(Scratch, Listed)>,
    pub(crate) bytes_read: u64,
}

/// The files of one source.
pub(crate) struct Files {
    /// Its paths, as the user wrote them.
    pub(crate) shown: String,
    options: ReadOptions,
    pub(crate) files: Vec<File>,
    pub(crate) table: Table,
    /// Whether every value of every field has been seen.
    pub(crate) surveyed: bool,
}

pub(crate) struct File {
    pub(crate) listed: Listed,
    pub(crate) shown: String,
    pub(crate) profile: Profile,
    /// A task has guessed the start of a record wrongly, so the driver finds the true starts first.
    pub(crate) misleading: bool,
}

impl Catalog {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            engine,
            sources: Vec::new(),
            known: HashMap::new(),
            written: HashMap::new(),
            standard_input: None,
            bytes_read: 0,
        }
    }

    pub(crate) fn expect(&mut self, file: Address, written: Written) {
        self.written.insert(file, written);
        // A listing from before may lack the file.
        self.known.clear();
    }

    /// The number of a source, which is listed and sampled if it is new.
    pub(crate) fn source(&mut self, source: &Source) -> Result<usize> {
        let key = serde_json::to_string(source).map_err(Error::internal)?;
        if let Some(&known) = self.known.get(&key) {
            return Ok(known);
        }
        self.engine.settings().services.schemes.check_options(&source.options)?;
        let files = self.list(source)?;
        let number = self.add(source.paths.join(", "), files, source.options.clone())?;
        self.known.insert(key, number);
        Ok(number)
    }

    /// Adds a source of these files, each with the name that messages give it.
    pub(crate) fn add(&mut self, shown: String, listed: Vec<(Listed, String)>, options: ReadOptions) -> Result<usize> {
        let threads = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let sampled: Vec<Result<Vec<(File, u64)>>> = std::thread::scope(|scope| {
            let sample = |share: &[(Listed, String)]| {
                share.iter().map(|(listed, shown)| self.sample(listed, shown, &options)).collect()
            };
            let shares = listed.chunks(listed.len().div_ceil(threads).max(1));
            let workers: Vec<_> =
                shares.map(|share| scope.spawn(move || crate::error::contain(|| sample(share)))).collect();
            workers.into_iter().flat_map(|worker| worker.join()).collect()
        });
        let mut files = Vec::with_capacity(listed.len());
        for (file, bytes_read) in sampled.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten() {
            self.bytes_read += bytes_read;
            files.push(file);
        }
        let table = table_of(&files, &options)?;
        self.sources.push(Files { shown, options, files, table, surveyed: false });
        Ok(self.sources.len() - 1)
    }

    fn sample(&self, listed: &Listed, shown: &str, options: &ReadOptions) -> Result<(File, u64)> {
        let services = &self.engine.settings().services;
        let in_manifest: Option<Written> =
            listed.written.as_deref().and_then(|json| serde::Deserialize::deserialize(json).ok());
        let written = self.written.get(&listed.address).or(in_manifest.as_ref());
        let input = Counted::new(services.taps.open(listed)?);
        let profile = services.schemes.profile(shown, &(Arc::clone(&input) as _), options, written)?;
        Ok((File { listed: listed.clone(), shown: shown.into(), profile, misleading: false }, input.bytes_read()))
    }

    fn list(&mut self, Source { paths, options }: &Source) -> Result<Vec<(Listed, String)>> {
        if *paths == [STANDARD_INPUT] {
            return Ok(vec![(self.standard_input()?, STANDARD_INPUT.into())]);
        }
        let (settings, settle) = (self.engine.settings(), options.settle.as_deref().map(duration).transpose()?);
        let mut files = Vec::new();
        for path in paths {
            let listed = settings.services.taps.list(&Address::parse(path, &settings.folder)?)?;
            if listed.is_empty() && !options.optional {
                return Err(
                    Error::io(format!("no file matches `{path}`")).with_hint("if that is fine, set `optional: true`")
                );
            }
            files.extend(listed);
        }
        files.retain(|file| settle.zip(file.age()).is_none_or(|(least, age)| age >= least));
        if files.is_empty() && !options.optional {
            return Err(Error::io(format!("every file of `{}` is younger than `settle`", paths.join(", ")))
                .with_hint("if that is fine, set `optional: true`"));
        }
        if paths.len() > 1 {
            files.sort_by(|a, b| a.address.cmp(&b.address));
            files.dedup_by(|a, b| a.address == b.address);
        }
        let shown: Vec<String> = files.iter().map(|file| file.address.shown(&settings.folder)).collect();
        Ok(files.into_iter().zip(shown).collect())
    }

    /// A copy, since a guess that proves wrong means reading it again.
    fn standard_input(&mut self) -> Result<Listed> {
        if let Some((_, copy)) = &self.standard_input {
            return Ok(copy.clone());
        }
        let (taps, scratch) = (&self.engine.settings().services.taps, Scratch::temporary()?);
        let mut copy = taps.create(&scratch.folder().join("input"))?;
        std::io::copy(&mut std::io::stdin().lock(), &mut copy)?;
        let listed =
            taps.stat(&copy.finish()?.address)?.ok_or_else(|| Error::io("the copy of standard input has gone"))?;
        Ok(self.standard_input.insert((scratch, listed)).1.clone())
    }
}

impl Files {
    /// Takes in the profiles' new evidence. Returns whether rows read or steps bound without it would differ.
    pub(crate) fn reconsider(&mut self, ordered: &[usize]) -> Result<bool> {
        let new = table_of(&self.files, &self.options)?;
        let old = std::mem::replace(&mut self.table, new);
        let new = &self.table;
        Ok(old.schema != new.schema
            || old.readings != new.readings
            || ordered.iter().any(|&field| old.doubts[field].is_some() != new.doubts[field].is_some()))
    }

    /// Whether seeing every value could cure this mistake.
    pub(crate) fn could_cure(&self, mistake: &Error) -> bool {
        let is_open = if mistake.unknown_name().is_some() { Profile::may_gain_fields } else { Profile::is_guessed };
        !self.surveyed && self.files.iter().any(|file| is_open(&file.profile))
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

fn duration(text: &str) -> Result<Duration> {
    let in_unit = |(unit, seconds): (char, f64)| {
        Duration::try_from_secs_f64(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * seconds).ok()
    };
    let parsed = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)].into_iter().find_map(in_unit);
    parsed.ok_or_else(|| {
        Error::mistake(format!("`{text}` is not a duration")).with_hint("write it as `30s`, `5m`, `2h` or `1d`")
    })
}
