//! The aggregates beyond sums: percentiles, frequencies and moments. `function.rs` adapts them to
//! DataFusion, and the files that `statistic.rs` chooses among compute them. `correlation.rs`
//! has the one that takes two arguments.

mod correlation;
mod function;
mod moments;
mod percentile;
mod statistic;
mod value_counts;

pub(super) use correlation::CorrelationFunction;
pub(super) use function::StatisticFunction;
pub use moments::Moment;
pub use percentile::Fraction;
pub use statistic::Statistic;
