//! The schemes `csv` and `tsv`.

use arrow::datatypes::{Schema, SchemaRef};
use flumen_base::Result;
use flumen_graph::ReadOptions;

use super::detect::{DetectionHints, detect_layout};
use super::syntax::DelimitedSyntax;
use super::write::DelimitedEncoder;
use crate::format::Format;
use crate::layout::Layout;
use crate::scheme::{Decoder, Encoder, Frame, Joining, Scheme, Split};
use crate::source::Source;
use crate::text::decoder::TextDecoder;
use crate::text::inspect::inspect_text;

pub(crate) struct DelimitedScheme {
    extensions: &'static [&'static str],
    /// The delimiter for writing, and for reading unless the file shows another.
    delimiter: &'static str,
}

impl DelimitedScheme {
    pub const CSV: Self = Self {
        extensions: &["csv"],
        delimiter: ",",
    };
    pub const TSV: Self = Self {
        extensions: &["tsv", "tab"],
        delimiter: "\t",
    };

    fn row_encoder(&self, format: &Format) -> DelimitedEncoder {
        DelimitedEncoder::new(format.delimiter().unwrap_or(self.delimiter))
    }
}

impl Scheme for DelimitedScheme {
    fn name(&self) -> &str {
        self.extensions[0]
    }

    fn extensions(&self) -> &[&str] {
        self.extensions
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let hints = DetectionHints {
            usual_delimiter: self.delimiter,
            options,
            exact: source.is_exact(),
        };
        inspect_text(source, options, |sample, dialect| {
            detect_layout(sample, dialect, &hints)
        })
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        TextDecoder::open(
            source,
            layout,
            &split,
            DelimitedSyntax::new(layout, source.is_exact()),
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
