//! The names of a folder's parts: `part-INPUT-NUMBER-HASH.EXTENSION`.

use flumen_taps::{Address, ContentHash};

use crate::reuse::Input;
use crate::source::{File, Files};

const PREFIX: &str = "part";
const NUMBER_DIGITS: usize = 5;
const HASH_DIGITS: usize = 16;
/// Of an input's path in a part's name. File systems allow 255 in all.
const MAX_STEM_BYTES: usize = 160;

pub(super) fn part_name(start: &str, number: usize, hash: ContentHash, extension: &str) -> String {
    format!("{start}-{number:0NUMBER_DIGITS$}-{hash:.HASH_DIGITS$}.{extension}")
}

/// The start of a part's name. It has its input's path in it, so that parts sort in input order whichever came first.
pub(super) fn stem(sources: &[Files], input: Option<Input>) -> String {
    let Some(Input { pipe, source, file }) = input else {
        return PREFIX.into();
    };
    let (files, file) = (&sources[source], &sources[source].files[file]);
    let address = file.listed.address.as_str();
    let literal = |pattern: &Address| match file.listed.address.relative_to(pattern) {
        Some(inside) if !inside.is_empty() => address.len() - inside.len(),
        _ => {
            let same = address
                .bytes()
                .zip(pattern.as_str().bytes())
                .take_while(|(a, b)| a == b)
                .count();
            address.as_bytes()[..same]
                .iter()
                .rposition(|&byte| byte == b'/')
                .map_or(0, |slash| slash + 1)
        }
    };
    let path = &address[files.patterns.iter().map(literal).min().unwrap_or_default()..];
    let path = if file.listed.written.is_some() {
        without_serial(path)
    } else {
        path
    };
    // These two sort where `/` does, after all else that starts with a point.
    let path_in_one = path.replace('/', ".~");
    let safe = path_in_one.chars().map(|c| match c {
        c if c.is_control() || r#"\:*?"<>|#%$[]{}"#.contains(c) => '_',
        c => c,
    });
    let safe: String = safe.collect();
    let path = safe
        .strip_prefix(PREFIX)
        .filter(|_| file.listed.written.is_some())
        .unwrap_or(&safe);
    let path = path[..path.floor_char_boundary(MAX_STEM_BYTES)].trim_start_matches('-');
    let pipe = pipe.map(|pipe| format!("{pipe:03}")).unwrap_or_default();
    [PREFIX, &pipe, path]
        .into_iter()
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-")
}

/// What a manifest calls an input. A part of another flow's folder stays the same input when it is written anew.
pub(super) fn input_name(file: &File) -> &str {
    if file.listed.written.is_some() {
        without_serial(&file.shown)
    } else {
        &file.shown
    }
}

/// A part's path without its number, hash and extension.
pub(super) fn without_serial(path: &str) -> &str {
    let mut words = path.rsplitn(3, '-');
    let (hash, number, stem) = (
        words.next().and_then(|last| last.split_once('.')),
        words.next(),
        words.next(),
    );
    let is_serial = hash.is_some_and(|(hash, _)| {
        hash.len() == HASH_DIGITS && hash.bytes().all(|c| c.is_ascii_hexdigit())
    }) && number.is_some_and(|number| {
        number.len() >= NUMBER_DIGITS && number.bytes().all(|c| c.is_ascii_digit())
    });
    stem.filter(|_| is_serial).unwrap_or(path)
}

/// The folder that an input of this name may be a part of, and the name within that.
pub(super) fn split_folder(input: &str) -> Option<(&str, &str)> {
    let (mut folder, _) = input
        .rsplit_once('/')
        .filter(|(_, name)| name.starts_with(PREFIX))?;
    while let Some((above, _)) = folder
        .rsplit_once('/')
        .filter(|(_, name)| name.contains('='))
    {
        folder = above;
    }
    Some((folder, &input[folder.len() + 1..]))
}
