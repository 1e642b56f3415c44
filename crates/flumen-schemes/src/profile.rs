//! What is known about one file: its layout, and the evidence on its types so far.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use flumen_graph::{FieldType, ReadOptions, Result};
use serde::{Deserialize, Serialize};

use crate::dialect::is_default;
use crate::limits::SAMPLE_BYTES;
use crate::read::{FOOTER_LINES, Findings, Reading, sample};
use crate::values::{Conventions, Evidence, Marks};
use crate::{Column, Compression, Cutting, Layout, Scheme, Source, Written, types};

/// What text usually shrinks by when compressed, for an estimate of its rows.
const USUAL_COMPRESSION: u64 = 5;

/// What it takes to decode a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct File {
    pub format: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub compression: Option<Compression>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exact: bool,
    pub size: u64,
    pub layout: Layout,
}

impl File {
    pub fn body(&self) -> Range<u64> {
        if self.layout.cutting == Cutting::Never {
            0..self.size
        } else {
            self.layout.body.clone()
        }
    }

    /// The same layout, with a body that runs to the end of a file of `size`.
    pub fn resized(&self, size: u64) -> Arc<Self> {
        let layout = Layout {
            body: self.layout.body.start..size,
            ..self.layout.clone()
        };
        Arc::new(Self {
            format: self.format.clone(),
            size,
            layout,
            ..*self
        })
    }
}

/// One file's layout, and the evidence on its types so far. It can be saved between runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub(crate) file: Arc<File>,
    /// For each column.
    pub(crate) studies: Vec<Study>,
    /// Whether every record has been seen, so that the counts are exact and there are no more keys.
    read_whole: bool,
    rows: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) empty_rows: u64,
    /// The line of one of the last rows that looks like a total or a note.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) likely_footer: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) written: Option<SchemaRef>,
}

/// The evidence on one column.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Study {
    pub evidence: Evidence,
    /// Whether more values could change nothing, because all have been seen or the type is given.
    complete: bool,
}

impl Profile {
    pub(crate) fn new(
        scheme: &dyn Scheme,
        source: &Source,
        options: &ReadOptions,
        written: Option<&Written>,
        sample_size: usize,
    ) -> Result<Self> {
        let layout = scheme.inspect(source, options)?;
        crate::limits::check_fields(layout.columns.len())?;
        let (rows, studies) = (layout.rows, vec![Study::default(); layout.columns.len()]);
        let Source {
            compression, exact, ..
        } = *source;
        let file = File {
            format: scheme.name().into(),
            compression,
            exact,
            size: source.input.size(),
            layout,
        };
        let mut profile = Self {
            file: Arc::new(file),
            studies,
            read_whole: rows.is_some(),
            rows: rows.unwrap_or(0),
            empty_rows: 0,
            likely_footer: None,
            written: written.map(|written| written.schema.clone()),
        };
        if rows.is_none()
            || profile
                .file
                .layout
                .columns
                .iter()
                .any(|column| column.data_type.is_none())
        {
            profile.study_sample(scheme, source, options, sample_size)?;
        }
        if let Some(written) = written {
            profile.take_types(&written.schema);
        }
        let declared = declared_types(options);
        for (column, study) in profile.file.layout.columns.iter().zip(&mut profile.studies) {
            study.complete |=
                column.data_type.is_some() || declared(&column.name) == Some(FieldType::Text);
        }
        Ok(profile)
    }

    fn study_sample(
        &mut self,
        scheme: &dyn Scheme,
        source: &Source,
        options: &ReadOptions,
        sample_size: usize,
    ) -> Result<()> {
        let declared = declared_types(options);
        let reading = Reading::for_study(self.file.clone(), Conventions::new(options)?, |name| {
            declared(name).is_some()
        });
        // A key that the sample misses costs a second read, and each file has keys of its own.
        let sample_size = if self.file.layout.keyed {
            SAMPLE_BYTES
        } else {
            sample_size
        };
        let (findings, bytes) = sample(scheme, source, &reading, sample_size)?;
        self.absorb(std::slice::from_ref(&findings));
        if !findings.whole {
            self.studies
                .iter_mut()
                .for_each(|study| study.evidence.tally.partial = true);
            let packed = self.file.compression.is_some();
            let size = self
                .file
                .size
                .saturating_mul(if packed { USUAL_COMPRESSION } else { 1 });
            let estimate =
                findings.rows as f64 * size as f64 / bytes.max(sample_size as u64) as f64;
            self.rows = self
                .file
                .layout
                .rows
                .unwrap_or((estimate as u64).max(findings.rows));
        }
        Ok(())
    }

    /// Gives the columns the types that they were written with.
    fn take_types(&mut self, schema: &SchemaRef) {
        let types: HashMap<_, _> = schema
            .fields()
            .iter()
            .map(|field| (field.name(), field.data_type()))
            .collect();
        for column in &mut Arc::make_mut(&mut self.file).layout.columns {
            if let Some(&written) = types.get(&column.name) {
                let kept = column
                    .data_type
                    .as_ref()
                    .is_some_and(|own| types::widen(own) == types::widen(written));
                column.data_type = Some(match written {
                    DataType::Null => DataType::Null,
                    _ if kept => types::widen(written),
                    _ => types::after_text(written),
                });
            }
        }
    }

    /// The bytes that splits cover: the first starts at its start, and the last ends at its end.
    pub fn body(&self) -> Range<u64> {
        self.file.body()
    }

    /// Where the body may be cut.
    pub fn cutting(&self) -> Cutting {
        self.file.layout.cutting.clone()
    }

    /// The line on which the body starts, from 1.
    pub fn first_line(&self) -> u64 {
        self.file.layout.first_line
    }

    /// Its rows: exact once it has been read whole.
    pub fn estimated_rows(&self) -> u64 {
        self.rows
    }

    /// Whether some type or doubt, or the set of keys, still rests on a sample only.
    pub fn is_guessed(&self) -> bool {
        let is_open = |Study { evidence, complete }: &Study| {
            !complete && (!evidence.marks.is_text_for_good() || evidence.tally.is_mostly_typed())
        };
        self.may_gain_fields() || self.studies.iter().any(is_open)
    }

    /// Whether it is JSON that has not been read whole.
    pub fn may_gain_fields(&self) -> bool {
        self.file.layout.keyed && !self.file.exact && !self.read_whole
    }

    /// The profile of this file once rows have been added at its end: the evidence holds, but is no longer complete.
    #[must_use]
    pub fn grown(&self, size: u64) -> Self {
        let studies = self
            .studies
            .iter()
            .map(|study| Study {
                complete: false,
                ..study.clone()
            })
            .collect();
        Self {
            file: self.file.resized(size),
            studies,
            read_whole: false,
            written: self.written.clone(),
            ..*self
        }
    }

    /// Takes in the findings of all the splits of this file, in order. Doing so twice changes nothing.
    ///
    /// Those of a read that stopped early add their evidence, and leave the rest a guess.
    pub fn absorb(&mut self, findings: &[Findings]) {
        let whole = findings.iter().all(|split| split.whole)
            && findings.last().is_some_and(|split| split.last);
        let columns = &self.file.layout.columns;
        let mut places: HashMap<&str, usize> = columns
            .iter()
            .map(|column| &column.name[..])
            .zip(0..)
            .collect();
        let (mut found, mut new) = (vec![None; columns.len()], Vec::new());
        let (mut line, mut likely_footer) = (self.first_line(), None);
        for split in findings {
            let keyed = split.keys.iter().map(|(key, evidence)| {
                let place = places.entry(key).or_insert_with(|| {
                    new.push(Column::untyped(key));
                    columns.len() + new.len() - 1
                });
                (*place, evidence)
            });
            for (place, evidence) in split
                .columns
                .iter()
                .map(|(place, evidence)| (*place, evidence))
                .chain(keyed)
            {
                found.resize(found.len().max(place + 1), None);
                found[place]
                    .get_or_insert_with(Evidence::default)
                    .join(evidence, line);
            }
            likely_footer = split
                .likely_footer
                .map(|local| line + local)
                .or(likely_footer);
            line += split.lines;
        }
        if !new.is_empty() {
            Arc::make_mut(&mut self.file).layout.columns.extend(new);
            self.studies
                .resize_with(self.file.layout.columns.len(), Study::default);
        }
        for (study, found) in self.studies.iter_mut().zip(found) {
            let Some(found) = found else { continue };
            let counted = whole && !found.tally.partial;
            let tally = if counted || study.evidence.tally.values == 0 {
                found.tally
            } else {
                study.evidence.tally
            };
            study.evidence.join(&found, 0);
            study.evidence.tally = tally;
            study.evidence.drop_nested_tallies();
            study.complete |= counted;
        }
        if whole {
            self.read_whole = true;
            self.likely_footer = likely_footer.filter(|found| found + FOOTER_LINES as u64 >= line);
            self.rows = findings.iter().map(|split| split.rows).sum();
            self.empty_rows = findings.iter().map(|split| split.empty_rows).sum();
        }
    }

    /// Whether some number has shown a decimal comma, and none a point.
    pub(crate) fn has_decimal_commas(&self) -> bool {
        let marks = self
            .studies
            .iter()
            .filter(|study| !study.evidence.marks.is_text_for_good());
        let marks = marks.fold(Marks::NONE, |marks, study| marks | study.evidence.marks);
        marks.any(Marks::COMMA) && !marks.any(Marks::POINT)
    }

    /// The layout, as options that read the file the same way.
    pub fn options(&self) -> ReadOptions {
        let dialect = self.file.layout.dialect.clone();
        let character = |byte: u8| char::from(byte).to_string();
        let delimited = !dialect.delimiter.is_empty();
        ReadOptions {
            format: Some(self.file.format.clone()),
            delimiter: delimited.then_some(dialect.delimiter),
            quote: (delimited && dialect.quote != Some(b'"'))
                .then(|| dialect.quote.map(character).unwrap_or_default()),
            escape: dialect.escape.map(character),
            comment: dialect.comment,
            skip: Some(dialect.skip).filter(|skip| *skip > 0),
            footer: Some(dialect.footer).filter(|footer| *footer > 0),
            encoding: dialect.encoding.map(|name| name.to_lowercase()),
            decimal: self.has_decimal_commas().then(|| ",".into()),
            sheet: dialect.sheet,
            widths: Some(dialect.widths).filter(|widths| !widths.is_empty()),
            ..ReadOptions::default()
        }
    }
}

/// Looks up the type that `types` gives a column, whatever the letter case.
fn declared_types(options: &ReadOptions) -> impl Fn(&str) -> Option<FieldType> {
    let lower: HashMap<String, FieldType> = options
        .types
        .iter()
        .map(|(name, given)| (name.to_lowercase(), *given))
        .collect();
    move |name| {
        if lower.is_empty() {
            None
        } else {
            options
                .types
                .get(name)
                .or(lower.get(&name.to_lowercase()))
                .copied()
        }
    }
}
