//! Matches the columns and folders of many files by name.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::datatypes::DataType;
use flumen_graph::{Error, FieldType, ReadOptions, Result, find_name};

use super::SourceFile;
use crate::hive;
use crate::limits::check_fields;

/// A field of the table.
pub(super) struct Field {
    pub name: String,
    /// The files that have it, in order.
    pub holders: Vec<(usize, Holding)>,
    pub declared: Option<FieldType>,
    /// Its type when Flumen wrote it.
    pub written: Option<DataType>,
}

/// Where a file has a field.
pub(super) enum Holding {
    Column(usize),
    Folder(Option<String>),
}

pub(super) struct Matching {
    pub fields: Vec<Field>,
    /// For each file, which of the distinct headers it has.
    pub headers: Vec<usize>,
    /// The fields of each distinct header, and the first file with it.
    distinct: Vec<(BTreeSet<usize>, usize)>,
    /// Names in lower case that one file has in two letter cases.
    cased: HashSet<String>,
    places: HashMap<String, usize>,
}

impl Matching {
    pub fn new(files: &[SourceFile<'_>], options: &ReadOptions) -> Result<Self> {
        let (fields, headers, distinct, places) = Default::default();
        let mut matching = Self {
            fields,
            headers,
            distinct,
            places,
            cased: HashSet::new(),
        };
        let written = files.iter().find_map(|file| file.profile.written.as_ref());
        let written = || written.into_iter().flat_map(|schema| schema.fields());

        // Most files have the header of some earlier one, whose matching is reused.
        let names = |file: &'_ SourceFile<'_>| -> Vec<String> {
            file.profile
                .file
                .layout
                .columns
                .iter()
                .map(|column| column.name.clone())
                .collect()
        };
        let mut known: HashMap<Vec<String>, Option<(Vec<usize>, usize)>> =
            files.iter().map(|file| (names(file), None)).collect();
        known
            .keys()
            .for_each(|names| matching.note_cases(names.iter()));
        matching.note_cases(written().map(|field| field.name()));
        for field in written() {
            let place = matching.place(field.name());
            matching.fields[place].written = Some(field.data_type().clone());
        }

        let mut sets = HashMap::new();
        for (index, file) in files.iter().enumerate() {
            let names = names(file);
            let (places, header) =
                known
                    .entry(names.clone())
                    .or_default()
                    .get_or_insert_with(|| {
                        let places: Vec<usize> =
                            names.iter().map(|name| matching.place(name)).collect();
                        let header = *sets
                            .entry(BTreeSet::from_iter(places.clone()))
                            .or_insert_with_key(|set| {
                                matching.distinct.push((set.clone(), index));
                                matching.distinct.len() - 1
                            });
                        (places, header)
                    });
            matching.headers.push(*header);
            for (column, place) in places.iter().enumerate() {
                matching.fields[*place]
                    .holders
                    .push((index, Holding::Column(column)));
            }
            check_fields(matching.fields.len())?;
        }
        matching.add_folders(files);
        matching.add_declared(files, options)?;
        Ok(matching)
    }

    fn note_cases<'a>(&mut self, names: impl Iterator<Item = &'a String>) {
        let mut seen = HashSet::new();
        self.cased.extend(
            names
                .map(|name| name.to_lowercase())
                .filter(|lower| !seen.insert(lower.clone())),
        );
    }

    /// The field of this name, which is added if it is new.
    fn place(&mut self, name: &str) -> usize {
        let lower = name.to_lowercase();
        let key = if self.cased.contains(&lower) {
            name.into()
        } else {
            lower
        };
        *self.places.entry(key).or_insert_with(|| {
            self.fields.push(Field {
                name: name.into(),
                holders: Vec::new(),
                declared: None,
                written: None,
            });
            self.fields.len() - 1
        })
    }

    /// A file's own column counts before a folder of the same name, and an inner folder before an outer.
    fn add_folders(&mut self, files: &[SourceFile<'_>]) {
        for (index, file) in files.iter().enumerate() {
            for (key, value) in file.partitions {
                let place = self.place(&hive::unescape(key));
                if !self.distinct[self.headers[index]].0.contains(&place) {
                    let holders = &mut self.fields[place].holders;
                    holders.pop_if(|(file, _)| *file == index);
                    holders.push((index, Holding::Folder(hive::value(value))));
                }
            }
        }
        self.fields
            .iter_mut()
            .for_each(|field| field.holders.sort_by_key(|(file, _)| *file));
    }

    fn add_declared(&mut self, files: &[SourceFile<'_>], options: &ReadOptions) -> Result<()> {
        let no_columns = files
            .iter()
            .all(|file| file.profile.file.layout.columns.is_empty());
        if no_columns {
            for name in options.fields.iter().flatten() {
                self.place(name);
            }
        }
        let may_come = no_columns || files.iter().any(|file| file.profile.may_gain_fields());
        for (name, declared) in &options.types {
            let exact = self
                .places
                .get(&name.to_lowercase())
                .copied()
                .filter(|place| self.fields[*place].name == *name);
            let place = match exact.map_or_else(
                || {
                    find_name(
                        "field",
                        name,
                        self.fields.iter().map(|field| &field.name[..]),
                    )
                },
                Ok,
            ) {
                Ok(place) => place,
                Err(_) if may_come => self.place(name),
                Err(error) => return Err(error.context("in `types`")),
            };
            self.fields[place].declared = Some(*declared);
        }
        Ok(())
    }

    /// For each field, an error if one file has it and another has a field that the first lacks.
    pub fn possible_renames(&self, files: &[SourceFile<'_>]) -> Vec<Option<Error>> {
        let mut refusals = vec![None; self.fields.len()];
        let mut headers: Vec<_> = self
            .distinct
            .iter()
            .filter(|(_, file)| !files[*file].profile.file.layout.keyed)
            .collect();
        headers.sort_by_key(|(fields, _)| fields.len());
        if headers
            .windows(2)
            .all(|pair| pair[0].0.is_subset(&pair[1].0))
        {
            return refusals;
        }
        for (place, refusal) in refusals.iter_mut().enumerate() {
            let (with, without) = headers
                .iter()
                .copied()
                .partition::<Vec<_>, _>(|(fields, _)| fields.contains(&place));
            let rival = |(lacking, other): &(BTreeSet<usize>, usize)| {
                with.iter().find_map(|(having, file)| {
                    Some((*file, *other, *lacking.difference(having).next()?))
                })
            };
            *refusal = without.into_iter().rev().find_map(rival).map(|(file, other, instead)| {
                let (name, instead) = (&self.fields[place].name, &self.fields[instead].name);
                let (path, other) = (files[file].path, files[other].path);
                Error::data(format!("the field `{name}` of {path} is missing from {other}, which has `{instead}`"))
                    .with_hint(
                        "if it was renamed, read them apart and `rename`; to fill it with null, set `missing: allow`",
                    )
            });
        }
        refusals
    }
}
