//! `AND` of cheap conditions, and `=` of texts with a constant, over whole columns.
//!
//! DataFusion evaluates the right side of `AND` only for the rows that pass the left, but copying
//! those rows out costs more than a comparison of all. Arrow calls `memcmp` for each text.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::and_kleene;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use flumen_kernels::load_word;

use super::cost::is_cheap_for_all_rows;

pub(super) fn applies(expr: &BinaryExpr) -> bool {
    match expr.op() {
        Operator::And => is_cheap_for_all_rows(expr.right()),
        Operator::Eq => expr.left().is::<Column>() && constant_text(expr).is_some(),
        _ => false,
    }
}

/// Declines if anything fails, since the reference may never come to that row.
pub(super) fn evaluate(expr: &BinaryExpr, rows: &RecordBatch) -> Option<ArrayRef> {
    let values =
        |side: &PhysicalExprRef| side.evaluate(rows).ok()?.into_array(rows.num_rows()).ok();
    let left = values(expr.left())?;
    if *expr.op() == Operator::Eq {
        return Some(Arc::new(equals(
            left.as_string_opt()?,
            constant_text(expr)?,
        )));
    }
    let passes = left.as_boolean_opt()?;
    if passes.false_count() == passes.len() {
        return Some(left);
    }
    let both = and_kleene(passes, values(expr.right())?.as_boolean_opt()?).ok()?;
    Some(Arc::new(both))
}

fn constant_text(expr: &BinaryExpr) -> Option<&str> {
    expr.right()
        .downcast_ref::<Literal>()?
        .value()
        .try_as_str()?
}

/// Most texts are told from `constant` by their length and their first eight bytes, with no branch.
fn equals(texts: &StringArray, constant: &str) -> BooleanArray {
    let constant = constant.as_bytes();
    let head = constant.len().min(8);
    let mask = !u64::MAX.unbounded_shl(8 * head as u32);
    let first_word = constant[..head]
        .iter()
        .rfold(0, |word, &byte| word << 8 | u64::from(byte));
    let offsets = texts.value_offsets();
    let bytes = texts.value_data();
    let matches = BooleanBuffer::collect_bool(texts.len(), |row| {
        let text = offsets[row] as usize..offsets[row + 1] as usize;
        let Some(word) = load_word(bytes, text.start) else {
            return bytes[text] == *constant;
        };
        let may_match = (text.len() == constant.len()) & (word & mask == first_word);
        if constant.len() == head {
            may_match
        } else {
            may_match && bytes[text] == *constant
        }
    });
    BooleanArray::new(matches, texts.nulls().cloned())
}
