//! The `parse` step: a field for each named group of a regular expression.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_base::{Error, Result};
use flumen_graph::{Context, Function, Parse, type_name};
use flumen_kernels::{GreedyMatcher, concat_texts};
use flumen_schemes::{ConvertOptions, convert};
use regex::Regex;

use super::pattern::compile;
use crate::types::value_for_message;

/// For each row, where a group lies in the bytes of all the texts, if it took part in the match.
type GroupSpans = Vec<Option<Range<usize>>>;

pub(super) struct ParseFunction {
    pattern: Regex,
    /// A faster matcher, if the pattern is simple enough. `pattern` decides the rows that it
    /// misses.
    greedy: Option<GreedyMatcher>,
    groups: Vec<NamedGroup>,
    spelling: ConvertOptions,
}

struct NamedGroup {
    /// The group's number in the pattern.
    number: usize,
    field: Field,
}

impl ParseFunction {
    pub(super) fn new(parse: &Parse, types: &[DataType]) -> Result<Self> {
        let pattern = compile(&parse.pattern)?;
        let named = pattern
            .capture_names()
            .enumerate()
            .filter_map(|(number, name)| Some((number, name?)));
        let groups = named
            .zip(types)
            .map(|((number, name), data_type)| NamedGroup {
                number,
                field: Field::new(name, data_type.clone(), true),
            });
        let spelling = ConvertOptions {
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

    /// Matches every text, and rejects those that do not match. Returns the spans of each group, or
    /// `None` for a group that is not needed.
    fn find_groups(&self, texts: &StringArray, context: &mut Context) -> Vec<Option<GroupSpans>> {
        let mut all_spans = Vec::new();
        for (result, group) in self.groups.iter().enumerate() {
            // A typed group is converted even if nothing reads it, as its value can make a row bad.
            let is_needed = context.wants(result) || *group.field.data_type() != DataType::Utf8;
            all_spans.push(is_needed.then(|| Vec::with_capacity(texts.len())));
        }
        let greedy = self.greedy.as_ref().map(|greedy| greedy.matches(texts));
        let greedy = greedy.unwrap_or_default();
        let mut captures = self.pattern.capture_locations();
        for (row, text) in texts.iter().enumerate() {
            let is_greedy_match = greedy.is_found(row);
            let is_match = is_greedy_match
                || text
                    .is_some_and(|text| self.pattern.captures_read(&mut captures, text).is_some());
            if !is_match {
                context.reject(row, "the text does not match the pattern");
            }
            let text_start = texts.value_offsets()[row] as usize;
            for (spans, group) in all_spans.iter_mut().zip(&self.groups) {
                let Some(spans) = spans else { continue };
                spans.push(if is_greedy_match {
                    greedy.group(row, group.number)
                } else if is_match {
                    let span = captures.get(group.number);
                    span.map(|(start, end)| text_start + start..text_start + end)
                } else {
                    None
                });
            }
        }
        all_spans
    }

    /// Copies the texts of one group out of `bytes`. A text that stands for no value becomes null.
    fn group_texts(&self, bytes: &[u8], mut spans: GroupSpans) -> Result<StringArray> {
        for null in &self.spelling.nulls {
            for span in &mut spans {
                span.take_if(|span| bytes[span.clone()] == *null.as_bytes());
            }
        }
        let is_present = BooleanBuffer::collect_bool(spans.len(), |row| spans[row].is_some());
        let nulls = Some(NullBuffer::new(is_present)).filter(|nulls| nulls.null_count() > 0);
        let spans = spans.iter().map(|span| span.clone().unwrap_or_default());
        let (offsets, values) = concat_texts(spans, |span| span.len(), |span| &bytes[span.start..])
            .ok_or_else(|| Error::internal("a group is longer than its text"))?;
        Ok(StringArray::try_new(offsets, values, nulls)?)
    }

    /// Converts a group's texts to its field's type, and rejects the rows that do not fit.
    fn typed(&self, texts: StringArray, field: &Field, context: &mut Context) -> Result<ArrayRef> {
        if *field.data_type() == DataType::Utf8 {
            return Ok(Arc::new(texts));
        }
        let (values, failed) = convert(&texts, field.data_type(), &self.spelling)?;
        for row in failed {
            let why = format!(
                "`{}` is {}, which is not {}",
                field.name(),
                value_for_message(&texts, row)?,
                type_name(field.data_type())
            );
            let error = Error::data(why).with_hint("if it stands for no value, list it in `nulls`");
            context.reject_with(row, error);
        }
        Ok(values)
    }
}

impl Function for ParseFunction {
    fn results(&self, _: &Schema) -> Result<Fields> {
        Ok(self
            .groups
            .iter()
            .map(|group| group.field.clone())
            .collect())
    }

    fn call(&self, rows: &RecordBatch, context: &mut Context) -> Result<Vec<ArrayRef>> {
        let texts = rows.column(0).as_string::<i32>();
        let all_spans = self.find_groups(texts, context);
        let mut columns = Vec::new();
        for (spans, group) in all_spans.into_iter().zip(&self.groups) {
            columns.push(match spans {
                Some(spans) => {
                    let group_texts = self.group_texts(texts.value_data(), spans)?;
                    self.typed(group_texts, &group.field, context)?
                }
                None => new_null_array(group.field.data_type(), rows.num_rows()),
            });
        }
        Ok(columns)
    }
}
