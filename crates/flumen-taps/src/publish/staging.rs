//! The public face of publishing: a [`Staging`] becomes [`PreparedSink`], which is then committed.

use flumen_base::Result;

use super::file::PreparedFile;
use super::folder::PreparedFolder;
use super::staging_folder::StagingFolder;
use super::{FolderUpdate, Published};
use crate::store::FileStore;
use crate::{Address, ContentHash, ListedFile, StoredFile};

/// A hidden folder, on the same store as a sink, for that sink's next content. Dropping this
/// removes the folder.
#[must_use]
pub struct Staging(StagingFolder);

/// A sink that is ready to be replaced. Dropping this abandons the new content.
///
/// A flow prepares all its sinks before it commits any, so that most failures leave them all as
/// they were.
#[must_use]
pub struct PreparedSink {
    staging: StagingFolder,
    content: PreparedContent,
}

enum PreparedContent {
    File(Box<PreparedFile>),
    Folder(Box<PreparedFolder>),
}

impl Staging {
    pub(crate) fn new(store: FileStore, sink: &Address) -> Result<Self> {
        let staging = Self::transient(store, sink)?;
        staging.0.sync_created_parents()?;
        Ok(staging)
    }

    pub(crate) fn transient(store: FileStore, beside: &Address) -> Result<Self> {
        StagingFolder::create(store, beside).map(Self)
    }

    /// The folder in which tasks, in any process, create their uniquely named files.
    pub fn folder(&self) -> &Address {
        self.0.address()
    }

    /// Supplies hashes that are known already, which saves downloading the sink's old files to see
    /// whether they were edited.
    pub fn with_known_hashes(
        mut self,
        known_hash: impl Fn(&ListedFile) -> Option<ContentHash> + Send + Sync + 'static,
    ) -> Self {
        self.0.known_hash = Box::new(known_hash);
        self
    }

    /// Prepares to replace the sink with `file`.
    ///
    /// `ours` holds the hashes of what Flumen may have written there before. A file with any
    /// other content is backed up as `.NAME.bak`, unless an extended attribute shows that Flumen
    /// wrote it. If the sink is a link, its target is replaced. Permissions are kept.
    pub fn prepare_file(self, file: &StoredFile, ours: &[ContentHash]) -> Result<PreparedSink> {
        let file = PreparedFile::new(&self.0, file, ours)?;
        Ok(PreparedSink {
            staging: self.0,
            content: PreparedContent::File(Box::new(file)),
        })
    }

    /// Prepares to replace the sink with a folder of the manifest's parts.
    ///
    /// Old parts that are not in the manifest are removed, after a backup if they were edited.
    /// Hidden files stay, and any other file is an error. Both this and the commit fail if another
    /// run has published the folder since the update was planned.
    pub fn prepare_folder(self, update: FolderUpdate) -> Result<PreparedSink> {
        let folder = PreparedFolder::new(&self.0, update)?;
        Ok(PreparedSink {
            staging: self.0,
            content: PreparedContent::Folder(Box::new(folder)),
        })
    }

    /// [Prepares](Self::prepare_file) and commits a file.
    pub fn publish_file(self, file: &StoredFile, ours: Option<&ContentHash>) -> Result<Published> {
        self.prepare_file(file, ours.copied().as_slice())?.commit()
    }

    /// [Prepares](Self::prepare_folder) and commits a folder.
    pub fn publish_folder(self, update: FolderUpdate) -> Result<Published> {
        self.prepare_folder(update)?.commit()
    }
}

impl PreparedSink {
    /// Replaces the sink, durably.
    pub fn commit(self) -> Result<Published> {
        match self.content {
            PreparedContent::File(file) => file.commit(self.staging),
            PreparedContent::Folder(folder) => folder.commit(self.staging),
        }
    }
}
