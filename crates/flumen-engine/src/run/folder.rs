//! The next content of a folder: the parts that are new, those that are reused, and its history.

use std::collections::{BTreeMap, HashMap, HashSet};

use flumen_graph::{Error, Result, Sink};
use flumen_schemes::Written;
use flumen_taps::{Address, ContentHash, Listed, Manifest, Part, Stored, Taps};

use super::Attempt;
use super::history::{Inputs, Origin, Succession};
use crate::digest;
use crate::exec::{Write, WrittenFile, unique_in};
use crate::reuse::Input;
use crate::source::{File, Files, Sequential};

const PREFIX: &str = "part";
const NUMBER_DIGITS: usize = 5;
const HASH_DIGITS: usize = 16;
/// Of an input's path in a part's name. File systems allow 255 in all.
const MOST_STEM_BYTES: usize = 160;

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
    pub(super) summarises: bool,
}

impl Folder {
    /// The parts that the flow would not write again, and that `old: keep` keeps.
    pub fn kept(&self) -> impl Iterator<Item = &Part> {
        self.manifest.parts[self.made..].iter()
    }

    pub(super) fn rows_made(&self) -> u64 {
        self.manifest.parts[..self.made].iter().map(|part| part.rows).sum()
    }
}

impl Gathering<'_> {
    /// Adds to `notes` what the user should know of it.
    pub(super) fn folder(&self, notes: &mut Vec<String>) -> Result<Folder> {
        let Self { attempt, address, write, .. } = *self;
        let (mut files, mut own_sources) = (Vec::new(), HashSet::new());
        for report in attempt.reports(&write.desk)? {
            let input = attempt.reuse.input_of(&write.desk, &report);
            own_sources.extend(input.map(|input| input.source));
            files.extend(
                report.files.into_iter().filter(|file| file.rows > 0 || input.is_none()).map(|file| (file, input)),
            );
        }
        let present = attempt.services.taps.parts(address)?;
        let present: HashMap<&str, &Listed> =
            present.iter().filter_map(|part| Some((part.address.relative_to(address)?, part))).collect();
        let (inputs, content) =
            (self.inputs(&own_sources)?, serde_json::to_value(self.written).map_err(Error::internal)?);
        let mut kept = self.history(&inputs, &files, &present)?;
        kept.iter_mut().for_each(|part| drop(part.content.take_if(|own| *own == content)));
        if !kept.is_empty() {
            let rows: u64 = kept.iter().map(|part| part.rows).sum();
            notes.push(format!(
                "`{}` keeps {rows} row{} of earlier runs",
                self.sink.path,
                if rows == 1 { "" } else { "s" }
            ));
        } else if files.is_empty() {
            // No rows means no `key=value` folder, but readers still need the fields.
            let whole = Write { fields: self.written.schema.clone(), ..write.clone() };
            files.push((whole.open(&attempt.services, String::new())?.finish()?, None));
        }

        let taken: HashSet<&str> = kept.iter().map(|part| &*part.name).collect();
        let (mut parts, mut staged, mut numbers) = (Vec::new(), Vec::new(), HashMap::new());
        for (WrittenFile { stored, rows, folders }, input) in files {
            let start = format!("{folders}{}", self.stem(input));
            let (hash, extension) = (stored.hash, write.format.extension());
            let numbers = numbers.entry(start.clone()).or_insert(0_usize..);
            let mut names =
                numbers.map(|number| format!("{start}-{number:0NUMBER_DIGITS$}-{hash:.HASH_DIGITS$}.{extension}"));
            let name = names.find(|name| !taken.contains(&**name)).unwrap_or_default();
            if stored.address.relative_to(&write.staging).is_some() {
                staged.push((name.clone(), stored.clone()));
            } else if present.get(&*name).is_none_or(|part| attempt.catalog.contents.get(part) != Some(hash)) {
                staged.push((name.clone(), self.copy_of(&stored)?));
            }
            let inputs = input.map(|input| input_name(&attempt.catalog.sources[input.source].files[input.file]).into());
            let origin = Origin { inputs: Vec::from_iter(inputs), params: self.params.clone(), kept: false };
            let origin = serde_json::to_value(origin).map_err(Error::internal)?;
            parts.push(Part { name, size: stored.size, hash, rows, origin, content: None });
        }
        let (made, inputs) = (parts.len(), serde_json::to_value(inputs).map_err(Error::internal)?);
        parts.extend(kept);
        Ok(Folder { manifest: Manifest { content, inputs, parts }, staged, made })
    }

    fn inputs(&self, own_sources: &HashSet<usize>) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for source in self.sources {
            let (files, list) = (
                &self.attempt.catalog.sources[*source],
                if own_sources.contains(source) { &mut inputs.own } else { &mut inputs.shared },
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
    ) -> Result<Vec<Part>> {
        let (taps, folder) = (&self.attempt.services.taps, &self.attempt.engine.settings().folder);
        let mut old = taps.manifest(self.address)?.unwrap_or_default();
        old.parts.retain(|part| present.contains_key(&*part.name));
        let exists = |name: &str| matches!(Address::parse(name, folder).and_then(|file| taps.stat(&file)), Ok(Some(_)));
        let partitions = files.iter().map(|(file, _)| &*file.folders).collect();
        Succession {
            sink: self.sink,
            inputs,
            params: &self.params,
            partitions,
            summarises: self.summarises,
            exists: &exists,
        }
        .history(old)
    }

    /// The start of a part's name. It has its input's path in it, so that parts sort in input order whichever came first.
    fn stem(&self, input: Option<Input>) -> String {
        let Some(Input { pipe, source, file }) = input else { return PREFIX.into() };
        let (files, file) = (&self.attempt.catalog.sources[source], &self.attempt.catalog.sources[source].files[file]);
        let address = file.listed.address.as_str();
        let literal = |pattern: &Address| match file.listed.address.relative_to(pattern) {
            Some(inside) if !inside.is_empty() => address.len() - inside.len(),
            _ => {
                let same = address.bytes().zip(pattern.as_str().bytes()).take_while(|(a, b)| a == b).count();
                address.as_bytes()[..same].iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)
            }
        };
        let path = &address[files.patterns.iter().map(literal).min().unwrap_or_default()..];
        let path = if file.listed.written.is_some() { without_serial(path) } else { path };
        let safe = path.chars().map(|c| match c {
            '/' => '.',
            c if c.is_control() || r#"\:*?"<>|#%$[]{}"#.contains(c) => '_',
            c => c,
        });
        let safe: String = safe.collect();
        let path = safe.strip_prefix(PREFIX).filter(|_| file.listed.written.is_some()).unwrap_or(&safe);
        let path = path[..path.floor_char_boundary(MOST_STEM_BYTES)].trim_start_matches('-');
        let pipe = pipe.map(|pipe| format!("{pipe:03}")).unwrap_or_default();
        [PREFIX, &pipe, path].into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
    }

    /// A part that is reused under another name.
    fn copy_of(&self, part: &Stored) -> Result<Stored> {
        copy(&self.attempt.services.taps, part, &unique_in(&self.write.staging))
    }
}

pub(crate) fn copy(taps: &Taps, file: &Stored, to: &Address) -> Result<Stored> {
    let mut upload = taps.create(to)?;
    std::io::copy(&mut Sequential::new(taps.open_stored(file)?), &mut upload)?;
    let copy = upload.finish()?;
    if copy.hash != file.hash {
        return Err(Error::io(format!("`{}` changed during the run", file.address)).with_hint("run again"));
    }
    Ok(copy)
}

/// What a manifest calls an input. A part of another flow's folder stays the same input when it is written anew.
fn input_name(file: &File) -> &str {
    if file.listed.written.is_some() { without_serial(&file.shown) } else { &file.shown }
}

/// A part's path without its number, hash and extension.
fn without_serial(path: &str) -> &str {
    let mut words = path.rsplitn(3, '-');
    let (hash, number, stem) = (words.next().and_then(|last| last.split_once('.')), words.next(), words.next());
    let is_serial = hash
        .is_some_and(|(hash, _)| hash.len() == HASH_DIGITS && hash.bytes().all(|c| c.is_ascii_hexdigit()))
        && number.is_some_and(|number| number.len() >= NUMBER_DIGITS && number.bytes().all(|c| c.is_ascii_digit()));
    stem.filter(|_| is_serial).unwrap_or(path)
}

/// Two files with the same such hash give the same rows, so one may be the other renamed.
fn rows_follow_from(files: &Files, file: &File) -> Result<ContentHash> {
    let is_named = files.options.file_field.is_some() || files.options.path_field.is_some();
    digest(&(file.hash, &file.listed.partitions, is_named.then_some(&file.shown)))
}
