//! Merges the profiles of a source's files into one schema, with a reading for each file.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use flumen_base::{Error, Result};
use flumen_graph::{Missing, ReadOptions};

use super::matching::FieldMatching;
use super::notes::collect_notes;
use super::resolve::{FieldResolver, ResolvedField};
use super::source_file::SourceFile;
use crate::read::read_plan::{FieldMapping, FieldSource, ReadPlan};
use crate::types;
use crate::values::rules::{ValueOptions, ValueRules};

/// The files of a source, seen as one.
#[derive(Clone, Debug, PartialEq)]
pub struct UnifiedTable {
    /// The fields, which are all nullable. Those of the files come first, then those of partition
    /// folders, and then those that options add.
    pub schema: SchemaRef,
    /// For each field that is text because its type is ambiguous, the error to raise if a flow
    /// orders by it or computes with it.
    pub ambiguities: Vec<Option<Error>>,
    /// For each field, the same for the members of structs at any depth, by the member's name.
    pub ambiguous_members: Vec<Vec<(String, Error)>>,
    /// For each field that may have been renamed between files, the error to raise if a flow uses
    /// it at all.
    pub refusals: Vec<Option<Error>>,
    /// For each field, whether it is typed as text only because no value has been seen. Such a
    /// field is null in every row, and may be used where any type is wanted.
    pub valueless: Vec<bool>,
    /// For each file, how to read it.
    pub readings: Vec<ReadPlan>,
    /// Remarks for the user, on titles and empty rows that were skipped and fields that are filled
    /// with null.
    pub notes: Vec<String>,
}

/// Matches the fields of `files` by name, and decides their types. It does no I/O, and takes time
/// linear in the number of files.
pub fn unify(files: &[SourceFile<'_>], options: &ReadOptions) -> Result<UnifiedTable> {
    let value_options = ValueOptions::new(options)?;
    let rules = ValueRules::new(&value_options)?;
    let matching = FieldMatching::new(files, options)?;
    let resolver = FieldResolver::new(files, &matching.headers, &rules);
    let mut resolved = matching
        .fields
        .iter()
        .map(|field| resolver.resolve(field))
        .collect::<Result<Vec<_>>>()?;

    let mut refusals = match options.missing {
        Missing::Refuse => matching.possible_renames(files),
        Missing::Allow => vec![None; resolved.len()],
    };
    let notes = collect_notes(files, &matching, &refusals);
    add_option_fields(&mut resolved, files, options)?;
    refusals.resize(resolved.len(), None);

    let readings = make_readings(&mut resolved, files, value_options)?;
    let fields: Vec<FieldRef> = resolved
        .iter()
        .map(|field| types::field(&field.name, field.data_type.clone()))
        .collect();
    Ok(UnifiedTable {
        schema: Arc::new(Schema::new(fields)),
        ambiguities: resolved
            .iter()
            .map(|field| field.ambiguity.clone())
            .collect(),
        ambiguous_members: resolved
            .iter()
            .map(|field| field.ambiguous_members.clone())
            .collect(),
        refusals,
        valueless: resolved.iter().map(|field| field.valueless).collect(),
        readings,
        notes,
    })
}

/// Appends the fields that `file_field`, `path_field`, `line_field` and `sheet_field` ask for.
fn add_option_fields(
    fields: &mut Vec<ResolvedField>,
    files: &[SourceFile<'_>],
    options: &ReadOptions,
) -> Result<()> {
    let mut add =
        |option: &str, name: &str, data_type, origin: fn(&SourceFile<'_>) -> FieldSource| {
            if fields.iter().any(|field| *field.name == *name) {
                return Err(Error::mistake(format!(
                    "`{option}` adds the field `{name}`, but there is one of that name"
                ))
                .with_hint("choose another name"));
            }
            let origins = files.iter().map(origin);
            fields.push(ResolvedField::from_option(name, data_type, origins));
            Ok(())
        };
    if let Some(name) = &options.file_field {
        add("file_field", name, DataType::Utf8, |file| {
            let file_name = file.path.rsplit(['/', std::path::MAIN_SEPARATOR]).next();
            FieldSource::Constant(file_name.map(String::from))
        })?;
    }
    if let Some(name) = &options.path_field {
        add("path_field", name, DataType::Utf8, |file| {
            FieldSource::Constant(Some(file.path.into()))
        })?;
    }
    if let Some(name) = &options.line_field {
        add("line_field", name, DataType::Int64, |_| FieldSource::Line)?;
    }
    if let Some(name) = &options.sheet_field {
        add("sheet_field", name, DataType::Utf8, |file| {
            FieldSource::Constant(file.profile.file.layout.dialect.sheet.clone())
        })?;
    }
    Ok(())
}

fn make_readings(
    fields: &mut [ResolvedField],
    files: &[SourceFile<'_>],
    value_options: ValueOptions,
) -> Result<Vec<ReadPlan>> {
    // Flumen writes standard numbers, whatever the options say about other files.
    let for_exact_files = Arc::new(value_options.clone().standard_numbers());
    let for_other_files = Arc::new(value_options);
    let mut readings: Vec<ReadPlan> = Vec::with_capacity(files.len());
    for (index, file) in files.iter().enumerate() {
        let value_options = if file.profile.file.exact {
            &for_exact_files
        } else {
            &for_other_files
        };
        let mut mappings: Arc<[FieldMapping]> = fields
            .iter_mut()
            .map(|field| field.take_mapping(index))
            .collect();
        check_constants(&mappings, value_options, file.path)?;
        // Neighbouring files usually map their fields alike, and then share one allocation.
        if let Some(previous) = readings.last()
            && previous.mappings == mappings
        {
            mappings = previous.mappings.clone();
        }
        readings.push(ReadPlan {
            file: file.profile.file.clone(),
            value_options: value_options.clone(),
            mappings,
        });
    }
    Ok(readings)
}

/// Checks that the values of a file's partition folders fit the types that were given for them.
fn check_constants(
    mappings: &[FieldMapping],
    value_options: &ValueOptions,
    path: &str,
) -> Result<()> {
    for mapping in mappings {
        if let FieldSource::Constant(Some(text)) = &mapping.origin
            && mapping.parser.is_lenient()
            && mapping.parser.data_type != DataType::Utf8
        {
            let rules = ValueRules::new(value_options)?;
            mapping
                .parse_constant(Some(text), &rules)
                .map_err(|error| error.context(path))?;
        }
    }
    Ok(())
}
