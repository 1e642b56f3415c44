//! Content hashes. Users' manifests store them, so the values here must never change.

use flumen_base::{BLOCK_SIZE, BlockHash, ContentHash, digest};
use serde_json::json;

/// Bytes that count from 0 to 250 again and again, so that no two blocks are equal.
fn counting_bytes(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8).collect()
}

#[test]
fn hashes_keep_their_values() {
    assert_eq!(BLOCK_SIZE, 262_144);
    // An empty file has no blocks, so its hash is xxh3-128's published hash of no input.
    for (length, expected) in [
        (0, "99aa06d3014798d86001c324468d497f"),
        (1, "c3cf130a1c253e75c7604079487fe5ef"),
        (262_143, "11d6af7b428ea724476749ac0554ec4a"),
        (262_144, "8289f4722a2c901473a9f205ee8a4058"),
        (262_145, "beadfd7417fce2bc4f4fae1f342c8a59"),
        (600_000, "f338df9ce924fa418a6f8485f2e0ade4"),
    ] {
        let hash = ContentHash::of_bytes(&counting_bytes(length));
        assert_eq!(hash.to_string(), expected, "{length} bytes");
    }
}

#[test]
fn a_file_hash_depends_on_the_order_of_its_blocks() {
    let forward = ContentHash::of_blocks([BlockHash(1), BlockHash(2)]);
    assert_eq!(forward.to_string(), "c88e3255b4546aadee3fb5249c767bd2");
    assert_ne!(
        forward,
        ContentHash::of_blocks([BlockHash(2), BlockHash(1)])
    );
}

#[test]
fn hashes_are_stored_as_32_hexadecimal_digits() {
    let stored = json!("000000000000000000000000000000ff");
    assert_eq!(json!(BlockHash(255)), stored);
    let hash: ContentHash = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(json!(hash), stored);
    assert!(serde_json::from_value::<ContentHash>(json!("not hex")).is_err());
}

#[test]
fn a_digest_is_the_hash_of_compact_json() {
    let expected = ContentHash::of_bytes(br#"["a",[1,2]]"#);
    assert_eq!(digest(&("a", [1, 2])), Ok(expected));
}
