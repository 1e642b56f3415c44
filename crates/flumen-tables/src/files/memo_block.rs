//! The stored form of a memo: a series of blocks, each for some files that are neighbours.
//!
//! A run over very many files mostly finds them as they were, and needs of each only its hashes and
//! its size in rows. So a block may have a *summary* with those, and with one pooled profile for
//! each kind of file. Its *details* are decoded only if one of its files has changed or is read,
//! and otherwise the block is copied to the next memo as it is.

use std::sync::OnceLock;

use flumen_base::{ContentHash, Error, Result};
use flumen_schemes::Profile;
use serde::{Deserialize, Serialize};

use crate::fingerprint::FileFingerprint;
use crate::sections::{add_section, sections};

/// The profiles in a block are much alike, so the fastest level shrinks them many times over.
const COMPRESSION_LEVEL: i32 = 1;
/// A summary is worth having if a block has at least so many files for each kind.
const MIN_FILES_PER_POOL: usize = 4;
const HASH_BYTES: usize = 16;
const NUMBER_BYTES: usize = size_of::<u64>();
const SUMMARY_BYTES: usize = 2 * HASH_BYTES + 2 * NUMBER_BYTES + size_of::<u32>();

/// All that is remembered of one file.
#[derive(Serialize, Deserialize)]
pub(super) struct RememberedFile {
    pub(super) file: FileFingerprint,
    /// The segment's fingerprint.
    pub(super) fingerprint: ContentHash,
    /// The profile, with the evidence of every scan so far.
    pub(super) profile: Profile,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) needs_true_boundaries: bool,
}

/// What a summary has of one file.
#[derive(Clone, Copy)]
pub(super) struct FileSummary {
    pub(super) hash: ContentHash,
    pub(super) fingerprint: ContentHash,
    pub(super) rows: u64,
    pub(super) body_end: u64,
    /// Which of the block's pools it is in.
    pub(super) pool: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct BlockHeader {
    /// A hash of the files' names, sizes and versions, if there is a summary.
    listing: Option<ContentHash>,
    /// In the order of their first files.
    pools: Vec<Profile>,
}

/// Three sections: the [`BlockHeader`] as JSON, a [`FileSummary`] for each file or for none, and
/// the [`RememberedFile`]s as compressed JSON.
pub(super) struct MemoBlock {
    bytes: Vec<u8>,
    header: BlockHeader,
    details: OnceLock<Vec<RememberedFile>>,
}

impl MemoBlock {
    /// Appends a block of these files to a `memo`. Given their `listing`, it may get a summary.
    pub(super) fn write(
        files: &[RememberedFile],
        listing: Option<ContentHash>,
        memo: &mut Vec<u8>,
    ) -> Result<()> {
        let summarised = listing.and_then(|listing| summarise(files, listing));
        let (header, summaries) = summarised.unwrap_or_default();
        let details = serde_json::to_vec(files).map_err(Error::internal)?;
        let mut block = Vec::new();
        add_section(
            &mut block,
            &serde_json::to_vec(&header).map_err(Error::internal)?,
        );
        add_section(&mut block, &summaries);
        add_section(
            &mut block,
            &zstd::bulk::compress(&details, COMPRESSION_LEVEL)?,
        );
        add_section(memo, &block);
        Ok(())
    }

    /// Appends the block to another memo.
    pub(super) fn copy(&self, memo: &mut Vec<u8>) {
        add_section(memo, &self.bytes);
    }

    /// The blocks of a memo. That is a cache, so what does not decode is only left out.
    pub(super) fn read_all(memo: &[u8]) -> impl Iterator<Item = Self> {
        sections(memo).filter_map(|bytes| {
            Some(Self {
                header: serde_json::from_slice(sections(bytes).next()?).ok()?,
                bytes: bytes.to_vec(),
                details: OnceLock::new(),
            })
        })
    }

    pub(super) fn listing(&self) -> Option<ContentHash> {
        self.header.listing
    }

    pub(super) fn pools(&self) -> &[Profile] {
        &self.header.pools
    }

    pub(super) fn summaries(&self) -> impl ExactSizeIterator<Item = FileSummary> {
        let section = sections(&self.bytes).nth(1).unwrap_or_default();
        section.as_chunks().0.iter().map(FileSummary::decode)
    }

    pub(super) fn details(&self) -> &[RememberedFile] {
        let decode = || {
            let json = zstd::decode_all(sections(&self.bytes).nth(2)?).ok()?;
            serde_json::from_slice(&json).ok()
        };
        self.details.get_or_init(|| decode().unwrap_or_default())
    }
}

fn summarise(files: &[RememberedFile], listing: ContentHash) -> Option<(BlockHeader, Vec<u8>)> {
    let mut kinds: Vec<Profile> = Vec::new();
    let mut pools: Vec<Profile> = Vec::new();
    let mut summaries = Vec::with_capacity(files.len() * SUMMARY_BYTES);
    for file in files {
        let profile = &file.profile;
        let kind = profile.kind();
        let pool = match kinds.iter().position(|known| *known == kind) {
            Some(pool) => {
                pools[pool].pool(profile);
                pool
            }
            None => {
                kinds.push(kind);
                pools.push(profile.clone());
                pools.len() - 1
            }
        };
        if file.needs_true_boundaries || pools.len() > files.len().div_ceil(MIN_FILES_PER_POOL) {
            return None;
        }
        summaries.extend(file.file.hash.to_bytes());
        summaries.extend(file.fingerprint.to_bytes());
        summaries.extend(profile.estimated_rows().to_le_bytes());
        summaries.extend(profile.body().end.to_le_bytes());
        summaries.extend((pool as u32).to_le_bytes());
    }
    let listing = Some(listing);
    Some((BlockHeader { listing, pools }, summaries))
}

impl FileSummary {
    fn decode(bytes: &[u8; SUMMARY_BYTES]) -> Self {
        let mut bytes = &bytes[..];
        Self {
            hash: ContentHash::from_bytes(take(&mut bytes)),
            fingerprint: ContentHash::from_bytes(take(&mut bytes)),
            rows: u64::from_le_bytes(take(&mut bytes)),
            body_end: u64::from_le_bytes(take(&mut bytes)),
            pool: u32::from_le_bytes(take(&mut bytes)) as usize,
        }
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_at(N);
    *bytes = rest;
    std::array::from_fn(|index| first[index])
}
