//! A file's profile, which stays in the memo until more than a summary of it is needed.

use std::ops::{Deref, Range};
use std::sync::Arc;

use flumen_schemes::{Profile, SplitMode};

use super::memo_block::{FileSummary, MemoBlock};

pub(super) enum FileProfile {
    Own(Box<Profile>),
    /// The file is as the memo has it, and so are all the others of its block.
    Summarised(SummarisedFile),
}

pub(super) struct SummarisedFile {
    pub(super) block: Arc<MemoBlock>,
    /// Its place in the block.
    pub(super) index: usize,
    pub(super) summary: FileSummary,
}

impl SummarisedFile {
    /// The profile of all the block's files of its kind.
    pub(super) fn pool(&self) -> &Profile {
        &self.block.pools()[self.summary.pool]
    }
}

impl From<Profile> for FileProfile {
    fn from(profile: Profile) -> Self {
        Self::Own(Box::new(profile))
    }
}

/// The file's own profile, for which its block is decoded.
impl Deref for FileProfile {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        match self {
            Self::Own(profile) => profile,
            Self::Summarised(file) => &file.block.details()[file.index].profile,
        }
    }
}

/// These methods are [`Profile`]'s, and decode nothing.
impl FileProfile {
    pub(super) fn estimated_rows(&self) -> u64 {
        match self {
            Self::Own(profile) => profile.estimated_rows(),
            Self::Summarised(file) => file.summary.rows,
        }
    }

    pub(super) fn body(&self) -> Range<u64> {
        match self {
            Self::Own(profile) => profile.body(),
            Self::Summarised(file) => file.pool().body().start..file.summary.body_end,
        }
    }

    pub(super) fn first_line(&self) -> u64 {
        self.of_kind().first_line()
    }

    pub(super) fn split_mode(&self) -> SplitMode {
        self.of_kind().split_mode()
    }
}

impl FileProfile {
    pub(super) fn summarised(&self) -> Option<&SummarisedFile> {
        match self {
            Self::Own(_) => None,
            Self::Summarised(file) => Some(file),
        }
    }

    /// A profile with the file's layout, though perhaps not its size or its counts.
    pub(super) fn of_kind(&self) -> &Profile {
        match self {
            Self::Own(profile) => profile,
            Self::Summarised(file) => file.pool(),
        }
    }

    /// Changes the profile, which is then the file's own.
    pub(super) fn update(&mut self, change: impl FnOnce(&mut Profile)) {
        match self {
            Self::Own(profile) => change(profile),
            Self::Summarised(_) => {
                let mut own = Profile::clone(self);
                change(&mut own);
                // A block is copied to the next memo only while none of its files has changed.
                if own != **self {
                    *self = own.into();
                }
            }
        }
    }
}
