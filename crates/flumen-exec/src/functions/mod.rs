//! Flumen's own SQL functions: arithmetic and sums that never wrap, a few helpers that the binder
//! puts into plans, and users' operations as expressions call them.

mod accumulators;
mod arithmetic;
mod exact_sum;
mod key;
mod overflow;
mod percentile;
mod refused;
mod required;
mod scalar;
mod secret;
mod sliding;
mod sum_avg;
mod untyped;
mod user;

pub use arithmetic::{Arithmetic, ArithmeticOp};
pub use key::FunctionKey;
pub use refused::Refused;
pub use required::Required;
pub use scalar::{CalendarUnit, Rounding, Scalar};
pub(crate) use scalar::{decimals_to_floats, floats_to_decimals};
pub use sliding::SlidingAggregate;
pub use user::UserFunctionKey;
