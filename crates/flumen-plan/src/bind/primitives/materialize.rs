//! Replaces a relation by a leaf, so that its rows are computed only once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_empty_array};
use arrow::compute::concat;
use flumen_exec::{Properties, RowEstimate, read_spool};
use flumen_graph::Error;

use super::project::unqualify;
use super::sink_input::sink_input;
use crate::bind::binder::Binder;
use crate::bind::order::OrderGuarantee;
use crate::bind::relation::Relation;
use crate::context::SharedPlan;
use crate::evaluator::SpoolLifetime;
use crate::logical::{LeafRows, LeafTable, Spooled};
use crate::restart::AttemptResult;

/// Makes rows that have several readers a shared subplan. A plan is a tree, so DataFusion would
/// otherwise compute them once for each reader.
pub(crate) fn share(binder: &mut Binder, rows: Relation) -> AttemptResult<Relation> {
    let rows = unqualify(binder, rows)?;
    let shared = binder
        .context
        .shared
        .push(SharedPlan::Pending(rows.plan.clone()));
    replace_by_leaf(binder, &rows, LeafRows::Shared(shared))
}

/// Has the evaluator compute the rows now, and returns a relation that reads them back.
pub(crate) fn materialize(
    binder: &mut Binder,
    rows: Relation,
    lifetime: SpoolLifetime,
) -> AttemptResult<Relation> {
    let rows = unqualify(binder, rows)?;
    let spooled = binder.evaluator.spool(
        binder.context,
        binder.current.id,
        rows.plan.clone(),
        lifetime,
    )?;
    replace_by_leaf(binder, &rows, LeafRows::Spooled(spooled))
}

/// Like [`materialize`], but also counts the rows, which gives later plans their true number.
pub(crate) fn materialize_counted(
    binder: &mut Binder,
    rows: Relation,
) -> AttemptResult<(Relation, usize)> {
    let step = binder.current.id;
    let plan = rows.plan.clone();
    let spooled = binder
        .evaluator
        .spool(binder.context, step, plan, SpoolLifetime::Attempt)?;
    let taps = binder.inputs.services.taps.clone();
    let mut count = 0;
    for batch in read_spool(taps, spooled.files().collect(), vec![0]) {
        count += batch?.num_rows();
    }
    let counted = Spooled {
        folder: spooled.folder.clone(),
        properties: Properties {
            estimate: RowEstimate::whole(count as f64),
            ..spooled.properties.clone()
        },
        scratch: None,
    };
    let rows = replace_by_leaf(binder, &rows, LeafRows::Spooled(Arc::new(counted)))?;
    Ok((rows, count))
}

/// Has the evaluator compute the values of the first field now, in order.
pub(crate) fn evaluate_first_field(binder: &mut Binder, rows: Relation) -> AttemptResult<ArrayRef> {
    let value = rows.fields[0].expr();
    let data_type = rows.type_of(&value)?;
    let input = sink_input(
        binder,
        rows,
        vec![value],
        OrderGuarantee::SortedInSingleFile,
    )?;
    let mut chunks = binder.evaluator.first_column(
        binder.context,
        binder.current.id,
        input.plan,
        input.requirement,
    )?;
    // There may be no chunk, and `concat` needs one.
    chunks.push(new_empty_array(&data_type));
    let chunks: Vec<&dyn Array> = chunks.iter().map(AsRef::as_ref).collect();
    Ok(concat(&chunks).map_err(Error::from)?)
}

fn replace_by_leaf(
    binder: &mut Binder,
    rows: &Relation,
    leaf: LeafRows,
) -> AttemptResult<Relation> {
    let leaf = LeafTable::plan(Arc::clone(rows.plan.schema().inner()), leaf)?;
    unqualify(binder, rows.with_plan(leaf))
}
