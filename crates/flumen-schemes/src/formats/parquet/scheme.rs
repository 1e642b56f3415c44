//! The scheme `parquet`.

use arrow::datatypes::{Schema, SchemaRef};
use flumen_base::Result;
use flumen_graph::ReadOptions;
use parquet::file::metadata::RowGroupMetaData;

use super::decoder::ParquetDecoder;
use super::footer::read_footer;
use super::write;
use super::write::ParquetEncoder;
use crate::format::{Codec, Format};
use crate::formats::guarded::GuardedInput;
use crate::formats::row_groups::{GroupExtent, layout_of_schema, with_row_groups, wrong_row_count};
use crate::layout::Layout;
use crate::scheme::{Decoder, Encoder, Joining, Scheme, Split};
use crate::source::Source;

pub(crate) struct ParquetScheme;

impl Scheme for ParquetScheme {
    fn name(&self) -> &str {
        "parquet"
    }

    fn extensions(&self) -> &[&str] {
        &["parquet", "pq"]
    }

    fn recognises(&self, head: &[u8]) -> bool {
        head.starts_with(b"PAR1\x15")
    }

    fn inspect(&self, source: &Source, options: &ReadOptions) -> Result<Layout> {
        let file = GuardedInput::new(source, "Parquet")?;
        let footer = read_footer(&file)?;
        let extent = |group: &RowGroupMetaData| {
            let starts = group.columns().iter().map(|chunk| {
                chunk
                    .dictionary_page_offset()
                    .unwrap_or(chunk.data_page_offset())
            });
            Ok(GroupExtent {
                offset: starts.min().unwrap_or(0).max(0) as u64,
                rows: group.num_rows().try_into().map_err(|_| wrong_row_count())?,
            })
        };
        let groups = footer
            .metadata()
            .row_groups()
            .iter()
            .map(extent)
            .collect::<Result<Vec<_>>>()?;
        let layout = layout_of_schema(footer.schema(), options)?;
        Ok(with_row_groups(layout, source, groups))
    }

    fn decoder(&self, source: &Source, layout: &Layout, split: Split) -> Result<Box<dyn Decoder>> {
        Ok(Box::new(ParquetDecoder::new(source, layout, split)?))
    }

    fn encoder(&self, format: &Format, schema: &SchemaRef) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(ParquetEncoder::new(
            schema,
            format.codec.unwrap_or(Codec::Snappy),
        )?))
    }

    fn joining(&self, _format: &Format, _schema: &Schema) -> Joining {
        Joining::Splice(write::splice)
    }
}
