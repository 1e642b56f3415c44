//! The `split` step: a row for each token of a text.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use flumen_base::{Error, Result};
use flumen_graph::{Context, Generated, Generator, Split};
use flumen_kernels::{ByteSet, Tokens};
use regex::Regex;

use super::pattern::compile;

pub(super) struct SplitGenerator {
    separator: TokenSeparator,
    /// The name of the result.
    token: String,
}

enum TokenSeparator {
    /// Any of some ASCII characters, which a kernel finds much faster than a regex does.
    Bytes(Box<ByteSet>),
    Pattern(Regex),
}

impl SplitGenerator {
    pub(super) fn new(split: &Split) -> Result<Self> {
        let pattern = match (&split.on, &split.pattern) {
            (Some(on), None) => regex::escape(on),
            (None, Some(pattern)) => pattern.clone(),
            _ => return Err(Error::mistake("`split` takes either `on` or `pattern`")),
        };
        let separator = match ByteSet::of_separator(&pattern) {
            Some(bytes) => TokenSeparator::Bytes(Box::new(bytes)),
            None => TokenSeparator::Pattern(compile(&pattern)?),
        };
        Ok(Self {
            separator,
            token: split.token.clone(),
        })
    }
}

impl Generator for SplitGenerator {
    fn results(&self, _: &Schema) -> Result<Fields> {
        Ok(vec![Field::new(&self.token, DataType::Utf8, true)].into())
    }

    fn generate(&self, rows: &RecordBatch, _: &mut Context) -> Result<Generated> {
        let texts = rows.column(0).as_string::<i32>();
        let Tokens { parents, tokens } = match &self.separator {
            TokenSeparator::Bytes(separators) => flumen_kernels::tokens(texts, separators),
            TokenSeparator::Pattern(separator) => between_matches(texts, separator),
        };
        Ok(Generated {
            parents,
            columns: vec![Arc::new(tokens)],
        })
    }
}

fn between_matches(texts: &StringArray, separator: &Regex) -> Tokens {
    let mut parents = Vec::new();
    let mut tokens = StringBuilder::new();
    for (row, text) in (0..).zip(texts) {
        let pieces = separator.split(text.unwrap_or_default());
        for token in pieces.filter(|token| !token.is_empty()) {
            parents.push(row);
            tokens.append_value(token);
        }
    }
    Tokens {
        parents,
        tokens: tokens.finish(),
    }
}
