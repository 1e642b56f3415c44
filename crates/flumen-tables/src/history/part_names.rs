//! The names of a folder's parts: `part-INPUT-NUMBER-HASH.EXTENSION`.
//!
//! The *stem* is `part-INPUT`. It holds the input's path, so that parts sort in input order
//! whichever was written first. The *serial* is the rest. It changes with the content, so that a
//! reader of the old manifest never finds new rows under an old name.

use flumen_base::ContentHash;
use percent_encoding::percent_decode_str;

use crate::source::Delivery;

const PREFIX: &str = "part";
const NUMBER_DIGITS: usize = 5;
const HASH_DIGITS: usize = 16;
/// How much of an input's path goes into a name. File systems allow 255 bytes in all.
const MAX_INPUT_BYTES: usize = 160;
/// Characters that some store, shell or glob would not take as they are.
const UNSAFE_CHARACTERS: &str = r#"\:*?"<>|#%$[]{}"#;

/// The name of a part with this stem.
pub fn part_name(stem: &str, number: usize, hash: ContentHash, extension: &str) -> String {
    format!("{stem}-{number:0NUMBER_DIGITS$}-{hash:.HASH_DIGITS$}.{extension}")
}

/// The stem of the parts that are made from one delivery, or from no single one.
pub fn part_stem(delivery: Option<&Delivery<'_>>, merge_input: Option<usize>) -> String {
    let Some(delivery) = delivery else {
        return PREFIX.into();
    };
    let flat = flatten(delivery.relative_name);
    let input = match flat.strip_prefix(PREFIX) {
        // Otherwise names would grow by a prefix with each flow of a chain.
        Some(rest) if delivery.part.is_some() => rest,
        _ => &flat,
    };
    let input = input[..input.floor_char_boundary(MAX_INPUT_BYTES)].trim_start_matches('-');
    let merge_input = merge_input
        .map(|number| format!("{number:03}"))
        .unwrap_or_default();
    let words: Vec<&str> = [PREFIX, &merge_input, input]
        .into_iter()
        .filter(|word| !word.is_empty())
        .collect();
    words.join("-")
}

/// Makes a path into one safe name.
fn flatten(path: &str) -> String {
    let is_unsafe = |c: char| c.is_control() || UNSAFE_CHARACTERS.contains(c);
    // `.~` sorts where `/` does: after all else that starts with a point.
    path.replace('/', ".~").replace(is_unsafe, "_")
}

/// If version 1 named a part after `url` with its query, a name that has a hash in the query's
/// place. The old name may have been cut short within the query, or may start within it.
pub(crate) fn name_without_query(part: &str, url: &str) -> Option<String> {
    let query = flatten(&url[without_query(url).len()..]);
    let stem = without_serial(part);
    let start = stem.rfind('/').map_or(0, |slash| slash + 1) + PREFIX.len();
    let input = stem
        .get(start..)
        .filter(|input| !input.is_empty() && !query.is_empty())?;
    let page_length = (input.char_indices().map(|(offset, _)| offset))
        .find(|&offset| query.starts_with(&input[offset..]))
        .unwrap_or(0);
    let page = &stem[..start + page_length];
    let hash = ContentHash::of_bytes(part.as_bytes());
    Some(format!("{page}-{hash:.8}{}", &part[stem.len()..]))
}

/// A part's path without its serial. Any other path comes back as it is.
pub fn without_serial(path: &str) -> &str {
    let words: Vec<&str> = path.rsplitn(3, '-').collect();
    let [last, number, stem] = words[..] else {
        return path;
    };
    let is_hash =
        |hash: &str| hash.len() == HASH_DIGITS && hash.bytes().all(|c| c.is_ascii_hexdigit());
    let is_number = number.len() >= NUMBER_DIGITS && number.bytes().all(|c| c.is_ascii_digit());
    match last.split_once('.') {
        Some((hash, _)) if is_hash(hash) && is_number => stem,
        _ => path,
    }
}

/// If a delivery is named like a part, its folder and its path within that folder.
pub fn split_folder(delivery: &str) -> Option<(&str, &str)> {
    let (mut folder, name) = delivery.rsplit_once('/')?;
    if !name.starts_with(PREFIX) {
        return None;
    }
    while let Some((parent, name)) = folder.rsplit_once('/')
        && name.contains('=')
    {
        folder = parent;
    }
    Some((folder, &delivery[folder.len() + 1..]))
}

/// The `key=value` folders in a part's path, each followed by `/`. They are decoded, since releases
/// differ in which characters they escape. A slash in a value stays escaped.
pub fn partition_of(path: &str) -> String {
    let mut partition = String::new();
    for folder in path
        .split_inclusive('/')
        .filter_map(|name| name.strip_suffix('/'))
    {
        let decoded = percent_decode_str(folder).decode_utf8_lossy();
        partition += &decoded.replace('%', "%25").replace('/', "%2F");
        partition.push('/');
    }
    partition
}

/// A file's name without the query of a web address, which may hold a token.
pub fn without_query(name: &str) -> &str {
    match name.split_once('?') {
        Some((page, _)) if name.starts_with("http://") || name.starts_with("https://") => page,
        _ => name,
    }
}

/// A file's name without the extension of its compression.
pub fn without_compression(name: &str) -> &str {
    let mut extensions = [".gz", ".zst", ".bz2", ".xz"].into_iter();
    let plain = extensions.find_map(|extension| name.strip_suffix(extension));
    plain.unwrap_or(name)
}

/// A path without any of its file's extensions.
pub fn without_extensions(path: &str) -> &str {
    let start = path.rfind('/').map_or(0, |slash| slash + 1);
    let length = path[start..].find('.').unwrap_or(path.len() - start);
    &path[..start + length]
}
