//! File versions: the metadata that shows, without reading a file, whether it has changed.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// The coarsest resolution of file times. A file that is younger than this can change again and
/// keep its time.
const TIME_RESOLUTION: Duration = Duration::from_secs(2);

/// Metadata that changes when a file does. Times are in nanoseconds since 1970.
///
/// Two versions are equal if they show no change. That proves the file unchanged only if the
/// earlier version is [trusted](Self::is_trusted).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    /// The metadata of a local file.
    Local {
        /// The inode number.
        inode: u64,
        /// The mtime.
        modified: i64,
        /// The ctime.
        changed: i64,
        /// Whether both times were at least two seconds old when they were read.
        settled: bool,
    },
    /// An ETag, or any other text that changes with the content.
    Tag {
        /// The ETag.
        tag: String,
        /// The modification time, if the store gives one.
        modified: Option<i64>,
    },
    /// A modification time alone.
    Time {
        /// The modification time.
        modified: i64,
        /// Whether the time was at least two seconds old when it was read.
        settled: bool,
    },
    /// No metadata: only reading the file can show a change.
    Unknown,
}

impl Version {
    /// The version of a remote file with this ETag and modification time.
    pub fn remote(tag: Option<String>, modified: Option<SystemTime>) -> Self {
        Self::remote_at(tag, modified, SystemTime::now())
    }

    /// Like [`remote`](Self::remote), for a server whose own clock says `now`.
    pub(crate) fn remote_at(
        tag: Option<String>,
        modified: Option<SystemTime>,
        now: SystemTime,
    ) -> Self {
        match (tag, modified.map(nanoseconds)) {
            (Some(tag), modified) => Self::Tag { tag, modified },
            (None, Some(modified)) => Self::Time {
                modified,
                settled: is_settled(modified, now),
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
                    inode: other_inode,
                    modified: other_modified,
                    changed: other_changed,
                    ..
                },
            ) => inode == other_inode && modified == other_modified && changed == other_changed,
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

/// Whether a file time is old enough that another change would give a different time.
pub(crate) fn is_settled(time: i64, now: SystemTime) -> bool {
    age(time, now) >= TIME_RESOLUTION
}

/// The time since `time`, or zero if `time` is in the future.
pub(crate) fn age(time: i64, now: SystemTime) -> Duration {
    let elapsed = nanoseconds(now).saturating_sub(time);
    Duration::from_nanos(elapsed.try_into().unwrap_or(0))
}

fn nanoseconds(time: SystemTime) -> i64 {
    let since_epoch = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default();
    since_epoch.as_nanos().try_into().unwrap_or(i64::MAX)
}
