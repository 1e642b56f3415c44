//! CSV, TSV and their dialects.

mod detect;
mod grammar;
mod rows;
mod write;

use arrow::datatypes::{Schema, SchemaRef};
use flumen_graph::{ReadOptions, Result};

use self::write::RowEncoder;
use crate::text::{self, TextDecoder};
use crate::{Decoder, Encoder, Format, Frame, Joining, Layout, Scheme, Source, Split};

pub(crate) struct Delimited {
    extensions: &'static [&'static str],
    /// What it writes, and what it reads unless the file shows otherwise.
    delimiter: &'static str,
}

impl Delimited {
    pub const CSV: Self = Self {
        extensions: &["csv"],
        delimiter: ",",
    };
    pub const TSV: Self = Self {
        extensions: &["tsv", "tab"],
        delimiter: "\t",
    };

    fn row_encoder(&self, format: &Format) -> RowEncoder {
        RowEncoder::new(format.delimiter().unwrap_or(self.delimiter))
    }
}

impl Scheme for Delimited {
    fn name(&self) -> &str {
        self.extensions[0]
    }

    fn extensions(&self) -> &[&str] {
        self.extensions
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let known = detect::Known {
            usual_delimiter: self.delimiter,
            fields: options.fields.as_deref(),
            skip_given: options.skip.is_some(),
            exact: source.is_exact(),
        };
        text::inspect(source, options, |sample, dialect| {
            detect::layout(sample, dialect, &known)
        })
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        TextDecoder::open(
            source,
            layout,
            &split,
            rows::Rows::new(layout, source.is_exact()),
        )
    }

    fn encoder(&self, format: &Format, _schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(self.row_encoder(format)))
    }

    fn joining(&self, format: &Format, schema: &Schema) -> Joining {
        Joining::Concatenate(Frame {
            head: self.row_encoder(format).header(schema),
            ..Frame::default()
        })
    }
}
