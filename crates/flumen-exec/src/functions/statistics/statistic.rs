//! The list of statistics, and which aggregator computes each.

use std::sync::Arc;

use arrow::datatypes::DataType;
use flumen_graph::Aggregator;
use serde::{Deserialize, Serialize};

use super::moments::Moment;
use super::percentile::{Fraction, Percentile};
use super::value_counts::Frequency;

/// An aggregate of one argument, whose value does not depend on the order of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Statistic {
    /// `median`, which interpolates between numbers or times, and otherwise picks the lower value.
    Median,
    /// `quantile_cont`.
    Continuous(Fraction),
    /// `quantile_disc`.
    Discrete {
        /// The share of the values that lie at or before the result.
        fraction: Fraction,
        /// Whether the values are counted from the greatest.
        is_descending: bool,
    },
    /// `mode`: the least of the most frequent values.
    Mode,
    /// `histogram`: a map from each value to its count.
    Histogram,
    /// `entropy`, in bits.
    Entropy,
    /// `mad`: the median of the distances from the median.
    MedianDeviation,
    /// A statistic that needs only a few running totals.
    Moment(Moment),
}

/// What a statistic is computed from.
pub(super) enum StatisticMethod {
    Counts(Frequency),
    Totals(Moment),
}

/// Whether there is a value between any two of this type.
pub(super) fn is_continuous(values: &DataType) -> bool {
    matches!(
        values,
        DataType::Float64 | DataType::Timestamp(..) | DataType::Time64(_) | DataType::Duration(_)
    )
}

impl Statistic {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Median => "median",
            Self::Continuous(_) => "quantile_cont",
            Self::Discrete { .. } => "quantile_disc",
            Self::Mode => "mode",
            Self::Histogram => "histogram",
            Self::Entropy => "entropy",
            Self::MedianDeviation => "mad",
            Self::Moment(moment) => moment.name(),
        }
    }

    pub(super) fn method(self, values: &DataType) -> StatisticMethod {
        StatisticMethod::Counts(match self {
            Self::Median if is_continuous(values) => Frequency::Interpolated(Fraction::HALF),
            Self::Median => Frequency::FromLeast(Fraction::HALF),
            Self::Continuous(fraction) => Frequency::Interpolated(fraction),
            Self::Discrete {
                fraction,
                is_descending: false,
            } => Frequency::FromLeast(fraction),
            Self::Discrete {
                fraction,
                is_descending: true,
            } => Frequency::FromGreatest(fraction),
            Self::Mode => Frequency::Mode,
            Self::Histogram => Frequency::Histogram,
            Self::Entropy => Frequency::Entropy,
            Self::MedianDeviation => Frequency::MedianDeviation,
            Self::Moment(moment) => return StatisticMethod::Totals(moment),
        })
    }

    pub(in crate::functions) fn aggregator(self, values: &DataType) -> Arc<dyn Aggregator> {
        match (self.method(values), values) {
            // Floats seldom repeat, so they are rather gathered than counted.
            (StatisticMethod::Counts(Frequency::Interpolated(fraction)), DataType::Float64) => {
                Arc::new(Percentile(fraction))
            }
            (StatisticMethod::Counts(frequency), _) => Arc::new(frequency),
            (StatisticMethod::Totals(moment), _) => Arc::new(moment),
        }
    }
}
