//! Gives DataFusion forms of values that it compares as SQL does.
//!
//! In its functions, and inside lists and structs, DataFusion tells `-0.0` from `0.0`. It also has
//! no one place for a null inside a list or a struct: `<` puts it first, and `max` skips it.

use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::logical_expr::Expr;
use flumen_exec::NativeFunction;

use super::coerce::coerce;
use crate::bind::relation::Relation;
use crate::restart::AttemptResult;

/// Gives `value` one zero and one NaN, if it is a float or has one inside.
pub(crate) fn normalize_floats(rows: &Relation, value: &mut Expr) -> AttemptResult<()> {
    if has_floats(&rows.type_of(value)?) {
        let call = NativeFunction::call("normalize_floats", vec![value.clone()])?;
        *value = coerce(rows, call)?;
    }
    Ok(())
}

/// `value` with the NaN that is above all numbers, in place of any other.
pub(crate) fn unify_nans(rows: &Relation, value: Expr) -> AttemptResult<Expr> {
    if !has_floats(&rows.type_of(&value)?) {
        return Ok(value);
    }
    coerce(rows, NativeFunction::call("unify_nans", vec![value])?)
}

pub(crate) fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => has_floats(item.data_type()),
        DataType::Struct(members) => members.iter().any(|member| has_floats(member.data_type())),
        other => other.is_floating(),
    }
}

/// Whether values of this type are ordered by their [`order_key`].
pub(super) fn has_order_key(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(_) | DataType::Struct(_))
        && RowConverter::supports_fields(&[SortField::new(data_type.clone())])
}

/// Bytes that compare as a list or a struct does, in which a null is greater than any value.
pub(super) fn order_key(rows: &Relation, value: Expr) -> AttemptResult<Expr> {
    coerce(rows, NativeFunction::call("order_key", vec![value])?)
}
