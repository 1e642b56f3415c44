//! Conditional writes on a store that has none, but can create a folder atomically, as FTP's `MKD`
//! and SFTP's `mkdir` do.
//!
//! The writers that expect the same content in a file take turns by creating a marker beside it.
//! The one whose turn it is compares the content, writes, and removes the marker.

use std::thread;
use std::time::{Duration, Instant};

use flumen_base::{Result, digest};

use crate::paths::temporary_name_of;
use crate::store::FileStore;
use crate::{Address, ContentHash};

/// A turn takes a few requests. A marker that stays for this long is that of a dead run.
const LONGEST_TURN: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A marker may be refused because of one that has gone by the time it is looked for. A refusal
/// that keeps coming has another reason.
const MAX_UNEXPLAINED_REFUSALS: u32 = 5;

/// Writes a small file if its content is `expected`, where `None` means that it is absent. Returns
/// whether the file was written, or `None` if the store can do this in no atomic way.
pub(crate) fn write_if(
    store: &FileStore,
    file: &Address,
    expected: Option<&[u8]>,
    bytes: &[u8],
) -> Result<Option<bool>> {
    if let Some(written) = store.write_if(file, expected, bytes)? {
        return Ok(Some(written));
    }
    let is_expected = || Ok(store.read(file)?.as_deref() == expected);
    let markers = match take_turn(store, file, expected, &is_expected)? {
        Turn::Taken(markers) => markers,
        Turn::Overtaken => return Ok(Some(false)),
        Turn::Unsupported => return Ok(None),
    };
    let written = is_expected().and_then(|is_expected| {
        if is_expected {
            store.write(file, bytes)?;
        }
        Ok(is_expected)
    });
    for marker in markers {
        // A marker that stays only delays a writer that expects the same content.
        let _ = store.remove(&marker);
    }
    written.map(Some)
}

enum Turn {
    /// The markers to remove afterwards: those of dead runs, and then this run's own.
    Taken(Vec<Address>),
    /// Another writer has changed the file.
    Overtaken,
    Unsupported,
}

/// A dead run's marker is passed over for the next in a series. Removing it would not be safe: of
/// two runs that both took it for dead, the second would remove the first's new one.
fn take_turn(
    store: &FileStore,
    file: &Address,
    expected: Option<&[u8]>,
    is_expected: &dyn Fn() -> Result<bool>,
) -> Result<Turn> {
    let content = expected.map(ContentHash::of_bytes);
    let mut markers = Vec::new();
    let mut waiting_since = Instant::now();
    let mut unexplained = 0;
    loop {
        let name = temporary_name_of(digest(&(file.name(), content, markers.len()))?);
        let marker = file.join("..").join(&name);
        let refusal = match store.create_marker(&marker) {
            Ok(true) => {
                markers.push(marker);
                return Ok(Turn::Taken(markers));
            }
            Ok(false) => return Ok(Turn::Unsupported),
            Err(refusal) => refusal,
        };
        if store.node(&marker)?.is_none() {
            unexplained += 1;
            if unexplained == MAX_UNEXPLAINED_REFUSALS {
                return Err(refusal);
            }
            waiting_since = Instant::now();
        } else if waiting_since.elapsed() > LONGEST_TURN {
            markers.push(marker);
            waiting_since = Instant::now();
        } else {
            thread::sleep(POLL_INTERVAL);
        }
        if !is_expected()? {
            return Ok(Turn::Overtaken);
        }
    }
}
