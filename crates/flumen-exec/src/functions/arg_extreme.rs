//! `arg_max` and `arg_min` over a window. In a group the binder has `first_value` compute them.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature, Volatility};
use serde::{Deserialize, Serialize};

use super::sliding::{Summarize, TwoStacks};

/// Which row's value is wanted. Rows whose key is null are left out, and a tie goes to the earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ArgExtreme {
    /// Whether it is the row with the greatest key, or that with the least.
    pub is_max: bool,
    /// Whether rows whose value is null are left out too.
    pub skips_nulls: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct ArgExtremeFunction {
    pub(super) extreme: ArgExtreme,
    signature: Signature,
}

impl ArgExtremeFunction {
    pub(super) fn new(extreme: ArgExtreme) -> Self {
        Self {
            extreme,
            signature: Signature::any(2, Volatility::Immutable),
        }
    }
}

impl AggregateUDFImpl for ArgExtremeFunction {
    fn name(&self) -> &str {
        match (self.extreme.is_max, self.extreme.skips_nulls) {
            (true, true) => "arg_max",
            (true, false) => "arg_max_null",
            (false, true) => "arg_min",
            (false, false) => "arg_min_null",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn accumulator(&self, arguments: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(TwoStacks::new(BestRow {
            extreme: self.extreme,
            null: ScalarValue::try_new_null(arguments.return_field.data_type())?,
        })))
    }
}

#[derive(Debug)]
struct BestRow {
    extreme: ArgExtreme,
    null: ScalarValue,
}

#[derive(Clone, Debug)]
struct KeyedValue {
    value: ScalarValue,
    key: ScalarValue,
}

impl Summarize for BestRow {
    type Summary = Option<KeyedValue>;

    fn of_row(&self, columns: &[ArrayRef], row: usize) -> Result<Self::Summary> {
        let value = ScalarValue::try_from_array(&columns[0], row)?;
        let key = ScalarValue::try_from_array(&columns[1], row)?;
        let is_left_out = key.is_null() || (value.is_null() && self.extreme.skips_nulls);
        Ok((!is_left_out).then_some(KeyedValue { value, key }))
    }

    fn merge(&self, older: &Self::Summary, newer: &Self::Summary) -> Result<Self::Summary> {
        let is_newer_better = match (older, newer) {
            (Some(older), Some(newer)) if self.extreme.is_max => newer.key > older.key,
            (Some(older), Some(newer)) => newer.key < older.key,
            _ => older.is_none(),
        };
        Ok(if is_newer_better { newer } else { older }.clone())
    }

    fn result(&self, best: &Self::Summary) -> Result<ScalarValue> {
        Ok(best.as_ref().map_or(&self.null, |best| &best.value).clone())
    }
}
