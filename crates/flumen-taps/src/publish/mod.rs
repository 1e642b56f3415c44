//! Replacing a sink so that, whenever the run dies, it is old or new and whole, and nothing of the user's is lost.
//!
//! Tasks write into a [`Staging`] folder. Preparing checks and syncs what they wrote, and changes nothing that a reader
//! would see. Committing then has one decisive step: a rename, a swap of folders, or the writing of a manifest.

mod aside;
mod file;
mod folder;
mod in_place;
mod staging;
mod survey;
mod swap;

use flumen_base::Result;

use self::file::FilePlan;
use self::folder::FolderPlan;
pub use self::staging::Staging;
pub(crate) use self::survey::Survey;
use crate::{ContentHash, Listed, Manifest, Stored};

/// What publishing did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    /// What the user should be told, such as that a file was set aside.
    pub notes: Vec<String>,
    /// The sink's files, as they now are.
    pub files: Vec<Listed>,
}

/// A sink that is ready to be replaced. A flow prepares all its sinks before it commits any. Dropping this gives up.
#[must_use]
pub struct Prepared {
    staging: Staging,
    plan: Plan,
}

enum Plan {
    File(FilePlan),
    Folder(Box<FolderPlan>),
}

impl Staging {
    /// Gets ready to make `file` the sink.
    ///
    /// `ours` is what Flumen may have left there: a local file with any other content is set aside as `.NAME.bak`,
    /// unless an extended attribute shows that Flumen wrote it. A link is written through, and permissions stay.
    pub fn prepare_file(self, file: &Stored, ours: &[ContentHash]) -> Result<Prepared> {
        Ok(Prepared {
            plan: Plan::File(FilePlan::new(&self, file, ours)?),
            staging: self,
        })
    }

    /// Gets ready to make the sink a folder of the manifest's parts.
    ///
    /// `staged` gives the new parts by name; the others are carried over from the present folder. Its other parts go,
    /// but edited local ones are set aside. Hidden files stay, and any other file is an error.
    pub fn prepare_folder(
        self,
        manifest: Manifest,
        staged: &[(String, Stored)],
    ) -> Result<Prepared> {
        Ok(Prepared {
            plan: Plan::Folder(Box::new(FolderPlan::new(&self, manifest, staged)?)),
            staging: self,
        })
    }

    /// [Prepares](Self::prepare_file) and commits.
    pub fn publish_file(self, file: &Stored, ours: Option<&ContentHash>) -> Result<Published> {
        self.prepare_file(file, ours.copied().as_slice())?.commit()
    }

    /// [Prepares](Self::prepare_folder) and commits.
    pub fn publish_folder(
        self,
        manifest: Manifest,
        staged: &[(String, Stored)],
    ) -> Result<Published> {
        self.prepare_folder(manifest, staged)?.commit()
    }
}

impl Prepared {
    /// Replaces the sink, durably.
    pub fn commit(self) -> Result<Published> {
        match self.plan {
            Plan::File(plan) => plan.commit(self.staging),
            Plan::Folder(plan) => plan.commit(self.staging),
        }
    }
}

/// Does `act` for each item, several at a time: syncs share a journal commit, and requests overlap.
fn for_each<T: Sync>(items: &[T], act: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    const THREADS: usize = 8;
    let mut shares = items.chunks(items.len().div_ceil(THREADS).max(1));
    let own = shares.next().unwrap_or_default();
    std::thread::scope(|scope| {
        let threads: Vec<_> = shares
            .map(|share| scope.spawn(|| share.iter().try_for_each(&act)))
            .collect();
        own.iter().try_for_each(&act)?;
        threads.into_iter().try_for_each(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}
