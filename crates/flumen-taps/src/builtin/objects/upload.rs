//! Uploading an object: in one request if it is small, and otherwise in parts that are sent while
//! the next one is filled.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use futures::TryFutureExt;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartId, ObjectStore, ObjectStoreExt};

use super::client::to_io_error;
use crate::NewFile;
use crate::net::runtime::{NetworkTask, block_on};
use crate::paths::is_staging_name;

/// S3 and GCS take up to 10,000 parts, and R2 only parts of equal size. So parts are equal for
/// as long as possible, which is 71 GiB. They then double every 100 parts, to 4 GiB, and 869 GiB in
/// all.
const FIRST_PART_SIZE: usize = 8 << 20;
const EQUAL_PARTS: usize = 9_100;
const PARTS_PER_DOUBLING: usize = 100;
const MAX_PARTS: usize = 10_000;
const PARTS_IN_FLIGHT: usize = 3;

/// No listing shows an unfinished upload. So one in a staging folder leaves a record beside its
/// key, with this suffix, by which it is aborted when the folder is removed.
const RECORD_SUFFIX: &str = ".flumen-upload";

pub(super) fn is_upload_record(key: &Path) -> bool {
    key.as_ref().ends_with(RECORD_SUFFIX)
}

pub(super) async fn abort_recorded_upload(
    store: &(impl ObjectStore + MultipartStore),
    record: &Path,
) -> object_store::Result<()> {
    let id = store.get(record).await?.bytes().await?;
    let key = Path::parse(record.as_ref().trim_end_matches(RECORD_SUFFIX))?;
    store
        .abort_multipart(&key, &String::from_utf8_lossy(&id).into_owned())
        .await
}

pub(super) struct ObjectUpload<S: ObjectStore + MultipartStore> {
    store: Arc<S>,
    key: Path,
    buffer: Vec<u8>,
    /// The id of the multipart upload, from its first part until it is complete.
    id: Option<MultipartId>,
    sending: VecDeque<NetworkTask<PartId>>,
    sent: Vec<PartId>,
}

impl<S: ObjectStore + MultipartStore> ObjectUpload<S> {
    pub fn new(store: Arc<S>, key: Path) -> Self {
        Self {
            store,
            key,
            buffer: Vec::new(),
            id: None,
            sending: VecDeque::new(),
            sent: Vec::new(),
        }
    }

    fn request<T: Send + 'static, F>(
        &self,
        request: impl FnOnce(Arc<S>, Path) -> F,
    ) -> NetworkTask<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        NetworkTask::spawn(request(self.store.clone(), self.key.clone()).map_err(to_io_error))
    }

    fn part_count(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    fn part_size(&self) -> usize {
        let larger_parts = (self.part_count() + 1).saturating_sub(EQUAL_PARTS);
        FIRST_PART_SIZE << larger_parts.div_ceil(PARTS_PER_DOUBLING)
    }

    fn start_multipart(&mut self) -> io::Result<MultipartId> {
        let id = self
            .request(|store, key| async move { store.create_multipart(&key).await })
            .wait()?;
        self.id = Some(id.clone());
        // Azure has no ids, and discards unfinished uploads by itself.
        if !id.is_empty() && self.key.parts().any(|name| is_staging_name(name.as_ref())) {
            let content = id.clone().into();
            self.request(|store, key| async move {
                store
                    .put(&Path::parse(format!("{key}{RECORD_SUFFIX}"))?, content)
                    .await
            })
            .wait()?;
        }
        Ok(id)
    }

    fn send_part(&mut self) -> io::Result<()> {
        if self.part_count() == MAX_PARTS {
            let error = flumen_base::Error::io("one file in a bucket can hold at most 869 GiB");
            return Err(error.with_hint("write a folder").into());
        }
        let id = match self.id.clone() {
            Some(id) => id,
            None => self.start_multipart()?,
        };
        self.wait_for_parts(PARTS_IN_FLIGHT - 1)?;
        let index = self.part_count();
        let bytes = mem::take(&mut self.buffer);
        let part = self.request(|store, key| async move {
            store.put_part(&key, &id, index, bytes.into()).await
        });
        self.sending.push_back(part);
        Ok(())
    }

    /// Waits for the oldest parts, until no more than `max_in_flight` are being sent.
    fn wait_for_parts(&mut self, max_in_flight: usize) -> io::Result<()> {
        let excess = self.sending.len().saturating_sub(max_in_flight);
        for part in self.sending.drain(..excess) {
            self.sent.push(part.wait()?);
        }
        Ok(())
    }
}

impl<S: ObjectStore + MultipartStore> Write for ObjectUpload<S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A full part is sent only when more bytes arrive, so that the last part is never empty.
        if self.buffer.len() == self.part_size() && !bytes.is_empty() {
            self.send_part()?;
        }
        let taken = bytes.len().min(self.part_size() - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<S: ObjectStore + MultipartStore> NewFile for ObjectUpload<S> {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let Some(id) = self.id.clone() else {
            let bytes = mem::take(&mut self.buffer);
            self.request(|store, key| async move { store.put(&key, bytes.into()).await })
                .wait()?;
            return Ok(());
        };
        self.send_part()?;
        self.wait_for_parts(0)?;
        let parts = mem::take(&mut self.sent);
        self.request(|store, key| async move { store.complete_multipart(&key, &id, parts).await })
            .wait()?;
        self.id = None;
        Ok(())
    }
}

impl<S: ObjectStore + MultipartStore> Drop for ObjectUpload<S> {
    fn drop(&mut self) {
        let Some(id) = self.id.take() else { return };
        // A part that arrived after the abort would be stored, and billed, for ever.
        for part in self.sending.drain(..) {
            let _ = part.wait();
        }
        let store = self.store.clone();
        let key = self.key.clone();
        let _ =
            block_on(async move { store.abort_multipart(&key, &id).await.map_err(to_io_error) });
    }
}
