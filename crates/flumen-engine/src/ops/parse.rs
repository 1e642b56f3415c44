//! `parse`: a field per named group of a regular expression.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_graph::{Context, Error, Function, Result, type_name};
use flumen_kernels::{GreedyMatcher, end_to_end};
use flumen_schemes::{Spelling, convert};
use regex::Regex;

use crate::types::shown;

pub(super) struct Parse {
    pattern: Regex,
    greedy: Option<GreedyMatcher>,
    /// Each named group's number, and its field.
    groups: Vec<(usize, Field)>,
    spelling: Spelling,
}

pub(crate) fn group_names(pattern: &str) -> Result<Vec<String>> {
    let names: Vec<String> = super::regex(pattern)?
        .capture_names()
        .flatten()
        .map(String::from)
        .collect();
    if names.is_empty() {
        return Err(Error::mistake("the pattern has no named group")
            .with_hint(r"name one as in `(?<status>\d+)`"));
    }
    Ok(names)
}

impl Parse {
    pub(super) fn new(parse: &flumen_graph::Parse, types: &[DataType]) -> Result<Self> {
        let pattern = super::regex(&parse.pattern)?;
        let named = pattern
            .capture_names()
            .enumerate()
            .filter_map(|(number, name)| Some((number, name?)));
        let groups = named
            .zip(types)
            .map(|((number, name), data_type)| (number, Field::new(name, data_type.clone(), true)));
        let spelling = Spelling {
            nulls: parse.nulls.clone(),
            date_format: parse.date_format.clone(),
        };
        Ok(Self {
            groups: groups.collect(),
            greedy: GreedyMatcher::new(&parse.pattern),
            pattern,
            spelling,
        })
    }

    /// The texts of one group.
    fn cut(&self, all: &[u8], mut spans: Vec<Option<Range<usize>>>) -> Result<StringArray> {
        for null in &self.spelling.nulls {
            for span in &mut spans {
                span.take_if(|span| all[span.clone()] == *null.as_bytes());
            }
        }
        let present = BooleanBuffer::collect_bool(spans.len(), |row| spans[row].is_some());
        let spans = spans.iter().map(|span| span.clone().unwrap_or_default());
        let (offsets, bytes) = end_to_end(spans, |span| span.len(), |span| &all[span.start..])
            .ok_or_else(|| Error::internal("a group is longer than its text"))?;
        Ok(StringArray::try_new(
            offsets,
            bytes,
            Some(NullBuffer::new(present)).filter(|nulls| nulls.null_count() > 0),
        )?)
    }
}

impl Function for Parse {
    fn results(&self, _: &Schema) -> Result<Fields> {
        Ok(self.groups.iter().map(|(_, field)| field.clone()).collect())
    }

    fn call(&self, rows: &RecordBatch, context: &mut Context) -> Result<Vec<ArrayRef>> {
        // A typed group is converted even if nothing reads it, since its value can make the row bad.
        let needed = |result: usize| {
            context.wants(result) || *self.groups[result].1.data_type() != DataType::Utf8
        };
        let mut spans: Vec<_> = (0..self.groups.len())
            .map(|result| needed(result).then(|| Vec::with_capacity(rows.num_rows())))
            .collect();
        let texts = rows.column(0).as_string::<i32>();
        let greedy = self
            .greedy
            .as_ref()
            .map(|greedy| greedy.matches(texts))
            .unwrap_or_default();
        let mut found = self.pattern.capture_locations();
        for (row, text) in texts.iter().enumerate() {
            let is_matched = greedy.is_found(row)
                || text.is_some_and(|text| self.pattern.captures_read(&mut found, text).is_some());
            if !is_matched {
                context.reject(row, "the text does not match the pattern");
            }
            let first = texts.value_offsets()[row] as usize;
            for (spans, &(number, _)) in spans.iter_mut().zip(&self.groups) {
                let Some(spans) = spans else { continue };
                spans.push(match greedy.is_found(row) {
                    true => greedy.group(row, number),
                    false => found
                        .get(number)
                        .filter(|_| is_matched)
                        .map(|(start, end)| first + start..first + end),
                });
            }
        }
        let columns = spans
            .into_iter()
            .zip(&self.groups)
            .map(|(spans, (_, field))| {
                let Some(spans) = spans else {
                    return Ok(new_null_array(field.data_type(), rows.num_rows()));
                };
                let text = self.cut(texts.value_data(), spans)?;
                if *field.data_type() == DataType::Utf8 {
                    return Ok(Arc::new(text) as ArrayRef);
                }
                let (values, failed) = convert(&text, field.data_type(), &self.spelling)?;
                for row in failed {
                    let why = format!(
                        "`{}` is {}, which is not {}",
                        field.name(),
                        shown(&text, row)?,
                        type_name(field.data_type())
                    );
                    context.reject_with(
                        row,
                        Error::data(why).with_hint("if it stands for no value, list it in `nulls`"),
                    );
                }
                Ok(values)
            });
        columns.collect()
    }
}
