//! The scalar functions that the binder puts into plans, some with settings of their own.
//! `function.rs` lists them, and the other files compute them.

mod floats;
mod function;
mod keys;
mod strftime;

pub use floats::Rounding;
pub(super) use floats::{
    at_one_scale, decimal_difference, decimal_interpolation, nearest_quotient, round_float,
};
pub(crate) use floats::{decimals_to_floats, floats_to_decimals};
pub use function::Scalar;
pub(super) use function::ScalarImpl;
