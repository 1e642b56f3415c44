//! Flumen's own SQL functions: arithmetic and sums that never wrap, the `native` functions and the
//! `statistics` that DataFusion lacks, a few helpers that the binder puts into plans, and users'
//! operations as expressions call them.

mod accumulators;
mod arg_extreme;
mod arithmetic;
mod bit_xor;
mod clock;
mod comparable;
mod equal_floats;
mod exact_sum;
mod filtered;
mod float_extreme;
mod float_overflow;
mod infinite_times;
mod key;
mod lambdas;
mod list_array;
mod native;
mod overflow;
mod refused;
mod required;
mod scalar;
mod secret;
mod sliding;
mod statistics;
mod sum_avg;
mod time_sum;
mod try_value;
mod untyped;
mod user;

pub use arg_extreme::ArgExtreme;
pub use arithmetic::{Arithmetic, ArithmeticOp};
pub use clock::parse_zone;
pub(crate) use equal_floats::normalize_floats;
pub(crate) use exact_sum::ExactSum;
pub use filtered::FilteredAggregate;
pub(crate) use float_overflow::check_sum;
pub(crate) use infinite_times::infinite_time_error;
pub use key::FunctionKey;
pub use lambdas::LambdaFunction;
pub use native::{NativeFunction, with_seconds};
pub use refused::Refused;
pub use required::Required;
pub use scalar::{Rounding, Scalar};
pub(crate) use scalar::{decimals_to_floats, floats_to_decimals};
pub use sliding::SlidingAggregate;
pub use statistics::{Fraction, Moment, Statistic};
pub use user::UserFunctionKey;
