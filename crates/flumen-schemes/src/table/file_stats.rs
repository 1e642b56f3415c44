//! The input of type inference for one field of one file.

use std::borrow::Cow;

use super::matching::HeaderId;
use crate::values::stats::TypeStats;

/// One file's statistics on a field, with what else inference needs to know about the file.
pub(super) struct FileTypeStats<'a> {
    pub path: &'a str,
    pub stats: Cow<'a, TypeStats>,
    pub header: HeaderId,
    /// Whether the file is likely to have decimal commas, in which case `1.234` is ambiguous.
    pub leans_to_commas: bool,
}
