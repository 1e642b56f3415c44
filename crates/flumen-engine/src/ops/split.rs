//! `split`: a row per token.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_graph::{Context, Error, Generated, Generator, Result};
use regex::Regex;

pub(super) struct Split {
    separator: Separator,
    token: String,
}

enum Separator {
    Text(String),
    Pattern(Regex),
}

impl Split {
    pub(super) fn new(split: &flumen_graph::Split) -> Result<Self> {
        let separator = match (split.on.as_deref(), &split.pattern) {
            (Some(on), None) => Separator::Text(on.into()),
            (None, Some(pattern)) => Separator::Pattern(super::regex(pattern)?),
            _ => return Err(Error::mistake("`split` takes either `on` or `pattern`")),
        };
        Ok(Self { separator, token: split.token.clone() })
    }
}

impl Generator for Split {
    fn results(&self, _: &Schema) -> Result<Fields> {
        Ok(vec![Field::new(&self.token, DataType::Utf8, true)].into())
    }

    fn generate(&self, rows: &RecordBatch, _: &mut Context) -> Result<Generated> {
        let texts = rows.column(0).as_string::<i32>();
        Ok(match &self.separator {
            Separator::Text(separator) => tokens(texts, |text| text.split(separator.as_str())),
            Separator::Pattern(separator) => tokens(texts, |text| separator.split(text)),
        })
    }
}

fn tokens<'a, I: Iterator<Item = &'a str>>(texts: &'a StringArray, cut: impl Fn(&'a str) -> I) -> Generated {
    let (mut parents, mut tokens) = (Vec::new(), StringBuilder::new());
    for (row, text) in (0..).zip(texts) {
        for token in text.into_iter().flat_map(&cut).filter(|token| !token.is_empty()) {
            parents.push(row);
            tokens.append_value(token);
        }
    }
    Generated { parents, columns: vec![Arc::new(tokens.finish())] }
}
