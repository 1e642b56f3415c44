//! A value that is only good under a condition.

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use flumen_graph::Error;

use crate::error::to_datafusion;

/// Its first argument, or an error where its second is false.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Required {
    pub(super) complaint: String,
    signature: Signature,
}

impl Required {
    pub(super) fn new(complaint: String) -> Self {
        Self {
            complaint,
            signature: Signature::any(2, Volatility::Immutable),
        }
    }

    pub(crate) fn expr(value: Expr, condition: Expr, complaint: &str) -> Expr {
        ScalarUDF::from(Self::new(complaint.into())).call(vec![value, condition])
    }
}

impl ScalarUDFImpl for Required {
    fn name(&self) -> &str {
        "required"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match call.args[1].to_array(1)?.as_boolean().false_count() {
            0 => Ok(call.args.swap_remove(0)),
            _ => Err(to_datafusion(Error::data(&self.complaint))),
        }
    }
}
