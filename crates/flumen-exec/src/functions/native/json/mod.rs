//! JSON in text. No tree is built: a value is the stretch of the text that spells it, so a number
//! keeps all its digits.

pub(super) mod building;
pub(super) mod editing;
mod path;
pub(super) mod reading;
pub(super) mod typed;
mod value;
