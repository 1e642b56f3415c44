//! The next content of a folder: the parts that are new, those that are reused, and its history.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use flumen_graph::{Error, Result, Sink};
use flumen_schemes::Written;
use flumen_taps::{Address, ContentHash, Listed, Manifest, Part, Stored, Taps};
use serde::Deserialize;

use super::Attempt;
use super::history::{Fate, History, Inputs, Origin, Succession};
use super::part_names::{input_name, part_name, split_folder, stem, without_serial};
use crate::digest;
use crate::exec::{Write, WrittenFile, unique_in};
use crate::reuse::Input;
use crate::source::{File, Files, Sequential};

/// The parts of a folder.
pub struct Folder {
    /// All of them: those of this run, and then those that are kept as history.
    pub manifest: Manifest,
    /// Those that are not in the folder yet, by name.
    pub staged: Vec<(String, Stored)>,
    made: usize,
}

/// A write to a folder that has run.
pub(super) struct Gathering<'a> {
    pub(super) attempt: &'a Attempt<'a>,
    pub(super) sink: &'a Sink,
    pub(super) address: &'a Address,
    pub(super) write: &'a Write,
    pub(super) written: &'a Written,
    pub(super) sources: &'a [usize],
    pub(super) params: BTreeMap<String, String>,
    /// The sources whose rows can reach it without being summed up on the way.
    pub(super) copied: Vec<usize>,
}

impl Folder {
    /// The parts that the flow would not write again, and that `old: keep` keeps.
    pub fn kept(&self) -> impl Iterator<Item = &Part> {
        self.manifest.parts[self.made..].iter()
    }

    pub(super) fn rows_made(&self) -> u64 {
        self.manifest.parts[..self.made]
            .iter()
            .map(|part| part.rows)
            .sum()
    }
}

impl Gathering<'_> {
    /// Adds to `notes` what the user should know of it.
    pub(super) fn folder(&self, notes: &mut Vec<String>) -> Result<Folder> {
        let Self {
            attempt,
            address,
            write,
            ..
        } = *self;
        let (mut files, mut own_sources) = (Vec::new(), HashSet::new());
        for report in attempt.reports(&write.desk)? {
            let input = attempt.reuse.input_of(&write.desk, &report);
            own_sources.extend(input.map(|input| input.source));
            files.extend(
                report
                    .files
                    .into_iter()
                    .filter(|file| file.rows > 0 || input.is_none())
                    .map(|file| (file, input)),
            );
        }
        let present = attempt.services.taps.parts(address)?;
        let present: HashMap<&str, &Listed> = present
            .iter()
            .filter_map(|part| Some((part.address.relative_to(address)?, part)))
            .collect();
        let (mut inputs, content) = (
            self.inputs(&own_sources)?,
            serde_json::to_value(self.written).map_err(Error::internal)?,
        );
        let History {
            mut kept,
            superseded,
        } = self.history(&inputs, &files, &present)?;
        kept.iter_mut()
            .for_each(|part| drop(part.content.take_if(|own| *own == content)));
        if !kept.is_empty() {
            let rows: u64 = kept.iter().map(|part| part.rows).sum();
            notes.push(format!(
                "`{}` keeps {rows} row{} of earlier runs",
                self.sink.path,
                if rows == 1 { "" } else { "s" }
            ));
        } else if files.is_empty() && !self.written.schema.fields().is_empty() {
            // No rows means no `key=value` folder, but readers still need the fields.
            let whole = Write {
                fields: self.written.schema.clone(),
                ..write.clone()
            };
            files.push((
                whole.open(&attempt.services, String::new())?.finish()?,
                None,
            ));
        }

        let taken: HashSet<&str> = kept.iter().map(|part| &*part.name).collect();
        let (mut parts, mut staged, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        for (
            WrittenFile {
                stored,
                rows,
                folders,
            },
            input,
        ) in files
        {
            let start = format!("{folders}{}", stem(&attempt.catalog.sources, input));
            let (hash, extension) = (stored.hash, write.format.extension());
            let numbers = numbers.entry(start.clone()).or_insert(0_usize..);
            let mut names = numbers.map(|number| part_name(&start, number, hash, extension));
            let name = names
                .find(|name| !taken.contains(&**name))
                .unwrap_or_default();
            if stored.address.relative_to(&write.staging).is_some() {
                staged.push((name.clone(), stored.clone()));
            } else if present
                .get(&*name)
                .is_none_or(|part| attempt.catalog.contents.get(part) != Some(hash))
            {
                staged.push((name.clone(), self.copy_of(&stored)?));
            }
            let inputs = input.map(|input| {
                input_name(&attempt.catalog.sources[input.source].files[input.file]).into()
            });
            let origin = Origin {
                inputs: Vec::from_iter(inputs),
                params: self.params.clone(),
                ..Origin::default()
            };
            let origin = serde_json::to_value(origin).map_err(Error::internal)?;
            parts.push(Part {
                name,
                size: stored.size,
                hash,
                rows,
                origin,
                content: None,
            });
        }
        let made = parts.len();
        parts.extend(kept);
        let present: HashSet<&str> = parts
            .iter()
            .map(|part| without_serial(&part.name))
            .collect();
        inputs.superseded = superseded
            .into_iter()
            .filter(|name| !present.contains(name.as_str()))
            .collect();
        let inputs = serde_json::to_value(inputs).map_err(Error::internal)?;
        Ok(Folder {
            manifest: Manifest {
                content,
                inputs,
                parts,
            },
            staged,
            made,
        })
    }

    fn inputs(&self, own_sources: &HashSet<usize>) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for source in self.sources {
            let (files, list) = (
                &self.attempt.catalog.sources[*source],
                if own_sources.contains(source) {
                    &mut inputs.own
                } else {
                    &mut inputs.shared
                },
            );
            for file in &files.files {
                list.insert(input_name(file).into(), rows_follow_from(files, file)?);
            }
        }
        Ok(inputs)
    }

    /// A part that the user has deleted is let go.
    fn history(
        &self,
        inputs: &Inputs,
        files: &[(WrittenFile, Option<Input>)],
        present: &HashMap<&str, &Listed>,
    ) -> Result<History> {
        let mut old = self
            .attempt
            .services
            .taps
            .manifest(self.address)?
            .unwrap_or_default();
        old.parts.retain(|part| present.contains_key(&*part.name));
        let is_summarised = |name: &str| {
            self.copied.len() < self.sources.len() && !self.is_among(name, &self.copied)
        };
        let superseded = RefCell::new(HashMap::new());
        let fate = |name: &str| self.fate(name, &mut superseded.borrow_mut());
        let (sink, params, partitions) = (
            self.sink,
            &self.params,
            files.iter().map(|(file, _)| &*file.folders).collect(),
        );
        Succession {
            sink,
            inputs,
            params,
            partitions,
            is_summarised: &is_summarised,
            fate: &fate,
        }
        .history(old)
    }

    /// `superseded` has what the manifests of other folders say, as far as they have been read.
    fn fate(&self, name: &str, superseded: &mut HashMap<String, BTreeSet<String>>) -> Fate {
        let taps = &self.attempt.services.taps;
        if let Some((folder, part)) = split_folder(name) {
            let read =
                || Inputs::deserialize(taps.manifest(&self.address_of(folder)?).ok()??.inputs).ok();
            if superseded
                .entry(folder.into())
                .or_insert_with(|| read().unwrap_or_default().superseded)
                .contains(part)
            {
                return Fate::Superseded;
            }
        }
        let settles = |source: &usize| {
            self.attempt.catalog.sources[*source]
                .options
                .settle
                .is_some()
        };
        let settling: Vec<usize> = self.sources.iter().copied().filter(settles).collect();
        match self
            .address_of(name)
            .and_then(|file| taps.stat(&file).ok()?)
        {
            Some(_) if self.is_among(name, &settling) => Fate::Unsettled,
            Some(_) => Fate::LeftOut,
            None => Fate::Lost,
        }
    }

    /// Whether one of these sources would read an input of this name.
    fn is_among(&self, name: &str, sources: &[usize]) -> bool {
        let mut patterns = sources
            .iter()
            .flat_map(|&source| &self.attempt.catalog.sources[source].patterns);
        // A part is named without its extension, so it goes by its folder.
        let (file, folder) = (
            self.address_of(name),
            split_folder(name).and_then(|(folder, _)| self.address_of(folder)),
        );
        patterns.any(|pattern| {
            file.iter().any(|file| pattern.covers(file, false))
                || folder.iter().any(|folder| pattern.covers(folder, true))
        })
    }

    fn address_of(&self, name: &str) -> Option<Address> {
        Address::parse(name, &self.attempt.engine.settings().folder).ok()
    }

    /// A part that is reused under another name.
    fn copy_of(&self, part: &Stored) -> Result<Stored> {
        copy(
            &self.attempt.services.taps,
            part,
            &unique_in(&self.write.staging),
        )
    }
}

pub(crate) fn copy(taps: &Taps, file: &Stored, to: &Address) -> Result<Stored> {
    let mut upload = taps.create(to)?;
    std::io::copy(&mut Sequential::new(taps.open_stored(file)?), &mut upload)?;
    let copy = upload.finish()?;
    if copy.hash != file.hash {
        return Err(
            Error::io(format!("`{}` changed during the run", file.address)).with_hint("run again"),
        );
    }
    Ok(copy)
}

/// Two files with the same such hash give the same rows, so one may be the other renamed.
fn rows_follow_from(files: &Files, file: &File) -> Result<ContentHash> {
    let name = files
        .options
        .file_field
        .as_ref()
        .map(|_| file.listed.address.name());
    let path = files.options.path_field.as_ref().map(|_| &file.shown);
    digest(&(file.hash, &file.listed.partitions, name, path))
}
