//! Matches the columns and partition folders of many files to the fields of one table, by name.
//!
//! Letter case is ignored, unless one file has two names that differ only in case.

use std::collections::{BTreeSet, HashMap, HashSet};

use arrow::datatypes::DataType;
use flumen_base::{Error, Result, find_name};
use flumen_graph::{FieldType, ReadOptions};
use index_vec::IndexVec;

use super::source_file::SourceFile;
use crate::hive;
use crate::limits::check_fields;

index_vec::define_index_type! {
/// Identifies a distinct header: the set of fields that a file has as columns, in any order.
pub(super) struct HeaderId = u32;
}

/// A field of the table, with the files that have it.
pub(super) struct MatchedField {
    pub name: String,
    /// The files that have the field, in order.
    pub occurrences: Vec<FieldOccurrence>,
    /// The type that the `types` option gives it.
    pub declared: Option<FieldType>,
    /// The type that it had when Flumen wrote it.
    pub written: Option<DataType>,
}

/// One file's copy of a field.
pub(super) struct FieldOccurrence {
    /// The index of the file in the source.
    pub file: usize,
    pub placement: FieldPlacement,
}

/// Where in a file a field's values are.
pub(super) enum FieldPlacement {
    Column(usize),
    /// In the name of a partition folder, with this value.
    Folder(Option<String>),
}

struct DistinctHeader {
    fields: BTreeSet<usize>,
    /// The fields that its records are expected to have. In JSON, the others are optional keys.
    usual: BTreeSet<usize>,
    /// The first file that has this header.
    file: usize,
}

#[derive(Default)]
pub(super) struct FieldMatching {
    pub fields: Vec<MatchedField>,
    /// The header of each file.
    pub headers: Vec<HeaderId>,
    distinct: IndexVec<HeaderId, DistinctHeader>,
    /// The lower-case forms of the names that must match exactly.
    case_sensitive: HashSet<String>,
    /// The index of each field, by its lower-case name or, if that is case-sensitive, its exact
    /// name.
    index_by_name: HashMap<String, usize>,
}

impl FieldMatching {
    pub fn new(files: &[SourceFile<'_>], options: &ReadOptions) -> Result<Self> {
        let mut matching = Self::default();
        let written = files.iter().find_map(|file| file.profile.written.as_ref());
        let written_fields = written.map_or(&[][..], |schema| schema.fields());

        let name_lists: HashSet<Vec<&str>> = files.iter().map(column_names).collect();
        for names in name_lists {
            matching.note_cases(names.into_iter());
        }
        matching.note_cases(written_fields.iter().map(|field| field.name().as_str()));

        // The written schema goes first, so that partition fields keep their place among the
        // others.
        for field in written_fields {
            let field_index = matching.find_or_add(field.name());
            matching.fields[field_index].written = Some(field.data_type().clone());
        }
        matching.add_columns(files)?;
        matching.add_folders(files);
        matching.add_declared(files, options)?;
        Ok(matching)
    }

    fn add_columns(&mut self, files: &[SourceFile<'_>]) -> Result<()> {
        // Most files have the same names as an earlier one, whose matches are reused.
        let mut matches_by_names: HashMap<Vec<&str>, (Vec<usize>, HeaderId)> = HashMap::new();
        let mut header_by_fields = HashMap::new();
        for (file, source_file) in files.iter().enumerate() {
            let entry = matches_by_names.entry(column_names(source_file));
            let (fields, header) = entry.or_insert_with_key(|names| {
                let fields: Vec<usize> = names.iter().map(|name| self.find_or_add(name)).collect();
                let set: BTreeSet<usize> = fields.iter().copied().collect();
                let header = *header_by_fields.entry(set.clone()).or_insert_with(|| {
                    self.distinct.push(DistinctHeader {
                        fields: set,
                        usual: BTreeSet::new(),
                        file,
                    })
                });
                (fields, header)
            });
            self.headers.push(*header);
            for (column, &field) in fields.iter().enumerate() {
                let profile = source_file.profile;
                if !profile.file.layout.keyed || profile.column_profiles[column].is_usual_key {
                    self.distinct[*header].usual.insert(field);
                }
                let placement = FieldPlacement::Column(column);
                self.fields[field]
                    .occurrences
                    .push(FieldOccurrence { file, placement });
            }
            check_fields(self.fields.len())?;
        }
        self.mark_strangers();
        Ok(())
    }

    /// One record cannot show that its keys are usual. But if it has none of the keys that other
    /// files have, it is more likely a service's error message than one of their records.
    fn mark_strangers(&mut self) {
        let fullest = self.distinct.iter().max_by_key(|header| header.usual.len());
        let Some(fullest) = fullest.filter(|header| !header.usual.is_empty()) else {
            return;
        };
        let known = fullest.fields.clone();
        for header in &mut self.distinct {
            if header.fields.is_disjoint(&known) {
                header.usual = header.fields.clone();
            }
        }
    }

    /// Marks as case-sensitive the names that occur in two letter cases among `names`.
    fn note_cases<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        let mut seen = HashSet::new();
        for lower in names.map(str::to_lowercase) {
            if !seen.insert(lower.clone()) {
                self.case_sensitive.insert(lower);
            }
        }
    }

    /// The index of the field with this name, which is added if it is new.
    fn find_or_add(&mut self, name: &str) -> usize {
        let lower = name.to_lowercase();
        let key = if self.case_sensitive.contains(&lower) {
            name.into()
        } else {
            lower
        };
        *self.index_by_name.entry(key).or_insert_with(|| {
            self.fields.push(MatchedField {
                name: name.into(),
                occurrences: Vec::new(),
                declared: None,
                written: None,
            });
            self.fields.len() - 1
        })
    }

    /// Adds the fields of partition folders. A file's own column takes precedence over a folder of
    /// the same name, and an inner folder over an outer one.
    fn add_folders(&mut self, files: &[SourceFile<'_>]) {
        for (index, file) in files.iter().enumerate() {
            for (key, value) in file.partitions {
                let field_index = self.find_or_add(&hive::unescape(key));
                if !self.distinct[self.headers[index]]
                    .fields
                    .contains(&field_index)
                {
                    let occurrences = &mut self.fields[field_index].occurrences;
                    occurrences.pop_if(|last| last.file == index);
                    occurrences.push(FieldOccurrence {
                        file: index,
                        placement: FieldPlacement::Folder(hive::value(value)),
                    });
                }
            }
        }
        for field in &mut self.fields {
            field.occurrences.sort_by_key(|occurrence| occurrence.file);
        }
    }

    /// Applies the `types` option. It may name a field that no file has only if fields may still
    /// appear.
    fn add_declared(&mut self, files: &[SourceFile<'_>], options: &ReadOptions) -> Result<()> {
        let no_columns = files
            .iter()
            .all(|file| file.profile.file.layout.columns.is_empty());
        if no_columns {
            for name in options.fields.iter().flatten() {
                self.find_or_add(name);
            }
        }
        let may_come = no_columns || files.iter().any(|file| file.profile.may_gain_fields());
        for (name, declared) in &options.types {
            let exact = self
                .index_by_name
                .get(&name.to_lowercase())
                .copied()
                .filter(|field_index| self.fields[*field_index].name == *name);
            let found = match exact {
                Some(field_index) => Ok(field_index),
                None => find_name(
                    "field",
                    name,
                    self.fields.iter().map(|field| &field.name[..]),
                ),
            };
            let field_index = match found {
                Ok(field_index) => field_index,
                Err(_) if may_come => self.find_or_add(name),
                Err(error) => return Err(error.context("in `types`")),
            };
            self.fields[field_index].declared = Some(*declared);
        }
        Ok(())
    }

    /// For each field, an error if it may have been renamed between files.
    ///
    /// A field that is simply missing from some files is filled with null. But if one file has
    /// `amount` and lacks `paid`, and another has `paid` and lacks `amount`, nulls would silently
    /// split one field in two. The keys of JSON often come and go, so there only
    /// those count that nearly every record of a file has.
    pub fn possible_renames(&self, files: &[SourceFile<'_>]) -> Vec<Option<Error>> {
        let mut headers: Vec<&DistinctHeader> = self
            .distinct
            .iter()
            .filter(|header| !header.usual.is_empty())
            .collect();
        headers.sort_by_key(|header| header.fields.len());
        let only_grow = headers
            .windows(2)
            .all(|pair| pair[0].fields.is_subset(&pair[1].fields));
        if only_grow {
            return vec![None; self.fields.len()];
        }
        (0..self.fields.len())
            .map(|field| self.possible_rename(field, &headers, files))
            .collect()
    }

    fn possible_rename(
        &self,
        field: usize,
        headers: &[&DistinctHeader],
        files: &[SourceFile<'_>],
    ) -> Option<Error> {
        let (with, without): (Vec<&DistinctHeader>, Vec<_>) = headers
            .iter()
            .partition(|header| header.fields.contains(&field));
        for lacking in without.iter().rev() {
            for having in with.iter().filter(|having| having.usual.contains(&field)) {
                let Some(&instead) = lacking.usual.difference(&having.fields).next() else {
                    continue;
                };
                let name = &self.fields[field].name;
                let instead = &self.fields[instead].name;
                let path = files[having.file].path;
                let other = files[lacking.file].path;
                let error = Error::data(format!(
                    "the field `{name}` of {path} is missing from {other}, which has `{instead}`"
                ));
                return Some(error.with_hint(
                    "if it was renamed, read them apart and `rename`; to fill it with null, set \
                     `missing: allow`",
                ));
            }
        }
        None
    }
}

fn column_names<'a>(file: &SourceFile<'a>) -> Vec<&'a str> {
    let columns = &file.profile.file.layout.columns;
    columns.iter().map(|column| column.name.as_str()).collect()
}
