//! A field of which no value has been seen.

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};

/// A function of the field that returns a null, which fits any type. Unlike a literal, the call
/// keeps the field in the scan, which notices if a value turns up.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Untyped(Signature);

impl Untyped {
    pub(super) fn new() -> Self {
        Self(Signature::any(1, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for Untyped {
    fn name(&self) -> &str {
        "untyped"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Null)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ScalarValue::Null.into())
    }
}
