//! Files with no rows, listed in place of sinks that have not been built, so that the flows which
//! read those sinks can be checked and planned.

use std::sync::Arc;

use flumen_base::{Error, Result};
use flumen_taps::{Address, ListedFile, Version};

use crate::scratch::Scratch;
use crate::services::Services;
use crate::sink::SinkDefinition;

#[derive(Default)]
pub(super) struct Placeholders {
    files: Vec<Placeholder>,
    /// Holds the files. Most runs have none, so it is made with the first.
    scratch: Option<Scratch>,
}

struct Placeholder {
    sink: Address,
    is_folder: bool,
    file: ListedFile,
}

impl Placeholders {
    pub(super) fn add(&mut self, sink: &SinkDefinition, services: &Services) -> Result<()> {
        if self.files.iter().any(|known| known.sink == sink.address) {
            return Ok(());
        }
        let scratch = match &self.scratch {
            Some(scratch) => scratch,
            None => self.scratch.insert(Scratch::temporary()?),
        };
        let written = &sink.written;
        let name = format!("{}.{}", self.files.len(), written.format.extension());
        let mut upload = services.taps.create(&scratch.folder().join(&name))?;
        services.schemes.join(
            &written.format,
            Arc::clone(&written.schema),
            &[],
            &mut upload,
        )?;
        let stored = upload.finish()?;
        let file = ListedFile {
            address: stored.address,
            size: stored.size,
            // A file of unknown age is never held back by `settle`.
            version: Version::Unknown,
            partitions: Vec::new(),
            variables: None,
            written: Some(Arc::new(
                serde_json::to_value(written).map_err(Error::internal)?,
            )),
        };
        self.files.push(Placeholder {
            sink: sink.address.clone(),
            is_folder: sink.sink.is_folder(),
            file,
        });
        Ok(())
    }

    /// Among the files that were `listed` for a pattern, replaces those of each sink by its
    /// placeholder.
    pub(super) fn substitute(&self, pattern: &Address, listed: &mut Vec<ListedFile>) {
        for placeholder in &self.files {
            if pattern.covers(&placeholder.sink, placeholder.is_folder) {
                listed.retain(|file| file.address.relative_to(&placeholder.sink).is_none());
                listed.push(placeholder.file.clone());
            }
        }
    }
}
