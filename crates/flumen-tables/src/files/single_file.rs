//! The next content of a sink that is one file.

use std::sync::Arc;

use flumen_base::{Error, Result};
use flumen_schemes::Input;
use flumen_taps::StoredFile;

use crate::io::CountingInput;
use crate::services::Services;
use crate::sink::TaskFiles;
use crate::write_target::WriteTarget;

/// Joins the tasks' fragments in order. Where one task wrote the whole file, returns that.
pub(super) fn join_fragments(
    services: &Services,
    target: &WriteTarget,
    tasks: Vec<TaskFiles>,
) -> Result<StoredFile> {
    let mut files = tasks
        .into_iter()
        .flat_map(|task| task.files)
        .map(|file| file.stored);
    if !target.fragments {
        return files
            .next()
            .ok_or_else(|| Error::internal("a sink has no file"));
    }
    let mut fragments: Vec<Arc<dyn Input>> = Vec::new();
    for file in files {
        fragments.push(CountingInput::new(services.taps.open_stored(&file)?));
    }
    let mut whole = services
        .taps
        .create(&target.staging.join("whole"))?
        .durable();
    services.schemes.join(
        &target.format,
        Arc::clone(&target.fields),
        &fragments,
        &mut whole,
    )?;
    whole.finish()
}
