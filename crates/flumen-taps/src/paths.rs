//! Helpers for `/`-separated paths, which look only at the text.

use flumen_base::ContentHash;

/// The start of the names of staging folders and temporary files.
pub(crate) const STAGING_PREFIX: &str = ".flumen-";
/// What the name of a commit's lock adds to that of its staging folder.
pub(crate) const COMMIT_SUFFIX: &str = ".commit";

/// The names in a path. Repeated, leading and trailing slashes are ignored.
pub(crate) fn segments(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
}

/// The folder that holds an absolute path. The root is the empty path.
pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The folders above a relative path, innermost first: `a/b/c` gives `a/b`, `a` and the empty path.
pub(crate) fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    let named = path.rmatch_indices('/').map(|(slash, _)| &path[..slash]);
    let root = (!path.is_empty()).then_some("");
    named.chain(root)
}

/// Splits the name of a Hive-style partition folder, `key=value`.
pub(crate) fn split_partition(name: &str) -> Option<(&str, &str)> {
    name.split_once('=').filter(|(key, _)| !key.is_empty())
}

/// Whether listings skip this name unless the pattern asks for it.
pub(crate) fn is_hidden(name: &str) -> bool {
    // Excel keeps `~$NAME` beside a workbook that is open.
    name.starts_with(['.', '_']) || name.starts_with("~$")
}

/// Whether any name in a path is hidden.
pub(crate) fn has_hidden_segment(path: &str) -> bool {
    segments(path).any(is_hidden)
}

/// A unique hidden name for a file that is not finished.
pub(crate) fn temporary_name() -> String {
    format!("{STAGING_PREFIX}{}.tmp", uuid::Uuid::new_v4().simple())
}

/// The temporary name that every run derives from `hash`.
pub(crate) fn temporary_name_of(hash: ContentHash) -> String {
    format!("{STAGING_PREFIX}{hash}.tmp")
}

/// A path with a [`temporary_name`], in the same folder as `path`.
pub(crate) fn temporary_beside(path: &str) -> String {
    format!("{}/{}", parent(path), temporary_name())
}

/// Whether a name could have come from [`temporary_name`].
pub(crate) fn is_temporary_name(name: &str) -> bool {
    let id = name
        .strip_prefix(STAGING_PREFIX)
        .and_then(|rest| rest.strip_suffix(".tmp"));
    id.is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
}

/// Whether a name is that of a staging folder, `.flumen-HASH-UUID`, or of a commit's lock.
pub(crate) fn is_staging_name(name: &str) -> bool {
    let name = name.strip_suffix(COMMIT_SUFFIX).unwrap_or(name);
    let is_hex = |text: &str, length| {
        text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let parts = name
        .strip_prefix(STAGING_PREFIX)
        .and_then(|rest| rest.split_once('-'));
    parts.is_some_and(|(hash, uuid)| is_hex(hash, 8) && is_hex(uuid, 32))
}
