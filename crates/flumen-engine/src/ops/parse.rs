//! `parse`: a field per named group of a regular expression.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringBuilder, new_null_array};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_graph::{Context, Error, Function, Result, type_name};
use flumen_kernels::GreedyMatcher;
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
    let names: Vec<String> = super::regex(pattern)?.capture_names().flatten().map(String::from).collect();
    if names.is_empty() {
        return Err(Error::mistake("the pattern has no named group").with_hint(r"name one as in `(?<status>\d+)`"));
    }
    Ok(names)
}

impl Parse {
    pub(super) fn new(parse: &flumen_graph::Parse, types: &[DataType]) -> Result<Self> {
        let pattern = super::regex(&parse.pattern)?;
        let named = pattern.capture_names().enumerate().filter_map(|(number, name)| Some((number, name?)));
        let groups =
            named.zip(types).map(|((number, name), data_type)| (number, Field::new(name, data_type.clone(), true)));
        let spelling = Spelling { nulls: parse.nulls.clone(), date_format: parse.date_format.clone() };
        Ok(Self { groups: groups.collect(), greedy: GreedyMatcher::new(&parse.pattern), pattern, spelling })
    }
}

impl Function for Parse {
    fn results(&self, _: &Schema) -> Result<Fields> {
        Ok(self.groups.iter().map(|(_, field)| field.clone()).collect())
    }

    fn call(&self, rows: &RecordBatch, context: &mut Context) -> Result<Vec<ArrayRef>> {
        // A typed group is converted even if nothing reads it, since its value can make the row bad.
        let needed = |result: usize| context.wants(result) || *self.groups[result].1.data_type() != DataType::Utf8;
        let mut builders: Vec<_> =
            (0..self.groups.len()).map(|result| needed(result).then(StringBuilder::new)).collect();
        let (mut found, mut slots) =
            (self.pattern.capture_locations(), vec![0; self.greedy.as_ref().map_or(0, GreedyMatcher::slots)]);
        for (row, text) in rows.column(0).as_string::<i32>().iter().enumerate() {
            let at_once = self.greedy.as_ref().zip(text).is_some_and(|(greedy, text)| greedy.matches(text, &mut slots));
            let matched = text.filter(|text| at_once || self.pattern.captures_read(&mut found, text).is_some());
            if matched.is_none() {
                context.reject(row, "the text does not match the pattern");
            }
            for (builder, &(number, _)) in builders.iter_mut().zip(&self.groups) {
                let Some(builder) = builder else { continue };
                let span = if at_once { Some((slots[2 * number], slots[2 * number + 1])) } else { found.get(number) };
                let group = matched.zip(span).map(|(text, (start, end))| &text[start..end]);
                builder.append_option(group.filter(|group| !self.spelling.nulls.iter().any(|null| null == group)));
            }
        }
        let columns = builders.into_iter().zip(&self.groups).map(|(builder, (_, field))| {
            let Some(text) = builder.map(|mut builder| builder.finish()) else {
                return Ok(new_null_array(field.data_type(), rows.num_rows()));
            };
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
                context.reject_with(row, Error::data(why).with_hint("if it stands for no value, list it in `nulls`"));
            }
            Ok(values)
        });
        columns.collect()
    }
}
