//! Trying a function on the first rows of its input, to learn its fields before a plan is made.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Fields, Float64Type, Schema, SchemaRef};
use flumen_base::{Error, Result};
use flumen_graph::{FunctionFields, PythonKind};

use crate::call::PythonCall;
use crate::fields::{absorb_rows, add_declared, conform_rows};
use crate::outcome::CallOutcome;
use crate::process::StopCheck;

/// A function may be slow or cost money, so it is tried on this many rows or groups at a time.
const CALLS_AT_A_TIME: usize = 8;
/// Numerical libraries round differently for batches of different sizes. Floats count as equal if
/// they differ by less than this share of the largest in their column.
const FLOAT_TOLERANCE: f64 = 1e-4;

/// The fields that a function returns for a sample, and those that the step declares. There may be
/// none. Fails if the function takes batches, and its results depend on how rows are cut into them.
pub fn probe(
    call: &PythonCall,
    sample: &RecordBatch,
    stop: StopCheck<'_>,
) -> Result<FunctionFields> {
    let takes_batches = call.kind != PythonKind::Row && call.keys.is_none();
    let mut outcome = CallOutcome::default();
    if sample.num_rows() > 0 && takes_batches {
        outcome = call.call(sample, stop)?;
        if outcome.raised.is_empty() || !call.stops_at_bad_row {
            check_independent_of_batches(call, sample, &outcome, stop)?;
        }
    } else if sample.num_rows() > 0 {
        outcome = call_until_typed(call, sample, stop)?;
    }
    let mut fields = FunctionFields::default();
    for rows in outcome.filled() {
        absorb_rows(&mut fields, rows, &call.declared)?;
    }
    add_declared(&mut fields, &call.declared);
    if fields.fields.is_empty() {
        fields.raised = outcome
            .raised
            .into_iter()
            .next()
            .map(|raised| raised.message);
    }
    Ok(fields)
}

/// The fields of the frame that a function of frames returns for no rows, if it returns one.
pub fn fields_for_no_rows(
    call: &PythonCall,
    input: SchemaRef,
    stop: StopCheck<'_>,
) -> Result<Option<Fields>> {
    if call.kind == PythonKind::Row {
        return Ok(None);
    }
    let outcome = call.call_on(&RecordBatch::new_empty(input), Some(&[0]), stop)?;
    let mut frames = outcome
        .pieces
        .iter()
        .map(|piece| piece.rows.schema_ref().fields());
    Ok(frames.find(|fields| !fields.is_empty()).cloned())
}

/// Calls a function of rows or of groups until each field that it returns has a type.
fn call_until_typed(
    call: &PythonCall,
    sample: &RecordBatch,
    stop: StopCheck<'_>,
) -> Result<CallOutcome> {
    let lengths = call.group_lengths(sample)?;
    let lengths = lengths.unwrap_or_else(|| vec![1; sample.num_rows()]);
    let mut fields = FunctionFields::default();
    let mut all = CallOutcome::default();
    let mut start = 0;
    for lengths in lengths.chunks(CALLS_AT_A_TIME).take(CALLS_AT_A_TIME) {
        let length = lengths.iter().sum();
        let outcome = call.call(&sample.slice(start, length), stop)?;
        for rows in outcome.filled() {
            absorb_rows(&mut fields, rows, &call.declared)?;
        }
        all.append(outcome, start);
        start += length;
        let is_typed = fields.fields.iter().all(|field| !field.data_type.is_null());
        if !fields.fields.is_empty() && is_typed || call.stops_at_bad_row && !all.raised.is_empty()
        {
            break;
        }
    }
    Ok(all)
}

/// Compares the results for a batch with those for its halves, which finds means, ranks and sorts.
/// Then compares them with those for the batch twice over, which finds counts and the removal of
/// duplicates, even where the sample is one row or has no duplicate.
fn check_independent_of_batches(
    call: &PythonCall,
    sample: &RecordBatch,
    whole: &CallOutcome,
    stop: StopCheck<'_>,
) -> Result<()> {
    let whole: Vec<RecordBatch> = whole.filled().cloned().collect();
    let results_for = |batches: &[RecordBatch]| -> Result<Vec<RecordBatch>> {
        let mut results = Vec::new();
        for rows in batches.iter().filter(|rows| rows.num_rows() > 0) {
            results.extend(call.call(rows, stop)?.filled().cloned());
        }
        Ok(results)
    };
    let half = sample.num_rows() / 2;
    let halves = [
        sample.slice(0, half),
        sample.slice(half, sample.num_rows() - half),
    ];
    let doubled = concat_batches(sample.schema_ref(), [sample, sample])?;
    let whole_twice = [whole.as_slice(), whole.as_slice()].concat();
    let mut found = differences(call, &whole, &results_for(&halves)?)?;
    found.extend(differences(call, &whole_twice, &results_for(&[doubled])?)?);
    if found.is_empty() {
        return Ok(());
    }
    // What also differs between two calls on the same rows, such as a random id, proves nothing.
    let noise = differences(call, &whole, &results_for(std::slice::from_ref(sample))?)?;
    match found.into_iter().find(|what| !noise.contains(what)) {
        None => Ok(()),
        Some(what) => {
            let message = format!("{what} depends on how its input is cut into batches");
            Err(Error::operation(message).with_hint(
                "give it whole groups with `by`, or all rows at once with `by: []`; without `by`, \
                 it must treat each row by itself and keep their order",
            ))
        }
    }
}

/// Names what differs between two results.
fn differences(
    call: &PythonCall,
    one: &[RecordBatch],
    other: &[RecordBatch],
) -> Result<Vec<String>> {
    let mut fields = FunctionFields::default();
    for rows in one.iter().chain(other) {
        absorb_rows(&mut fields, rows, &call.declared)?;
    }
    let schema = Arc::new(Schema::new(fields.to_arrow()));
    let joined = |batches: &[RecordBatch]| -> Result<RecordBatch> {
        let batches = batches
            .iter()
            .map(|rows| conform_rows(rows, schema.fields()));
        Ok(concat_batches(
            &schema,
            &batches.collect::<Result<Vec<_>>>()?,
        )?)
    };
    let one = joined(one)?;
    let other = joined(other)?;
    if one.num_rows() != other.num_rows() {
        return Ok(vec!["the number of its rows".into()]);
    }
    let differing =
        (0..one.num_columns()).filter(|&at| !are_close(one.column(at), other.column(at)));
    Ok(differing
        .map(|at| format!("its field `{}`", schema.field(at).name()))
        .collect())
}

/// Whether two columns of one type are equal, but for the rounding of floats.
fn are_close(one: &ArrayRef, other: &ArrayRef) -> bool {
    if one.len() != other.len() {
        return false;
    }
    match one.data_type() {
        DataType::Float64 => {
            let one = one.as_primitive::<Float64Type>();
            let finite = one.iter().flatten().filter(|value| value.is_finite());
            let tolerance = finite.map(f64::abs).fold(0.0, f64::max) * FLOAT_TOLERANCE;
            one.iter()
                .zip(other.as_primitive::<Float64Type>())
                .all(|pair| match pair {
                    (Some(a), Some(b)) => {
                        a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance
                    }
                    (a, b) => a.is_none() && b.is_none(),
                })
        }
        DataType::List(_) => {
            let mut pairs = one
                .as_list::<i32>()
                .iter()
                .zip(other.as_list::<i32>().iter());
            pairs.all(|pair| match pair {
                (Some(a), Some(b)) => are_close(&a, &b),
                (a, b) => a.is_none() && b.is_none(),
            })
        }
        DataType::Struct(_) => {
            let mut pairs = one
                .as_struct()
                .columns()
                .iter()
                .zip(other.as_struct().columns());
            pairs.all(|(a, b)| are_close(a, b))
        }
        _ => one == other,
    }
}
