//! The header of cache files.

use flumen_base::{ErrorKind, VersionedFile};

const RECORD: VersionedFile = VersionedFile {
    kind: "record",
    version: 2,
};
const BODY: &[u8] = b"two\nlines";

#[test]
fn the_header_names_the_kind_the_version_and_the_hash() {
    let file = b"flumen record 2 13c4bc86bd5752fdacc17ced81c63750\ntwo\nlines";
    assert_eq!(RECORD.encode(BODY), file);
    assert_eq!(RECORD.decode("f", file), Ok(Some(BODY)));
    assert_eq!(RECORD.decode("f", &RECORD.encode(b"")), Ok(Some(&[][..])));
}

#[test]
fn a_truncated_or_altered_file_counts_as_absent() {
    let file = RECORD.encode(BODY);
    for position in 0..file.len() {
        assert_eq!(RECORD.decode("f", &file[..position]), Ok(None));
        let mut altered = file.clone();
        altered[position] = b'#';
        assert_eq!(RECORD.decode("f", &altered), Ok(None), "at {position}");
    }
}

#[test]
fn an_older_version_or_another_kind_counts_as_absent() {
    for (kind, version) in [("record", 1), ("index", 2), ("index", 3)] {
        let file = VersionedFile { kind, version }.encode(BODY);
        assert_eq!(RECORD.decode("f", &file), Ok(None));
    }
}

#[test]
fn a_newer_version_is_an_error_whatever_follows_it() {
    let error = RECORD
        .decode("state/x", b"flumen record 3 any other words\n")
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    assert_eq!(
        error.message(),
        "`state/x` has format version 3, from a newer Flumen"
    );
}
