//! Flumen's own scalar functions. `function.rs` lists them, and the other files compute them.

mod clock;
mod floats;
mod function;
mod keys;
mod strftime;

pub use clock::CalendarUnit;
pub use floats::Rounding;
pub(crate) use floats::{decimals_to_floats, floats_to_decimals};
pub use function::Scalar;
pub(super) use function::ScalarImpl;
