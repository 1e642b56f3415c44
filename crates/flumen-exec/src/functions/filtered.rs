//! An aggregate over a window, with its `FILTER` as one more argument. DataFusion's encoding of a
//! plan drops the clause itself, so a cluster's workers would never see it.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::filter;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

/// Gives an aggregate only the rows for which the last argument is true.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FilteredAggregate {
    inner: Arc<AggregateUDF>,
    name: String,
    signature: Signature,
}

impl FilteredAggregate {
    /// The other arguments must have the types that `inner` takes.
    pub fn of(inner: Arc<AggregateUDF>) -> AggregateUDF {
        AggregateUDF::from(Self {
            name: format!("{}_where", inner.name()),
            inner,
            signature: Signature::user_defined(Volatility::Immutable),
        })
    }

    /// The aggregate that `function` filters the rows for, if it is one of these.
    pub fn inside(function: &AggregateUDF) -> Option<&AggregateUDF> {
        Some(&function.inner().downcast_ref::<Self>()?.inner)
    }
}

fn without_condition<T>(arguments: &[T]) -> &[T] {
    &arguments[..arguments.len() - 1]
}

fn inner_arguments(arguments: AccumulatorArgs<'_>) -> AccumulatorArgs<'_> {
    AccumulatorArgs {
        exprs: without_condition(arguments.exprs),
        expr_fields: without_condition(arguments.expr_fields),
        ..arguments
    }
}

impl AggregateUDFImpl for FilteredAggregate {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        Ok([without_condition(arguments), &[DataType::Boolean]].concat())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of `{}` is that of its field", self.name)
    }

    fn return_field(&self, arguments: &[FieldRef]) -> Result<FieldRef> {
        self.inner.return_field(without_condition(arguments))
    }

    fn is_nullable(&self) -> bool {
        self.inner.is_nullable()
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.inner.default_value(data_type)
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        let inner = self.inner.accumulator(inner_arguments(arguments))?;
        Ok(Box::new(FilteredAccumulator(inner)))
    }

    fn create_sliding_accumulator(
        &self,
        arguments: AccumulatorArgs<'_>,
    ) -> Result<Box<dyn Accumulator>> {
        let inner = self
            .inner
            .create_sliding_accumulator(inner_arguments(arguments))?;
        Ok(Box::new(FilteredAccumulator(inner)))
    }
}

#[derive(Debug)]
struct FilteredAccumulator(Box<dyn Accumulator>);

fn kept_rows(columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
    let condition = columns[columns.len() - 1].as_boolean();
    let values = without_condition(columns).iter();
    values
        .map(|values| Ok(filter(values, condition)?))
        .collect()
}

impl Accumulator for FilteredAccumulator {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.0.update_batch(&kept_rows(columns)?)
    }

    fn retract_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.0.retract_batch(&kept_rows(columns)?)
    }

    fn supports_retract_batch(&self) -> bool {
        self.0.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.0.evaluate()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge_batch(states)
    }
}
