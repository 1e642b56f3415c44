//! Where plans end: sinks and loose ends, and the order that each is owed.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::logical_expr::Expr;
use flumen_exec::{InputRequirement, RequiredDistribution, SortColumn};
use flumen_graph::{Error, Old, Sink};
use flumen_schemes::Written;
use flumen_tables::{SourceId, ambiguity_metadata};

use super::ambiguity::known_ambiguities;
use super::binder::Binder;
use super::diagnose::{are_all_absent, missing_field};
use super::order::OrderGuarantee;
use super::primitives::{SinkInput, output_fields, sink_input};
use super::relation::{Relation, RelationField};
use super::sink_keys::sink_keys;
use crate::bound::{BoundLooseEnd, BoundSink};
use crate::graph::{Purpose, StepId};
use crate::restart::{AttemptError, AttemptResult};

pub(super) fn bind_loose_end(
    binder: &mut Binder,
    step: StepId,
    mut rows: Relation,
) -> AttemptResult<BoundLooseEnd> {
    if binder.graph.purpose != Purpose::Rows {
        // The rows are computed only for the sake of the bad ones, so no field is needed.
        rows.fields.clear();
        return Ok(BoundLooseEnd {
            step,
            input: rows.into_plan_of_fields()?,
            requirement: InputRequirement::default(),
            collected: None,
        });
    }
    let (schema, exprs) = output_fields(&rows, &rows.fields)?;
    let input = sink_input(binder, rows, exprs, OrderGuarantee::SortedInSingleFile)?;
    Ok(BoundLooseEnd {
        step,
        input: input.plan,
        requirement: input.requirement,
        collected: Some(schema),
    })
}

/// Binds a `write` step. `sources` are all that the step reads, directly or not.
pub(super) fn bind_sink(
    binder: &mut Binder,
    step: StepId,
    sink: &Sink,
    rows: Relation,
    sources: &[SourceId],
) -> AttemptResult<BoundSink> {
    let partition_by = match rows.fields_named(&sink.options.partition_by) {
        Err(AttemptError::Failed(error))
            if let Some(cause) = missing_field(binder, &error, sources) =>
        {
            return Err(cause.into());
        }
        other => other?,
    };
    rows.fields_named(&sink.options.key)?;
    let file_fields = rows.fields_except(&partition_by);
    // With no files to read, a folder just has no parts.
    let may_be_empty = sink.is_folder() && are_all_absent(binder, sources);
    if file_fields.is_empty() && !may_be_empty {
        return Err(no_fields_to_write(&partition_by).into());
    }

    let schemes = &binder.inputs.services.schemes;
    let written = Written {
        format: binder.context.catalog.sink_format(sink)?,
        schema: schema_to_read_back(binder, &rows)?,
    };
    let (fields, mut exprs) = output_fields(&rows, &file_fields)?;
    if !file_fields.is_empty() {
        schemes.check_schema(&written.format, &fields)?;
    }
    let (_, partition_exprs) = output_fields(&rows, &partition_by)?;
    exprs.extend(partition_exprs);

    let is_ordered = !sink.is_folder() && rows.order.guarantee != OrderGuarantee::Unordered;
    let input = if !partition_by.is_empty() {
        partitioned_input(binder, rows, exprs, file_fields.len())?
    } else if sink.is_folder() {
        sink_input(binder, rows, exprs, OrderGuarantee::Sorted)?
    } else {
        sink_input(binder, rows, exprs, OrderGuarantee::SortedInSingleFile)?
    };
    let mut keys = Vec::new();
    if sink.is_folder() && sink.options.old == Some(Old::Keep) {
        let [in_files, in_folders] = [&file_fields, &partition_by]
            .map(|it| Vec::from_iter(it.iter().map(RelationField::name)));
        keys = sink_keys(binder, &input.plan, &in_files, &in_folders)?;
    }
    Ok(BoundSink {
        step,
        sink: sink.clone(),
        is_fragmented: !sink.is_folder() && input.requirement.allows_any_distribution(),
        input: input.plan,
        requirement: input.requirement,
        fields,
        partition_by: partition_by
            .iter()
            .map(|field| field.name().into())
            .collect(),
        written,
        is_ordered,
        keys,
    })
}

/// The input of a sink with `partition_by`, whose fields follow the `file_fields` in `exprs`. Rows
/// that must be sorted anyway are sorted by those first. The writer sorts any others into folders.
fn partitioned_input(
    binder: &mut Binder,
    mut rows: Relation,
    exprs: Vec<Expr>,
    file_fields: usize,
) -> AttemptResult<SinkInput> {
    if rows.order.guarantee < OrderGuarantee::SortedInSingleFile {
        return sink_input(binder, rows, exprs, OrderGuarantee::Sorted);
    }
    let distribution = if rows.order.guarantee == OrderGuarantee::Sorted {
        RequiredDistribution::Single
    } else {
        RequiredDistribution::Any
    };
    // Sorting by partition must not shuffle the rows within one.
    rows.order.guarantee = OrderGuarantee::Sorted;
    let mut order: Vec<_> = (file_fields..exprs.len())
        .map(SortColumn::ascending)
        .collect();
    let input = sink_input(binder, rows, exprs, OrderGuarantee::Sorted)?;
    order.extend(input.requirement.order);
    Ok(SinkInput {
        plan: input.plan,
        requirement: InputRequirement {
            distribution,
            order,
        },
    })
}

/// The fields as a later flow is to get them back. A field that has no type is written as text,
/// but must still fit any type when it is read. An ambiguous field must still be ambiguous.
fn schema_to_read_back(binder: &Binder, rows: &Relation) -> AttemptResult<SchemaRef> {
    let own = rows.schema()?;
    let (output, _) = output_fields(rows, &rows.fields)?;
    let mut fields = Vec::new();
    for ((own, output), field) in own.fields().iter().zip(output.fields()).zip(&rows.fields) {
        let typed = if own.data_type().is_null() {
            own
        } else {
            output
        };
        let facts = known_ambiguities(binder.context.catalog, &field.ambiguity);
        fields.push(Field::clone(typed).with_metadata(ambiguity_metadata(&facts)));
    }
    Ok(Arc::new(Schema::new(fields)))
}

fn no_fields_to_write(partition_by: &[RelationField]) -> Error {
    if partition_by.is_empty() {
        Error::data("there are no fields to write, since the input is empty")
            .with_hint("to write a header all the same, name the fields in `types`")
    } else {
        Error::mistake("the files would have no fields")
            .with_hint("leave a field out of `partition_by`")
    }
}
