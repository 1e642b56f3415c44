//! From the profiles of a source's files to one table: its fields, their types, and how each file supplies them.

mod matching;
mod members;
mod notes;
mod verdict;

use std::borrow::Cow;
use std::collections::HashSet;
use std::mem::take;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use flumen_graph::{Error, FieldType, Missing, ReadOptions, Result, type_name};
use flumen_kernels::TextCell;

use self::matching::{Field, Holding, Matching};
use self::verdict::{Testimony, Verdict};
use crate::read::{Origin, Supply};
use crate::values::{Conventions, Evidence, Marks, Parser, Rules, Trust};
use crate::{Profile, Reading, types};

/// One file of a source.
#[derive(Clone, Copy, Debug)]
pub struct SourceFile<'a> {
    /// Its path, as shown to users.
    pub path: &'a str,
    /// The `key=value` folders above it, still escaped.
    pub partitions: &'a [(String, String)],
    /// What is known about it.
    pub profile: &'a Profile,
}

/// The files of a source, seen as one.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// Its fields, all nullable: those of the files, then of the folders, then those that options add.
    pub schema: SchemaRef,
    /// For each field, the error to raise if it is ordered or computed with.
    pub doubts: Vec<Option<Error>>,
    /// For each field, the members at any depth that are in doubt, by name.
    pub members_in_doubt: Vec<Vec<(String, Error)>>,
    /// For each field, the error to raise if it is used at all.
    pub refusals: Vec<Option<Error>>,
    /// For each field, whether it is read as text only because no value of it has been seen. It is null in every
    /// row, and may stand where any type is wanted.
    pub valueless: Vec<bool>,
    /// For each file, how to read it.
    pub readings: Vec<Reading>,
    /// What the run should say: titles and empty rows that are skipped, fields that are filled with null.
    pub notes: Vec<String>,
}

/// Matches the fields of `files` by name and settles their types. It is pure, and linear in the files.
pub fn unify(files: &[SourceFile<'_>], options: &ReadOptions) -> Result<Table> {
    let conventions = Arc::new(Conventions::new(options)?);
    let exact_conventions = Arc::new(Conventions::clone(&conventions).standard_numbers());
    let rules = Rules::new(&conventions)?;
    let matching = Matching::new(files, options)?;
    let leanings = leanings(files, &matching.headers);
    let settled = matching
        .fields
        .iter()
        .map(|field| settle(field, files, &matching.headers, &leanings, &rules));
    let mut settled = settled.collect::<Result<Vec<_>>>()?;

    let mut refusals = match options.missing {
        Missing::Refuse => matching.possible_renames(files),
        Missing::Allow => vec![None; settled.len()],
    };
    let notes = notes::gather(files, &matching, &refusals);
    let mut doubts: Vec<_> = settled.iter_mut().map(|field| field.doubt.take()).collect();
    let mut fields: Vec<FieldRef> = settled
        .iter()
        .map(|field| types::field(&field.name, field.data_type.clone()))
        .collect();

    let extras = extra_fields(options, &fields)?;
    fields.extend(
        extras
            .iter()
            .map(|(name, data_type, _)| types::field(name, data_type.clone())),
    );
    doubts.resize(fields.len(), None);
    refusals.resize(fields.len(), None);
    let mut members_in_doubt: Vec<_> = settled
        .iter_mut()
        .map(|field| take(&mut field.members_in_doubt))
        .collect();
    members_in_doubt.resize(fields.len(), Vec::new());
    let mut valueless: Vec<bool> = settled.iter().map(|field| field.valueless).collect();
    valueless.resize(fields.len(), false);

    let mut readings: Vec<Reading> = Vec::with_capacity(files.len());
    for (index, file) in files.iter().enumerate() {
        let extras = extras.iter().map(|(name, data_type, origin)| Supply {
            name: name.clone(),
            origin: origin(file.path),
            parser: Parser::firm(data_type.clone()),
            valueless: false,
        });
        let supplies: Arc<[Supply]> = settled
            .iter_mut()
            .map(|field| field.supply(index))
            .chain(extras)
            .collect();
        let conventions = if file.profile.file.exact {
            &exact_conventions
        } else {
            &conventions
        };
        for supply in supplies.iter() {
            if let Origin::Constant(Some(text)) = &supply.origin
                && supply.parser.is_lenient()
                && supply.parser.data_type != DataType::Utf8
            {
                supply
                    .parse_constant(Some(text), &Rules::new(conventions)?)
                    .map_err(|error| error.context(file.path))?;
            }
        }
        let shared = readings
            .last()
            .map(|last| &last.supplies)
            .filter(|last| **last == supplies)
            .cloned();
        let supplies = shared.unwrap_or(supplies);
        readings.push(Reading {
            file: file.profile.file.clone(),
            conventions: conventions.clone(),
            supplies,
        });
    }
    Ok(Table {
        schema: Arc::new(Schema::new(fields)),
        doubts,
        members_in_doubt,
        refusals,
        valueless,
        readings,
        notes,
    })
}

/// A field that an option adds: its name, its type, and its origin given the file's path.
type Extra = (Arc<str>, DataType, FromPath);
type FromPath = fn(&str) -> Origin;

fn extra_fields(options: &ReadOptions, fields: &[FieldRef]) -> Result<Vec<Extra>> {
    let file_name = |path: &str| {
        Origin::Constant(
            path.rsplit(['/', std::path::MAIN_SEPARATOR])
                .next()
                .map(String::from),
        )
    };
    let wanted: [(_, _, _, FromPath); 3] = [
        ("file_field", &options.file_field, DataType::Utf8, file_name),
        ("path_field", &options.path_field, DataType::Utf8, |path| {
            Origin::Constant(Some(path.into()))
        }),
        ("line_field", &options.line_field, DataType::Int64, |_| {
            Origin::Line
        }),
    ];
    let mut extras: Vec<Extra> = Vec::new();
    for (option, name, data_type, origin) in wanted {
        let Some(name) = name else { continue };
        if fields.iter().any(|field| field.name() == name)
            || extras.iter().any(|(other, ..)| **other == **name)
        {
            return Err(Error::mistake(format!(
                "`{option}` adds the field `{name}`, but there is one of that name"
            ))
            .with_hint("choose another name"));
        }
        extras.push((name.as_str().into(), data_type, origin));
    }
    Ok(extras)
}

/// A field with its type, and how the files that have it supply it.
struct Settled {
    name: Arc<str>,
    data_type: DataType,
    doubt: Option<Error>,
    members_in_doubt: Vec<(String, Error)>,
    valueless: bool,
    /// By file, the last first.
    suppliers: Vec<(usize, Origin, Parser)>,
}

impl Settled {
    /// How `file` supplies it. Files are asked in order.
    fn supply(&mut self, file: usize) -> Supply {
        let absent = || {
            (
                file,
                Origin::Constant(None),
                Parser::firm(self.data_type.clone()),
            )
        };
        let (_, origin, parser) = self
            .suppliers
            .pop_if(|(next, ..)| *next == file)
            .unwrap_or_else(absent);
        Supply {
            name: self.name.clone(),
            origin,
            parser,
            valueless: self.valueless,
        }
    }
}

/// Whether each file may well have decimal commas: it is delimited by semicolons, or it or one like it has shown some.
fn leanings(files: &[SourceFile<'_>], headers: &[usize]) -> Vec<bool> {
    let kinds = || {
        files
            .iter()
            .zip(headers)
            .map(|(file, header)| (header, &file.profile.file.layout.dialect.delimiter))
    };
    let shown = files
        .iter()
        .zip(kinds())
        .filter(|(file, _)| file.profile.has_decimal_commas());
    let shown: HashSet<_> = shown.map(|(_, kind)| kind).collect();
    kinds()
        .map(|kind| kind.1 == ";" || shown.contains(&kind))
        .collect()
}

fn settle(
    field: &Field,
    files: &[SourceFile<'_>],
    headers: &[usize],
    leanings: &[bool],
    rules: &Rules,
) -> Result<Settled> {
    let own_type = |file: usize, holding: &Holding| match holding {
        Holding::Column(column) => files[file].profile.file.layout.columns[*column]
            .data_type
            .clone(),
        Holding::Folder(_) => field.written.as_ref().map(types::after_text),
    };
    let (mut typed, mut testimonies) = (Vec::new(), Vec::new());
    for (file, holding) in &field.holders {
        let SourceFile { path, profile, .. } = files[*file];
        let evidence = match (own_type(*file, holding), holding) {
            (Some(data_type), _) => {
                typed.extend((!data_type.is_null()).then(|| (types::widen(&data_type), path)));
                continue;
            }
            (None, Holding::Column(column)) => Cow::Borrowed(&profile.studies[*column].evidence),
            (None, Holding::Folder(value)) => {
                Cow::Owned(observe_folder(value.as_deref(), field, rules))
            }
        };
        testimonies.push(Testimony {
            path,
            evidence,
            header: headers[*file],
            leans_to_commas: leanings[*file] && matches!(holding, Holding::Column(_)),
            has_footer: profile.likely_footer.is_some(),
        });
    }

    let Verdict {
        data_type,
        mut doubt,
        members_in_doubt,
        spellings,
    } = Verdict::new(&field.name, &testimonies, field.declared, rules);
    let mut candidates = data_type
        .zip(testimonies.first().map(|first| first.path))
        .into_iter()
        .chain(typed);
    let mut data_type = candidates.next();
    let marks = testimonies
        .iter()
        .fold(Marks::NONE, |marks, witness| marks | witness.evidence.marks);
    let holds_the_text = |common: &DataType| match common {
        DataType::Float64 => !marks.any(Marks::LONG),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => !marks.any(Marks::FAR),
        _ => true,
    };
    for (other, other_path) in candidates {
        let Some((so_far, path)) = &mut data_type else {
            break;
        };
        *so_far = types::common(so_far, &other)
            .filter(holds_the_text)
            .unwrap_or_else(|| {
                let (one, other) = (type_name(so_far), type_name(&other));
                let message = format!(
                    "the field `{}` is {one} in {path}, but {other} in {other_path}",
                    field.name
                );
                doubt
                    .get_or_insert(Error::data(message).with_hint("give it one type with `types`"));
                DataType::Utf8
            });
    }
    let written = field.written.as_ref().filter(|written| !written.is_null());
    let found = data_type
        .map(|(data_type, _)| data_type)
        .or(written.map(types::widen));
    let has_blanks = testimonies
        .iter()
        .any(|witness| witness.evidence.marks.any(Marks::BLANK));
    let valueless = found.is_none() && field.declared.is_none() && !has_blanks;
    let data_type = match field.declared {
        Some(declared) => declared_type(&field.name, declared, found)?,
        None => found.unwrap_or(DataType::Utf8),
    };

    let mut spellings = spellings.into_iter().rev();
    let suppliers = field.holders.iter().rev().map(|(file, holding)| {
        let own_type = own_type(*file, holding);
        let spelling = if own_type.is_none() {
            spellings.next()
        } else {
            None
        };
        let mut parser = spelling.map_or_else(
            || Parser::firm(data_type.clone()),
            |spelling| spelling.parser(&data_type),
        );
        // Ints that only other files have made floats must not be rounded.
        if field.declared.is_none()
            && data_type.is_floating()
            && own_type.is_some_and(|own| own.is_integer())
        {
            parser.trust = Trust::Guessed;
        }
        match holding {
            Holding::Column(column) => (*file, Origin::Column(*column), parser),
            Holding::Folder(value) => (*file, Origin::Constant(value.clone()), parser),
        }
    });
    let suppliers = suppliers.collect();
    Ok(Settled {
        name: field.name.as_str().into(),
        data_type,
        doubt: doubt.filter(|_| field.declared.is_none()),
        members_in_doubt,
        valueless,
        suppliers,
    })
}

fn observe_folder(value: Option<&str>, field: &Field, rules: &Rules) -> Evidence {
    let (mut evidence, text) = (Evidence::default(), value.unwrap_or_default().as_bytes());
    let mut cell = [TextCell::new(0, text.len(), 0)];
    rules.blank_nulls(text, &mut cell);
    evidence.observe(text, cell[0], 0, rules, field.declared.is_some());
    evidence
}

/// The declared type, with the scale or the zone that the values were `found` to have.
fn declared_type(name: &str, declared: FieldType, found: Option<DataType>) -> Result<DataType> {
    Ok(match (declared, declared.data_type(), found) {
        (FieldType::Timestamp, _, Some(found @ DataType::Timestamp(..))) => found,
        (_, Some(data_type), _) => data_type,
        (_, None, Some(found @ DataType::Decimal128(..))) => found,
        (_, None, Some(DataType::Int64)) => DataType::Decimal128(38, 0),
        (_, None, None) => DataType::Decimal128(18, 0),
        (_, None, Some(found)) => {
            return Err(Error::mistake(format!(
                "the field `{name}` is stored as {}, which has no scale",
                type_name(&found)
            ))
            .with_hint("give the size too, such as `decimal(18,2)`"));
        }
    })
}
