//! One type for an operation of any kind.

use std::sync::Arc;

use crate::{Aggregator, Buffer, Filter, Function, Generator};

/// The code of an operation, of whichever kind.
#[derive(Clone)]
pub enum Code {
    /// Computes new fields for each row.
    Function(Arc<dyn Function>),
    /// Decides which rows to keep.
    Filter(Arc<dyn Filter>),
    /// Makes any number of rows from each row.
    Generator(Arc<dyn Generator>),
    /// Computes one value for each group.
    Aggregator(Arc<dyn Aggregator>),
    /// Makes any number of rows from each group.
    Buffer(Arc<dyn Buffer>),
}

impl Code {
    /// The fields that the operation reads, or `None` for all fields.
    pub fn arguments(&self) -> Option<Vec<String>> {
        match self {
            Self::Function(function) => function.arguments(),
            Self::Filter(filter) => filter.arguments(),
            Self::Generator(generator) => generator.arguments(),
            Self::Aggregator(aggregator) => aggregator.arguments(),
            Self::Buffer(_) => None,
        }
    }
}

/// Implemented for every type that implements one of the operation traits. The compiler infers
/// `Kind`, which only keeps the blanket implementations from overlapping.
pub trait IntoCode<Kind>: 'static {
    /// Wraps the value in the variant for its trait.
    fn into_code(self) -> Code;
}

macro_rules! into_code {
    ($($kind:ident),*) => {$(
        impl<T: $kind> IntoCode<&'static dyn $kind> for T {
            fn into_code(self) -> Code {
                Code::$kind(Arc::new(self))
            }
        }
    )*};
}

into_code!(Function, Filter, Generator, Aggregator, Buffer);
