//! Reads the footer and the batches of an Arrow IPC file, and checks the sizes that the library
//! would trust.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::convert::fb_to_schema;
use arrow::ipc::reader::{FileDecoder, read_footer_length};
use arrow::ipc::{Block, MetadataVersion, root_as_footer, root_as_message};
use flumen_base::{Error, Result};

use super::row_groups::{GroupExtent, wrong_row_count};
use crate::input::{Input, read_range};

/// The bytes that every message starts with, since Arrow 0.15.
pub(super) const CONTINUATION: [u8; 4] = [0xff; 4];

/// The footer of a file.
pub(super) struct IpcFile {
    pub schema: SchemaRef,
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
}

/// Reads some columns of any of a file's batches.
pub(super) struct IpcBatchReader {
    decoder: FileDecoder,
    batches: Vec<Block>,
}

impl IpcFile {
    pub fn open(file: &dyn Input) -> Result<Self> {
        let mut trailer = [0; 10];
        let end = file.size().saturating_sub(trailer.len() as u64);
        trailer.copy_from_slice(&read_range(file, end, 10)?);
        let len = read_footer_length(trailer)?;
        let footer = read_range(file, end.wrapping_sub(len as u64), len)?;
        let footer = root_as_footer(&footer).map_err(Error::data)?;
        let schema = footer.schema();
        let schema = schema.ok_or_else(|| Error::data("it has no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(Error::data("its numbers are in another byte order"));
        }
        let ipc = Self {
            schema: Arc::new(fb_to_schema(schema)),
            dictionaries: footer.dictionaries().iter().flatten().copied().collect(),
            batches: footer.recordBatches().iter().flatten().copied().collect(),
        };
        let fits = |size: i64| (0..=file.size() as i64).contains(&size);
        let mut blocks = ipc.batches.iter().chain(&ipc.dictionaries);
        if !blocks.all(|block| fits(block.bodyLength()) && fits(block.metaDataLength().into())) {
            return Err(Error::data("a batch is longer than the file"));
        }
        Ok(ipc)
    }

    pub fn list_batches(&self, file: &dyn Input) -> Result<Vec<GroupExtent>> {
        let extent = |block| batch_extent(file, block);
        self.batches.iter().map(extent).collect()
    }

    pub fn into_reader(self, file: &dyn Input, columns: Vec<usize>) -> Result<IpcBatchReader> {
        // Writers put their own version in the footer, even above messages of an older one. Given
        // V1, the library goes by each message's version, where it would refuse the difference.
        let mut decoder =
            FileDecoder::new(self.schema, MetadataVersion::V1).with_projection(columns);
        for block in &self.dictionaries {
            decoder.read_dictionary(block, &read_block(file, block)?)?;
        }
        Ok(IpcBatchReader {
            decoder,
            batches: self.batches,
        })
    }
}

impl IpcBatchReader {
    pub fn read(&self, file: &dyn Input, index: usize) -> Result<Option<RecordBatch>> {
        let block = self.batches.get(index).ok_or_else(wrong_row_count)?;
        let bytes = read_block(file, block)?;
        Ok(self.decoder.read_record_batch(block, &bytes)?)
    }
}

fn read_block(file: &dyn Input, block: &Block) -> Result<Buffer> {
    let len = block.metaDataLength() as usize + block.bodyLength() as usize;
    read_range(file, block.offset() as u64, len).map(Buffer::from)
}

fn batch_extent(file: &dyn Input, block: &Block) -> Result<GroupExtent> {
    let header = read_range(file, block.offset() as u64, block.metaDataLength() as usize)?;
    let message = header
        .strip_prefix(&CONTINUATION)
        .unwrap_or(&header)
        .get(4..)
        .unwrap_or_default();
    let batch = root_as_message(message)
        .map_err(Error::data)?
        .header_as_record_batch()
        .ok_or_else(wrong_row_count)?;
    let inside = |start: i64, len: i64| {
        start >= 0 && len >= 0 && start.saturating_add(len) <= block.bodyLength()
    };
    let mut buffers = batch.buffers().into_iter().flatten();
    if !buffers.all(|buffer| inside(buffer.offset(), buffer.length())) {
        return Err(Error::data("a column is outside its batch"));
    }
    Ok(GroupExtent {
        offset: block.offset() as u64,
        rows: batch.length().try_into().map_err(|_| wrong_row_count())?,
    })
}
