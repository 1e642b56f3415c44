//! The inner loops of Flumen's steps: grouping, tokenising, matching and sorting.
//!
//! Each does one thing that a general library does too, faster for the common case, and is tested against it.

mod byte_set;
mod matcher;
mod order;
mod pick;
mod text_keys;
mod tokens;

pub use byte_set::ByteSet;
pub use matcher::GreedyMatcher;
pub use order::sorted_places;
pub use pick::pick_texts;
pub use text_keys::TextKeys;
pub use tokens::{Tokens, tokens};
