//! `try(value)`, which is null where the value would make a bad row. The binder passes the value as
//! a lambda, so that it is computed here and not before the call.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, NullArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common as df;
use datafusion::logical_expr::{
    ColumnarValue, HigherOrderFunctionArgs, HigherOrderReturnFieldArgs, HigherOrderSignature,
    HigherOrderUDFImpl, LambdaArgument, LambdaParametersProgress, ValueOrLambda, Volatility,
};
use flumen_base::{Error, ErrorKind, Result};

use crate::error::{IntoFlumenResult, to_datafusion};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct TryValue {
    signature: HigherOrderSignature,
}

impl TryValue {
    pub(super) const NAME: &str = "try";

    pub(super) fn new() -> Self {
        Self {
            signature: HigherOrderSignature::user_defined(Volatility::Immutable),
        }
    }
}

fn only_lambda<V, L>(arguments: &[ValueOrLambda<V, L>]) -> df::Result<&L> {
    match arguments {
        [ValueOrLambda::Lambda(lambda)] => Ok(lambda),
        _ => Err(to_datafusion(Error::mistake("`try` takes one value"))),
    }
}

impl HigherOrderUDFImpl for TryValue {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn signature(&self) -> &HigherOrderSignature {
        &self.signature
    }

    fn coerce_value_types(&self, given: &[DataType]) -> df::Result<Vec<DataType>> {
        Ok(given.to_vec())
    }

    /// The one parameter has no value, and only says how many rows there are.
    fn lambda_parameters(
        &self,
        _: usize,
        arguments: &[ValueOrLambda<FieldRef, Option<FieldRef>>],
    ) -> df::Result<LambdaParametersProgress> {
        only_lambda(arguments)?;
        let row = Arc::new(Field::new("", DataType::Null, true));
        Ok(LambdaParametersProgress::Complete(vec![vec![row]]))
    }

    fn return_field_from_args(&self, call: HigherOrderReturnFieldArgs<'_>) -> df::Result<FieldRef> {
        let value = only_lambda(call.arg_fields)?;
        Ok(Arc::new(Field::new("", value.data_type().clone(), true)))
    }

    /// Keeps the optimiser from computing a part of the value ahead of the call.
    fn short_circuits(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: HigherOrderFunctionArgs) -> df::Result<ColumnarValue> {
        let lambda = only_lambda(&call.args)?;
        let mut parts = Vec::new();
        bisect(lambda, 0..call.number_rows, call.return_type(), &mut parts)
            .map_err(to_datafusion)?;
        let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
        Ok(concat(&parts)?.into())
    }
}

/// Appends the values of some rows. Arrow's kernels fail a whole batch, so one that fails is halved.
fn bisect(
    lambda: &LambdaArgument,
    rows: Range<usize>,
    result: &DataType,
    parts: &mut Vec<ArrayRef>,
) -> Result<()> {
    let count = rows.len();
    let parameter = || Ok(Arc::new(NullArray::new(count)) as ArrayRef);
    let slices = |fields: &[ArrayRef]| {
        let slices = fields.iter().map(|field| field.slice(rows.start, count));
        Ok(slices.collect())
    };
    let values = lambda.evaluate(&[&parameter], slices);
    match values
        .and_then(|values| values.into_array(count))
        .into_flumen()
    {
        Ok(values) => parts.push(values),
        Err(error) if error.kind() != ErrorKind::Data => return Err(error),
        Err(_) if count <= 1 => parts.push(new_null_array(result, count)),
        Err(_) => {
            let middle = rows.start.midpoint(rows.end);
            bisect(lambda, rows.start..middle, result, parts)?;
            bisect(lambda, middle..rows.end, result, parts)?;
        }
    }
    Ok(())
}
