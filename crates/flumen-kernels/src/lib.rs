//! The inner loops of Flumen's steps: grouping, tokenising, matching, sorting and copying text.
//!
//! Each does one thing that a general library does too, faster for the common case, and is tested against it.

mod byte_set;
mod coded_keys;
mod matcher;
mod merge;
mod order;
mod packed;
mod text_keys;
mod texts;
mod tokens;

pub use byte_set::ByteSet;
pub use coded_keys::CodedKeys;
pub use matcher::{GreedyMatcher, Matches};
pub use merge::{Merge, Run, SortKey};
pub use packed::bounds;
pub use text_keys::{TextKeys, TextSpan};
pub use texts::{end_to_end, take_texts};
pub use tokens::{Tokens, tokens};
