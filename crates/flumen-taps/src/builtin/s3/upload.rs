//! Writing an object: in one request if it is small, else in parts that are sent while the next is filled.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem;
use std::sync::Arc;

use futures::TryFutureExt;
use object_store::aws::AmazonS3;
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{MultipartId, ObjectStoreExt};

use crate::NewFile;
use crate::builtin::objects::fault;
use crate::net::runtime::{Task, block_on};

/// S3 takes up to 10,000 parts of 5 MiB to 5 GiB. Doubling every 1,000 parts reaches 4 GiB, and 8 TiB in all.
const FIRST_PART_SIZE: usize = 8 << 20;
const PARTS_PER_SIZE: usize = 1_000;
const PARTS_IN_FLIGHT: usize = 3;

pub(super) struct NewObject {
    store: Arc<AmazonS3>,
    key: Path,
    buffer: Vec<u8>,
    /// The multipart upload, from its first part until it is complete.
    id: Option<MultipartId>,
    sending: VecDeque<Task<PartId>>,
    sent: Vec<PartId>,
}

impl NewObject {
    pub fn new(store: Arc<AmazonS3>, key: Path) -> Self {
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
        request: impl FnOnce(Arc<AmazonS3>, Path) -> F,
    ) -> Task<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        Task::spawn(request(self.store.clone(), self.key.clone()).map_err(fault))
    }

    fn parts(&self) -> usize {
        self.sent.len() + self.sending.len()
    }

    fn part_size(&self) -> usize {
        FIRST_PART_SIZE << (self.parts() / PARTS_PER_SIZE)
    }

    fn send_part(&mut self) -> io::Result<()> {
        let id = match self.id.clone() {
            Some(id) => id,
            None => self
                .request(|store, key| async move { store.create_multipart(&key).await })
                .wait()?,
        };
        self.id = Some(id.clone());
        self.wait_until(PARTS_IN_FLIGHT - 1)?;
        let (index, bytes) = (self.parts(), mem::take(&mut self.buffer));
        let part = self.request(|store, key| async move {
            store.put_part(&key, &id, index, bytes.into()).await
        });
        self.sending.push_back(part);
        Ok(())
    }

    fn wait_until(&mut self, in_flight: usize) -> io::Result<()> {
        for part in self
            .sending
            .drain(..self.sending.len().saturating_sub(in_flight))
        {
            self.sent.push(part.wait()?);
        }
        Ok(())
    }
}

impl Write for NewObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Sending only once more arrives means that the last part is never empty.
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

impl NewFile for NewObject {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let Some(id) = self.id.clone() else {
            let bytes = mem::take(&mut self.buffer);
            return self
                .request(|store, key| async move { store.put(&key, bytes.into()).await })
                .wait()
                .map(drop);
        };
        self.send_part()?;
        self.wait_until(0)?;
        let parts = mem::take(&mut self.sent);
        self.request(|store, key| async move { store.complete_multipart(&key, &id, parts).await })
            .wait()?;
        self.id = None;
        Ok(())
    }
}

impl Drop for NewObject {
    fn drop(&mut self) {
        let Some(id) = self.id.take() else { return };
        // A part that arrived after the abort would be stored, and billed, for ever.
        self.sending.drain(..).for_each(|part| drop(part.wait()));
        let (store, key) = (self.store.clone(), self.key.clone());
        let _ = block_on(async move { store.abort_multipart(&key, &id).await.map_err(fault) });
    }
}
