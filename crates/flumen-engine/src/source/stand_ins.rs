//! Files with no rows, in place of sinks that have not been built, so that their readers can be checked and planned.

use std::sync::Arc;

use flumen_graph::{Error, Result};
use flumen_schemes::Written;
use flumen_taps::{Address, Listed, Version};

use crate::Services;
use crate::run::Scratch;

#[derive(Default)]
pub(crate) struct StandIns {
    folder: Option<Scratch>,
    files: Vec<StandIn>,
}

struct StandIn {
    sink: Address,
    is_folder: bool,
    file: Listed,
}

impl StandIns {
    pub(crate) fn add(
        &mut self,
        sink: &Address,
        is_folder: bool,
        written: &Written,
        services: &Services,
    ) -> Result<()> {
        if self.files.iter().any(|known| known.sink == *sink) {
            return Ok(());
        }
        let folder = self.folder.take().map_or_else(Scratch::temporary, Ok)?;
        let name = format!("{}.{}", self.files.len(), written.format.extension());
        let mut file = services
            .taps
            .create(&self.folder.insert(folder).folder().join(&name))?;
        services
            .schemes
            .join(&written.format, Arc::clone(&written.schema), &[], &mut file)?;
        let stored = file.finish()?;
        let file = Listed {
            address: stored.address,
            size: stored.size,
            // Of no age, so that `settle` does not leave it out.
            version: Version::Unknown,
            partitions: Vec::new(),
            written: Some(Arc::new(
                serde_json::to_value(written).map_err(Error::internal)?,
            )),
        };
        self.files.push(StandIn {
            sink: sink.clone(),
            is_folder,
            file,
        });
        Ok(())
    }

    /// The files that were `listed` for a pattern, with the stand-in of each sink in place of what that holds now.
    pub(super) fn apply(&self, pattern: &Address, mut listed: Vec<Listed>) -> Vec<Listed> {
        for StandIn { sink, file, .. } in self
            .files
            .iter()
            .filter(|known| pattern.covers(&known.sink, known.is_folder))
        {
            listed.retain(|real| real.address.relative_to(sink).is_none());
            listed.push(file.clone());
        }
        listed
    }
}
