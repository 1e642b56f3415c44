//! `LIKE '%…%'` by one search through a whole column, for the longest plain piece of the pattern.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch, StringArray,
};
use arrow::compute::{like, not};
use datafusion::common::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{LikeExpr, Literal};

use crate::occurrences::Occurrences;

/// The pattern, and a text that every match has somewhere. Arrow itself is quick with a pattern
/// that is tied to an end.
pub(super) fn longest_piece(expr: &LikeExpr) -> Option<(&str, &str)> {
    let pattern = expr
        .pattern()
        .downcast_ref::<Literal>()?
        .value()
        .try_as_str()??;
    let inner = pattern.strip_prefix('%')?.strip_suffix('%')?;
    let piece = inner.split(['%', '_']).max_by_key(|piece| piece.len())?;
    let applies = !piece.is_empty() && !expr.case_insensitive() && !pattern.contains('\\');
    applies.then_some((pattern, piece))
}

pub(super) fn evaluate(expr: &LikeExpr, rows: &RecordBatch) -> Result<Option<ArrayRef>> {
    let Some((pattern, piece)) = longest_piece(expr) else {
        return Ok(None);
    };
    let ColumnarValue::Array(values) = expr.expr().evaluate(rows)? else {
        return Ok(None);
    };
    let Some(texts) = values.as_string_opt::<i32>() else {
        return Ok(None);
    };
    let mut found = Vec::new();
    let mut occurrences = Occurrences::new(texts, piece);
    while let Some(occurrence) = occurrences.next() {
        found.push(occurrence.row);
        occurrences.skip_row();
    }
    if piece.len() + 2 < pattern.len() && !found.is_empty() {
        let candidates = StringArray::from_iter_values(found.iter().map(|row| texts.value(*row)));
        let matches = like(&candidates, &StringArray::new_scalar(pattern))?;
        let mut matches = matches.values().iter();
        found.retain(|_| matches.next() == Some(true));
    }
    let mut bits = BooleanBufferBuilder::new(texts.len());
    bits.append_n(texts.len(), false);
    for row in found {
        bits.set_bit(row, true);
    }
    let matches = BooleanArray::new(bits.finish(), texts.nulls().cloned());
    Ok(Some(Arc::new(if expr.negated() {
        not(&matches)?
    } else {
        matches
    })))
}
