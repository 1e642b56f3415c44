//! The SQL functions that are ours: arithmetic and totals that never wrap, and users' operations.

mod accumulators;
mod arithmetic;
mod exact_sum;
mod refused;
mod required;
mod total;
mod untyped;
mod user;

use std::sync::Arc;

pub(crate) use arithmetic::Arithmetic;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use flumen_graph::{Code, Error, Op, Operations, Result};
pub(crate) use refused::Refused;
pub(crate) use required::Required;
use serde::{Deserialize, Serialize};
use total::Total;
use untyped::Untyped;
use user::{UserAggregate, UserScalar};

/// One of our functions, as a plan names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum FunctionKey {
    Arithmetic(arithmetic::Sign),
    Untyped,
    Required(String),
    Sum,
    Average,
    /// With the names under which it sees its arguments.
    User {
        name: String,
        key: String,
        arguments: Option<Vec<String>>,
    },
}

impl FunctionKey {
    pub(crate) fn user(op: &Op, arguments: Option<Vec<String>>) -> Self {
        Self::User {
            name: op.to_string(),
            key: op.key(),
            arguments,
        }
    }

    pub(crate) fn of_scalar(function: &ScalarUDF) -> Option<Self> {
        let function = function.inner();
        let arithmetic = function
            .downcast_ref::<Arithmetic>()
            .map(|arithmetic| Self::Arithmetic(arithmetic.sign));
        let untyped = function.downcast_ref::<Untyped>().map(|_| Self::Untyped);
        let required = function
            .downcast_ref::<Required>()
            .map(|required| Self::Required(required.complaint.clone()));
        arithmetic
            .or(untyped)
            .or(required)
            .or_else(|| Some(function.downcast_ref::<UserScalar>()?.user.key()))
    }

    pub(crate) fn of_aggregate(function: &AggregateUDF) -> Option<Self> {
        let function = function.inner();
        let total = function.downcast_ref::<Total>().map(|total| {
            if total.average {
                Self::Average
            } else {
                Self::Sum
            }
        });
        total.or_else(|| Some(function.downcast_ref::<UserAggregate>()?.user.key()))
    }

    pub(crate) fn scalar(self, operations: &Operations) -> Result<Arc<ScalarUDF>> {
        Ok(Arc::new(match self {
            Self::Arithmetic(sign) => Arithmetic::new(sign).into(),
            Self::Required(complaint) => Required::new(complaint).into(),
            Self::Untyped => Untyped::new().into(),
            Self::User {
                name,
                key,
                arguments,
            } if let Code::Function(function) = operations.find(&key)? => UserScalar {
                user: user::User::new(name, key, arguments),
                function,
            }
            .into(),
            other => return Err(Error::internal(format!("{other:?} is no function"))),
        }))
    }

    pub(crate) fn aggregate(self, operations: &Operations) -> Result<Arc<AggregateUDF>> {
        Ok(Arc::new(match self {
            Self::Sum | Self::Average => Total::new(self == Self::Average).into(),
            Self::User {
                name,
                key,
                arguments,
            } if let Code::Aggregator(aggregator) = operations.find(&key)? => UserAggregate {
                user: user::User::new(name, key, arguments),
                aggregator,
            }
            .into(),
            other => return Err(Error::internal(format!("{other:?} is no aggregate"))),
        }))
    }
}
