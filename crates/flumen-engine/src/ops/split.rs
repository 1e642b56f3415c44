//! `split`: a row per token.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_graph::{Context, Error, Generated, Generator, Result};
use flumen_kernels::{ByteSet, Tokens};
use regex::Regex;

pub(super) struct Split {
    separator: Separator,
    token: String,
}

enum Separator {
    /// Any of some ASCII characters.
    Bytes(Box<ByteSet>),
    Pattern(Regex),
}

impl Split {
    pub(super) fn new(split: &flumen_graph::Split) -> Result<Self> {
        let pattern = match (&split.on, &split.pattern) {
            (Some(on), None) => regex::escape(on),
            (None, Some(pattern)) => pattern.clone(),
            _ => return Err(Error::mistake("`split` takes either `on` or `pattern`")),
        };
        let separator = match ByteSet::of_separator(&pattern) {
            Some(bytes) => Separator::Bytes(Box::new(bytes)),
            None => Separator::Pattern(super::regex(&pattern)?),
        };
        Ok(Self {
            separator,
            token: split.token.clone(),
        })
    }
}

impl Generator for Split {
    fn results(&self, _: &Schema) -> Result<Fields> {
        Ok(vec![Field::new(&self.token, DataType::Utf8, true)].into())
    }

    fn generate(&self, rows: &RecordBatch, _: &mut Context) -> Result<Generated> {
        let texts = rows.column(0).as_string::<i32>();
        let Tokens { parents, tokens } = match &self.separator {
            Separator::Bytes(separators) => flumen_kernels::tokens(texts, separators),
            Separator::Pattern(separator) => between_matches(texts, separator),
        };
        Ok(Generated {
            parents,
            columns: vec![Arc::new(tokens)],
        })
    }
}

fn between_matches(texts: &StringArray, separator: &Regex) -> Tokens {
    let (mut parents, mut tokens) = (Vec::new(), StringBuilder::new());
    for (row, text) in (0..).zip(texts) {
        for token in separator
            .split(text.unwrap_or_default())
            .filter(|token| !token.is_empty())
        {
            parents.push(row);
            tokens.append_value(token);
        }
    }
    Tokens {
        parents,
        tokens: tokens.finish(),
    }
}
