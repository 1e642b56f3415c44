//! A value that it is a mistake to use.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use flumen_graph::Error;

use crate::error::to_datafusion;

/// The planner raises its error if it is still there once unused columns have been pruned.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Refused {
    pub(crate) error: Error,
    data_type: DataType,
    signature: Signature,
}

impl Refused {
    pub(crate) fn expr(error: Error, data_type: DataType) -> Expr {
        // Volatile, so that it is not folded away.
        ScalarUDF::from(Self {
            error,
            data_type,
            signature: Signature::nullary(Volatility::Volatile),
        })
        .call(Vec::new())
    }
}

impl std::hash::Hash for Refused {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.error.message().hash(state);
    }
}

impl ScalarUDFImpl for Refused {
    fn name(&self) -> &str {
        "refused"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Err(to_datafusion(self.error.clone()))
    }
}
