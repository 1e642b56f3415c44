//! The value of a secret parameter.

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};
use flumen_graph::Secret;

use crate::error::to_datafusion;

/// A function of no arguments that returns a secret. A literal would put the value into plans, so
/// the optimiser must not compute the call ahead of time.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct SecretFunction {
    pub(super) secret: Secret,
    /// The secret's reference, which is what a plan shows.
    name: String,
    signature: Signature,
}

impl SecretFunction {
    pub(super) fn new(secret: Secret) -> Self {
        Self {
            name: secret.to_string(),
            secret,
            signature: Signature::nullary(Volatility::Immutable),
        }
    }
}

impl ScalarUDFImpl for SecretFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let value = self.secret.reveal().map_err(to_datafusion)?;
        Ok(ScalarValue::Utf8(Some(value)).into())
    }
}
