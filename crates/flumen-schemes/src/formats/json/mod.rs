//! JSON Lines, and JSON documents that are an array or a sequence of objects.

mod document;
mod objects;

use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use flumen_graph::{Error, ReadOptions, Result};

use self::document::Document;
use self::objects::Objects;
use super::lines::ByLine;
use crate::json::{Flaw, Scanner};
use crate::text::{self, Sample, TextDecoder};
use crate::write::{FLUSH_BYTES, Printer};
use crate::{Decoder, Dialect, Encoder, Format, Frame, Joining, Layout, Scheme, Source, Split};

pub(crate) struct Json {
    extensions: &'static [&'static str],
    document: bool,
}

impl Json {
    pub const LINES: Self = Self {
        extensions: &["jsonl", "ndjson"],
        document: false,
    };
    pub const DOCUMENT: Self = Self {
        extensions: &["json"],
        document: true,
    };

    /// Whether records may span lines. Each kind is often saved under the other's extension.
    fn is_document(&self, sample: Sample<'_>, dialect: &Dialect) -> bool {
        let lines = sample.text.split(|byte| *byte == dialect.line_end());
        let mut lines = lines
            .filter(|line| !dialect.is_comment(line))
            .map(<[u8]>::trim_ascii)
            .filter(|line| !line.is_empty());
        let check = |line: &[u8]| {
            let mut scanner = Scanner::new(line, 0);
            scanner.members(|_, _| ()).and_then(|()| scanner.end())
        };
        // A line such as `[INFO] starting` opens nothing.
        let opens_array = |line: &[u8]| {
            line.strip_prefix(b"[").is_some_and(|rest| {
                matches!(rest.trim_ascii_start(), [] | [b'{' | b'[' | b']', ..])
            })
        };
        match (lines.next(), lines.next()) {
            (Some(first), _) if opens_array(first) => true,
            (_, Some(second)) if second.ends_with(b"}") && check(second).is_ok() => false,
            (Some(first), Some(_)) if check(first) == Err(Flaw::Unfinished) => true,
            _ => self.document,
        }
    }
}

impl Scheme for Json {
    fn name(&self) -> &str {
        self.extensions[0]
    }

    fn extensions(&self) -> &[&str] {
        self.extensions
    }

    fn recognises(&self, head: &[u8]) -> bool {
        let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(head);
        let start: Vec<u8> = head
            .iter()
            .copied()
            .filter(|byte| !byte.is_ascii_whitespace())
            .take(2)
            .collect();
        matches!(
            (self.document, &start[..]),
            (false, b"{\"" | b"{}") | (true, b"[{" | b"[]")
        )
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        if options.fields.is_some() {
            return Err(
                Error::mistake("JSON names its own fields, so `fields` does not apply")
                    .with_hint("use `select`"),
            );
        }
        text::inspect(source, options, |sample, mut dialect| {
            dialect.document = self.is_document(sample, &dialect);
            Ok(Some(Layout {
                keyed: true,
                dialect,
                ..Layout::new([])
            }))
        })
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        let objects = Objects::new(layout, &split.columns);
        if layout.dialect.document {
            TextDecoder::open(source, layout, &split, Document::new(layout, objects))
        } else {
            TextDecoder::open(source, layout, &split, ByLine::new(layout, objects))
        }
    }

    fn encoder(&self, _format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(ObjectEncoder {
            schema: schema.clone(),
            document: self.document,
            started: false,
            text: Vec::new(),
        }))
    }

    fn joining(&self, _format: &Format, _schema: &Schema) -> Joining {
        Joining::Concatenate(match self.document {
            true => Frame {
                head: b"[".into(),
                between: b",".into(),
                tail: b"\n]\n".into(),
            },
            false => Frame::default(),
        })
    }
}

struct ObjectEncoder {
    schema: SchemaRef,
    document: bool,
    started: bool,
    text: Vec<u8>,
}

impl Encoder for ObjectEncoder {
    fn encode(&mut self, rows: &RecordBatch, out: &mut (dyn Write + Send)) -> Result<()> {
        let printer = Printer::of_rows(self.schema.fields(), rows.columns())?;
        for row in 0..rows.num_rows() {
            if self.document {
                self.text
                    .extend_from_slice(if self.started { b",\n" } else { b"\n" });
            }
            printer.push_json(row, &mut self.text);
            if !self.document {
                self.text.push(b'\n');
            }
            self.started = true;
            if self.text.len() >= FLUSH_BYTES || row + 1 == rows.num_rows() {
                out.write_all(&self.text)?;
                self.text.clear();
            }
        }
        Ok(())
    }
}
