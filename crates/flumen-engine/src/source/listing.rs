//! From the paths of a source to its files.

use std::sync::Arc;
use std::time::Duration;

use flumen_graph::{Error, Result, Source};
use flumen_taps::{Address, ContentHash, Listed};

use super::{Catalog, digest};
use crate::run::Scratch;

const STANDARD_INPUT: &str = "-";

/// What tells a source from another, in this run and the next.
pub fn source_key(source: &Source) -> Result<ContentHash> {
    digest(&(env!("CARGO_PKG_VERSION"), source))
}

/// Whether a source is the program's standard input.
pub fn is_standard_input(source: &Source) -> bool {
    source.paths == [STANDARD_INPUT]
}

/// How messages and records name a file: relative to the project's `folder`, so that the project can be moved.
pub fn name_of<'a>(file: &'a Listed, folder: &Address) -> &'a str {
    file.address
        .relative_to(folder)
        .unwrap_or(file.address.as_str())
}

impl Catalog {
    /// The files of a source, in path order, as they were when the run first asked.
    pub(crate) fn list(&mut self, source: &Source) -> Result<Arc<Vec<Listed>>> {
        let key = source_key(source)?;
        if let Some(files) = self.listings.get(&key) {
            return Ok(Arc::clone(files));
        }
        let files = if is_standard_input(source) {
            vec![self.standard_input()?]
        } else {
            self.find(source)?
        };
        Ok(Arc::clone(
            self.listings.entry(key).or_insert(Arc::new(files)),
        ))
    }

    /// The files of a source, each with the name that messages give it.
    pub(super) fn named(&mut self, source: &Source) -> Result<Vec<(Listed, String)>> {
        let folder = Address::parse(".", &self.engine.settings().folder)?;
        let name = |file: &Listed| {
            if is_standard_input(source) {
                STANDARD_INPUT
            } else {
                name_of(file, &folder)
            }
            .into()
        };
        Ok(self
            .list(source)?
            .iter()
            .map(|file| (file.clone(), name(file)))
            .collect())
    }

    /// The addresses that a source names.
    pub(super) fn patterns(&self, source: &Source) -> Result<Vec<Address>> {
        let paths = source.paths.iter().filter(|_| !is_standard_input(source));
        paths
            .map(|path| Address::parse(path, &self.engine.settings().folder))
            .collect()
    }

    /// Whether a source is a glob or a folder, or has several paths, so that files can come and go.
    pub(crate) fn is_open_ended(&mut self, source: &Source) -> Result<bool> {
        let (files, patterns) = (self.list(source)?, self.patterns(source)?);
        Ok(files.len() != 1 || patterns.iter().any(|pattern| *pattern != files[0].address))
    }

    fn find(&self, source: &Source) -> Result<Vec<Listed>> {
        const OPTIONAL: &str = "if that is fine, set `optional: true`";
        let Source { paths, options } = source;
        let (settle, mut files) = (
            options.settle.as_deref().map(duration).transpose()?,
            Vec::new(),
        );
        for (path, pattern) in paths.iter().zip(self.patterns(source)?) {
            let listed = self.stand_ins.apply(
                &pattern,
                self.engine.settings().services.taps.list(&pattern)?,
            );
            if listed.is_empty() && !options.optional {
                return Err(Error::io(format!("no file matches `{path}`")).with_hint(OPTIONAL));
            }
            if files.is_empty() {
                files = listed
            } else {
                files.extend(listed)
            }
        }
        if let Some(least) = settle {
            files.retain(|file| file.age().is_none_or(|age| age >= least));
        }
        if files.is_empty() && !options.optional {
            let error = Error::io(format!(
                "every file of `{}` is younger than `settle`",
                paths.join(", ")
            ));
            return Err(error.with_hint(OPTIONAL));
        }
        if paths.len() > 1 {
            files.sort_by(|a, b| a.address.cmp(&b.address));
            files.dedup_by(|a, b| a.address == b.address);
        }
        for file in &mut files {
            if let Some(written) = self.written.get(&file.address) {
                file.written = Some(Arc::clone(written));
            }
        }
        Ok(files)
    }

    /// A copy, since a guess that proves wrong means reading it again.
    fn standard_input(&mut self) -> Result<Listed> {
        if let Some((_, copy)) = &self.standard_input {
            return Ok(copy.clone());
        }
        let (taps, scratch) = (&self.engine.settings().services.taps, Scratch::temporary()?);
        let mut copy = taps.create(&scratch.folder().join("input"))?;
        std::io::copy(&mut std::io::stdin().lock(), &mut copy)?;
        let listed = taps
            .stat(&copy.finish()?.address)?
            .ok_or_else(|| Error::io("the copy of standard input has gone"))?;
        Ok(self.standard_input.insert((scratch, listed)).1.clone())
    }
}

fn duration(text: &str) -> Result<Duration> {
    let in_unit = |(unit, seconds): (char, f64)| {
        Duration::try_from_secs_f64(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * seconds)
            .ok()
    };
    let parsed = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)]
        .into_iter()
        .find_map(in_unit);
    parsed.ok_or_else(|| {
        Error::mistake(format!("`{text}` is not a duration"))
            .with_hint("write it as `30s`, `5m`, `2h` or `1d`")
    })
}
