//! Our functions as plain data, which is how they travel to a worker and enter a fingerprint.

use std::sync::Arc;

use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use flumen_base::{Error, Result};
use flumen_graph::{Code, Op, Operations, Secret};
use serde::{Deserialize, Serialize};

use super::arg_extreme::{ArgExtreme, ArgExtremeFunction};
use super::arithmetic::{Arithmetic, ArithmeticOp};
use super::bit_xor::BitXor;
use super::filtered::FilteredAggregate;
use super::float_extreme::FloatExtreme;
use super::native::NativeFunction;
use super::required::Required;
use super::scalar::{Scalar, ScalarImpl};
use super::secret::SecretFunction;
use super::sliding::SlidingAggregate;
use super::statistics::{CorrelationFunction, Statistic, StatisticFunction};
use super::sum_avg::SumOrAverage;
use super::time_sum::TimeSum;
use super::untyped::Untyped;
use super::user::{UserAggregate, UserFunctionKey, UserScalar};

/// All that is needed to make one of our functions again, in any process.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FunctionKey {
    /// An [`Arithmetic`] operator.
    Arithmetic(ArithmeticOp),
    /// The [`NativeFunction`] of this name.
    Native(String),
    /// Any other scalar function of Flumen's.
    Scalar(Scalar),
    /// A null in place of a field of which no value has been seen.
    Untyped,
    /// [`Required`], with its message.
    Required(String),
    /// The value of a secret parameter.
    Secret(Secret),
    /// The aggregate `sum`.
    Sum,
    /// The aggregate `avg`.
    Average,
    /// The aggregate `sum` or `avg`, of intervals or times.
    TimeSum {
        /// Which of the two.
        is_average: bool,
    },
    /// The [`FilteredAggregate`] of one of ours.
    Filtered(Box<FunctionKey>),
    /// The [`FilteredAggregate`] of DataFusion's aggregate of this name.
    FilteredDataFusion(String),
    /// The aggregate `max` or `min`, of floats.
    FloatExtreme {
        /// Which of the two.
        is_max: bool,
    },
    /// The [`SlidingAggregate`] of this name.
    Sliding(String),
    /// A percentile, a frequency or a moment.
    Statistic(Statistic),
    /// The aggregate `arg_max` or one of its kin.
    ArgExtreme(ArgExtreme),
    /// A user's `Function` or `Aggregator`.
    User(UserFunctionKey),
    /// The aggregate `bit_xor`.
    BitXor,
    /// The aggregate `corr`.
    Correlation,
}

impl FunctionKey {
    /// The key of a user's operation, which sees its arguments under these names.
    pub fn user(op: &Op, arguments: Option<Vec<String>>) -> Self {
        Self::User(UserFunctionKey {
            name: op.to_string(),
            key: op.key(),
            arguments,
        })
    }

    /// The key of a scalar function, or `None` for one of DataFusion's.
    pub fn of_scalar(function: &ScalarUDF) -> Option<Self> {
        let function = function.inner();
        if let Some(arithmetic) = function.downcast_ref::<Arithmetic>() {
            Some(Self::Arithmetic(arithmetic.op))
        } else if let Some(scalar) = function.downcast_ref::<ScalarImpl>() {
            Some(Self::Scalar(scalar.function.clone()))
        } else if let Some(function) = function.downcast_ref::<SecretFunction>() {
            Some(Self::Secret(function.secret.clone()))
        } else if function.is::<NativeFunction>() {
            Some(Self::Native(function.name().into()))
        } else if function.is::<Untyped>() {
            Some(Self::Untyped)
        } else if let Some(required) = function.downcast_ref::<Required>() {
            Some(Self::Required(required.message.clone()))
        } else {
            let scalar = function.downcast_ref::<UserScalar>()?;
            Some(Self::User(scalar.key.clone()))
        }
    }

    /// The key of an aggregate function, or `None` for one of DataFusion's.
    pub fn of_aggregate(function: &AggregateUDF) -> Option<Self> {
        if let Some(inner) = FilteredAggregate::inside(function) {
            return Some(match Self::of_aggregate(inner) {
                Some(key) => Self::Filtered(Box::new(key)),
                None => Self::FilteredDataFusion(inner.name().into()),
            });
        }
        let function = function.inner();
        if let Some(&TimeSum { is_average, .. }) = function.downcast_ref() {
            return Some(Self::TimeSum { is_average });
        }
        if let Some(function) = function.downcast_ref::<StatisticFunction>() {
            return Some(Self::Statistic(function.statistic));
        }
        if let Some(function) = function.downcast_ref::<ArgExtremeFunction>() {
            return Some(Self::ArgExtreme(function.extreme));
        }
        if let Some(&FloatExtreme { is_max, .. }) = function.downcast_ref() {
            return Some(Self::FloatExtreme { is_max });
        }
        match function.downcast_ref::<SumOrAverage>() {
            Some(function) if function.is_average => Some(Self::Average),
            Some(_) => Some(Self::Sum),
            None if function.is::<BitXor>() => Some(Self::BitXor),
            None if function.is::<CorrelationFunction>() => Some(Self::Correlation),
            None if function.is::<SlidingAggregate>() => {
                Some(Self::Sliding(function.name().into()))
            }
            None => {
                let aggregate = function.downcast_ref::<UserAggregate>()?;
                Some(Self::User(aggregate.key.clone()))
            }
        }
    }

    /// Makes the scalar function that has this key.
    pub fn scalar(self, operations: &Operations) -> Result<Arc<ScalarUDF>> {
        Ok(Arc::new(match self {
            Self::Arithmetic(op) => Arithmetic::new(op).into(),
            Self::Native(name) => NativeFunction::named(&name)?.into(),
            Self::Required(message) => Required::new(message).into(),
            Self::Scalar(function) => ScalarImpl::new(function).into(),
            Self::Secret(secret) => SecretFunction::new(secret).into(),
            Self::Untyped => Untyped::new().into(),
            Self::User(user) if let Code::Function(function) = operations.find(&user.key)? => {
                UserScalar::new(user, function).into()
            }
            other => return Err(Error::internal(format!("{other:?} is no function"))),
        }))
    }

    /// Makes the aggregate function that has this key.
    pub fn aggregate(self, operations: &Operations) -> Result<Arc<AggregateUDF>> {
        Ok(Arc::new(match self {
            Self::Sum => SumOrAverage::sum().into(),
            Self::Average => SumOrAverage::average().into(),
            Self::BitXor => BitXor::new().into(),
            Self::Correlation => CorrelationFunction::new().into(),
            Self::TimeSum { is_average } => TimeSum::new(is_average).into(),
            Self::Filtered(key) => FilteredAggregate::of(key.aggregate(operations)?),
            Self::FilteredDataFusion(name)
                if let Some(inner) = all_default_aggregate_functions()
                    .into_iter()
                    .find(|function| function.name() == name) =>
            {
                FilteredAggregate::of(inner)
            }
            Self::FloatExtreme { is_max } => FloatExtreme::new(is_max).into(),
            Self::Sliding(name) if let Some(sliding) = SlidingAggregate::replacing(&name) => {
                sliding
            }
            Self::Statistic(statistic) => StatisticFunction::new(statistic).into(),
            Self::ArgExtreme(extreme) => ArgExtremeFunction::new(extreme).into(),
            Self::User(user)
                if let Code::Aggregator(aggregator) = operations.find(&user.key)? =>
            {
                UserAggregate::new(user, aggregator).into()
            }
            other => return Err(Error::internal(format!("{other:?} is no aggregate"))),
        }))
    }
}
