//! Hashing a file through reads of any size and order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flumen_taps::{BLOCK_SIZE, ContentHash, HashingSource, Source};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::test_store::test_bytes;

#[test]
fn any_splits_and_reads_give_the_hash_of_the_whole() {
    let mut random = StdRng::seed_from_u64(1);
    for size in [
        0,
        1,
        BLOCK_SIZE - 1,
        BLOCK_SIZE,
        BLOCK_SIZE + 1,
        3 * BLOCK_SIZE,
        3 * BLOCK_SIZE + 77,
    ] {
        let bytes = Arc::new(test_bytes(size as usize));
        let mut cuts: Vec<_> = (0..3)
            .map(|_| random.random_range(0..=size))
            .chain([0, size])
            .collect();
        cuts.sort_unstable();
        let blocks = cuts.windows(2).flat_map(|split| {
            let hashing = HashingSource::new(bytes.clone(), split[0]..split[1]);
            let mut offset = split[0];
            for _ in 0..8 {
                let length = random.random_range(0..200_000).min(size - offset);
                hashing
                    .read_at(offset, &mut vec![0; length as usize])
                    .unwrap();
                offset = (offset + length)
                    .saturating_add_signed(random.random_range(-500..100))
                    .min(size);
            }
            hashing.finish().unwrap()
        });
        assert_eq!(
            ContentHash::of_blocks(blocks),
            ContentHash::of_bytes(&bytes),
            "{size}"
        );
    }
}

#[test]
fn what_passed_through_is_not_read_again() {
    struct CountingSource {
        bytes: Vec<u8>,
        bytes_read: AtomicU64,
    }
    impl Source for CountingSource {
        fn size(&self) -> u64 {
            self.bytes.size()
        }

        fn read_at(&self, offset: u64, buffer: &mut [u8]) -> flumen_base::Result<()> {
            self.bytes_read
                .fetch_add(buffer.len() as u64, Ordering::Relaxed);
            self.bytes.read_at(offset, buffer)
        }
    }
    let source = Arc::new(CountingSource {
        bytes: test_bytes(900_000),
        bytes_read: AtomicU64::new(0),
    });
    let hashing = HashingSource::new(source.clone(), 0..900_000);
    for index in 0..7 {
        hashing.read_at(index * 100_000, &mut [0; 100_000]).unwrap();
    }
    assert_eq!(
        ContentHash::of_blocks(hashing.finish().unwrap()),
        ContentHash::of_bytes(&source.bytes)
    );
    assert_eq!(source.bytes_read.load(Ordering::Relaxed), 900_000);
}

#[test]
fn a_prefix_shows_that_a_file_only_grew() {
    let mut bytes = test_bytes(600_000);
    let before = ContentHash::of_bytes(&bytes[..300_000]);
    assert_eq!(flumen_taps::hash_prefix(&bytes, 300_000).unwrap(), before);
    bytes[299_999] ^= 1;
    assert_ne!(flumen_taps::hash_prefix(&bytes, 300_000).unwrap(), before);
}

#[test]
fn stored_hashes_keep_their_meaning() {
    // An empty file has no blocks, so this is xxh3-128's published hash of no input.
    let empty = serde_json::json!("99aa06d3014798d86001c324468d497f");
    assert_eq!(
        serde_json::from_value::<ContentHash>(empty).unwrap(),
        ContentHash::of_bytes(b"")
    );
    let block = test_bytes(256 << 10);
    let xxh3 = twox_hash::XxHash3_128::oneshot;
    let expected = xxh3(&[xxh3(&block).to_le_bytes(), xxh3(b"x").to_le_bytes()].concat());
    assert_eq!(
        ContentHash::of_bytes(&[&block[..], b"x"].concat()).to_string(),
        format!("{expected:032x}")
    );
}
