//! Functions of text. Positions and lengths count characters, from 1.

pub(super) mod encodings;
mod format_spec;
pub(super) mod formatting;
pub(super) mod pieces;
pub(super) mod regexes;
pub(super) mod replace;
pub(super) mod similarity;
pub(super) mod trim;
