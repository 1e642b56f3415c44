//! What a file source remembers between runs, and how it recognises its files: under the same name,
//! under another, or with rows added at the end.

use std::collections::{HashMap, HashSet};

use flumen_base::{ContentHash, Error, Result};
use flumen_schemes::{Profile, SplitMode};
use flumen_taps::{HashingSource, ListedFile, Source, hash_prefix};
use serde::{Deserialize, Serialize};

use super::access::FileAccess;
use super::listing::NamedFile;
use super::segment::{FileSegment, fingerprint};
use crate::fingerprint::FileFingerprint;
use crate::io::CountingInput;
use crate::source::SourceMemo;

/// A smaller file is not checked for growth. It is quickly parsed again, and its layout may have
/// been worked out from all of it.
const MIN_GROWN_BYTES: u64 = 1 << 20;
const MIN_GROWN_ROWS: u64 = 1000;

/// The stored form of one file. A memo is a list of these.
#[derive(Serialize, Deserialize)]
struct RememberedFile {
    file: FileFingerprint,
    /// The segment's fingerprint.
    fingerprint: ContentHash,
    /// The profile, with the evidence of every scan so far.
    profile: Profile,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    needs_true_boundaries: bool,
}

/// What an earlier run knew of a file.
pub(super) struct RecalledFile {
    pub(super) profile: Profile,
    pub(super) needs_true_boundaries: bool,
    /// The hash that the file had then, if it has grown since.
    pub(super) prefix_hash: Option<ContentHash>,
}

/// The memo of those files whose content is known. Members of files are sampled in each run.
pub(super) fn remember<'a>(files: impl IntoIterator<Item = &'a FileSegment>) -> Result<SourceMemo> {
    let mut remembered = Vec::new();
    for file in files {
        if let Some(hash) = file.stable_hash()
            && file.member.is_none()
        {
            remembered.push(RememberedFile {
                file: FileFingerprint::new(&file.name, &file.listed, hash),
                fingerprint: fingerprint(&file.listed, hash)?,
                profile: file.profile.clone(),
                needs_true_boundaries: file.needs_true_boundaries,
            });
        }
    }
    serde_json::value::to_raw_value(&remembered)
        .map(SourceMemo)
        .map_err(Error::internal)
}

/// For each of `files`, what the memo knows of it.
pub(super) fn recall(
    access: &FileAccess,
    memo: &SourceMemo,
    files: &[NamedFile],
) -> Result<Vec<Option<RecalledFile>>> {
    // A memo is a cache, so one that does not decode only means that the files are sampled again.
    let remembered: Vec<RememberedFile> = serde_json::from_str(memo.0.get()).unwrap_or_default();
    let by_name: HashMap<&str, &RememberedFile> = remembered
        .iter()
        .map(|old| (&*old.file.name, old))
        .collect();
    let by_fingerprint: HashMap<ContentHash, &RememberedFile> = remembered
        .iter()
        .map(|old| (old.fingerprint, old))
        .collect();

    for file in files {
        if let Some(old) = by_name.get(&*file.name)
            && old.file.matches(&file.listed)
        {
            access.hashes.insert(&file.listed, old.file.hash);
        }
    }
    hash_possible_matches(access, files, &remembered)?;

    let recall_one = |file: &NamedFile| {
        if file.member.is_some() {
            return Ok(None);
        }
        if let Some(hash) = access.hashes.get(&file.listed)
            && let Some(same) = by_fingerprint.get(&fingerprint(&file.listed, hash)?)
        {
            return Ok(Some(RecalledFile {
                profile: same.profile.clone(),
                needs_true_boundaries: same.needs_true_boundaries,
                prefix_hash: None,
            }));
        }
        match by_name.get(&*file.name) {
            Some(old)
                if let Some(profile) = old.profile.grown(file.listed.size)
                    && has_only_grown(access, &file.listed, old)? =>
            {
                Ok(Some(RecalledFile {
                    profile,
                    // The search for true boundaries goes through the whole file, which would undo
                    // the saving of reading only its end.
                    needs_true_boundaries: false,
                    prefix_hash: Some(old.file.hash),
                }))
            }
            _ => Ok(None),
        }
    };
    files.iter().map(recall_one).collect()
}

/// Hashes each file that has the size of a remembered one which is not accounted for, since it may
/// be that file, touched or renamed. Any other file is new, and is left for its scan to hash.
fn hash_possible_matches(
    access: &FileAccess,
    files: &[NamedFile],
    remembered: &[RememberedFile],
) -> Result<()> {
    let listed = || files.iter().map(|file| &file.listed);
    let found: HashSet<ContentHash> = listed()
        .filter_map(|file| access.hashes.get(file))
        .collect();
    let missing = remembered
        .iter()
        .filter(|old| !found.contains(&old.file.hash));
    let sizes: HashSet<u64> = missing.map(|old| old.file.size).collect();
    access.hash_inputs(listed().filter(|file| sizes.contains(&file.size)))
}

/// Whether a text file starts with all that it held before, as a log does. Finding out hashes it.
fn has_only_grown(access: &FileAccess, file: &ListedFile, old: &RememberedFile) -> Result<bool> {
    let old_size = old.file.size;
    // For a remote file, the download would cost more than the parsing that it saves.
    let is_candidate = file.address.local_path().is_some()
        && (MIN_GROWN_BYTES..file.size).contains(&old_size)
        && old.profile.estimated_rows() >= MIN_GROWN_ROWS
        && old.profile.split_mode() == SplitMode::Anywhere
        && old.profile.body().end == old_size
        && fingerprint(file, old.file.hash)? == old.fingerprint;
    if !is_candidate {
        return Ok(false);
    }
    let input = CountingInput::new(access.services.taps.open(file)?);
    let bytes = HashingSource::new(input.clone(), 0..file.size);
    let mut last_byte = [0];
    bytes.read_at(old_size - 1, &mut last_byte)?;
    // A last line that had not ended may have become another record.
    let has_grown = last_byte == *b"\n" && hash_prefix(&bytes, old_size)? == old.file.hash;
    if has_grown {
        access
            .hashes
            .insert(file, ContentHash::of_blocks(bytes.finish()?));
    }
    access.count_bytes(input.bytes_read());
    Ok(has_grown)
}
