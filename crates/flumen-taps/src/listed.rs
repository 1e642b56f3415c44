//! A file as a listing saw it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::Address;

/// File times tick coarsely, at worst every two seconds: a younger file can change again and keep its time.
const TICK: Duration = Duration::from_secs(2);

/// A file as a listing saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    /// Where it is.
    pub address: Address,
    /// Its length in bytes. It is read no further, even if it grows.
    pub size: u64,
    /// What tells whether it has changed.
    pub version: Version,
    /// The `key=value` folders of its path, still escaped, but for those of the project's own path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<(String, String)>,
    /// The content of the manifest that lists it, if it was found through its folder or a glob.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Arc<serde_json::Value>>,
}

impl Listed {
    pub(crate) fn new(address: Address, size: u64, version: Version) -> Self {
        Self {
            partitions: address.partitions(),
            address,
            size,
            version,
            written: None,
        }
    }

    /// How long ago it was modified, if the store says.
    pub fn age(&self) -> Option<Duration> {
        let modified = match self.version {
            Version::Local { modified, .. } | Version::Time { modified, .. } => modified,
            Version::Tag { modified, .. } => modified?,
            Version::Unknown => return None,
        };
        Some(age(modified, SystemTime::now()))
    }

    /// Trusts the version of a local file whose content is old, even if a link or a rename has just changed its ctime.
    pub fn overlook_links(&mut self) {
        if let Version::Local {
            modified, settled, ..
        } = &mut self.version
        {
            *settled = is_settled(*modified, SystemTime::now());
        }
    }
}

/// What a store says about a file that changes when the file does. Times are nanoseconds since 1970.
///
/// Two versions are equal when they show no change, whether or not they can be [trusted](Self::is_trusted).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    /// A local file's.
    Local {
        /// Its inode.
        inode: u64,
        /// Its mtime.
        modified: i64,
        /// Its ctime.
        changed: i64,
        /// Whether both were at least two seconds old.
        settled: bool,
    },
    /// An ETag, or any other text that changes with the content.
    Tag {
        /// The text.
        tag: String,
        /// When the file was modified.
        modified: Option<i64>,
    },
    /// Only a time.
    Time {
        /// When the file was modified.
        modified: i64,
        /// Whether that was at least two seconds ago.
        settled: bool,
    },
    /// Nothing: the file has to be read to tell.
    Unknown,
}

impl Version {
    /// The version of a file of which a store gives this ETag and this time.
    pub fn remote(tag: Option<String>, modified: Option<SystemTime>) -> Self {
        match (tag, modified.map(nanoseconds)) {
            (Some(tag), modified) => Self::Tag { tag, modified },
            (None, Some(modified)) => Self::Time {
                modified,
                settled: is_settled(modified, SystemTime::now()),
            },
            (None, None) => Self::Unknown,
        }
    }

    /// Whether seeing this version again would prove that the file has not changed.
    pub fn is_trusted(&self) -> bool {
        match self {
            Self::Local { settled, .. } | Self::Time { settled, .. } => *settled,
            Self::Tag { .. } => true,
            Self::Unknown => false,
        }
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Local {
                    inode,
                    modified,
                    changed,
                    ..
                },
                Self::Local {
                    inode: i,
                    modified: m,
                    changed: c,
                    ..
                },
            ) => (inode, modified, changed) == (i, m, c),
            (Self::Tag { tag: ours, .. }, Self::Tag { tag: theirs, .. }) => ours == theirs,
            (
                Self::Time { modified: ours, .. },
                Self::Time {
                    modified: theirs, ..
                },
            ) => ours == theirs,
            (Self::Unknown, Self::Unknown) => true,
            _ => false,
        }
    }
}

impl Eq for Version {}

pub(crate) fn is_settled(time: i64, now: SystemTime) -> bool {
    age(time, now) >= TICK
}

fn age(time: i64, now: SystemTime) -> Duration {
    Duration::from_nanos(
        nanoseconds(now)
            .saturating_sub(time)
            .try_into()
            .unwrap_or(0),
    )
}

fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_nanos()
        .try_into()
        .unwrap_or(i64::MAX)
}
