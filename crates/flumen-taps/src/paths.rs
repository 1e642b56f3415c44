//! Helpers for `/`-separated paths, which look only at the text.

/// The names in a path. Repeated, leading and trailing slashes are ignored.
pub(crate) fn segments(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('/').filter(|segment| !segment.is_empty())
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
    format!(".flumen-{}.tmp", uuid::Uuid::new_v4().simple())
}
