//! The `read` step, and the scan of a source.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use flumen_exec::FunctionKey;
use flumen_exec::hidden::Position;
use flumen_graph::Error;
use flumen_tables::{BadRowPolicy, SourceId};

use crate::bind::ambiguity::AmbiguitySource;
use crate::bind::binder::Binder;
use crate::bind::expr::in_engine_zone;
use crate::bind::order::{OrderGuarantee, RowOrder};
use crate::bind::primitives::project_checked;
use crate::bind::prune_columns::prune_columns;
use crate::bind::relation::{OuterAmbiguities, Relation, RelationField};
use crate::logical::{LeafRows, LeafTable};
use crate::restart::AttemptResult;

/// The first positions, which are the file and the offset, give the order. The rest give the
/// origin.
const ORDER_POSITIONS: usize = 2;

pub(super) fn read(binder: &mut Binder) -> AttemptResult<Relation> {
    match binder.inputs.sources.get(&binder.current.id) {
        Some(&source) => scan(binder, source),
        None => Err(Error::internal("a source was not opened before it was bound").into()),
    }
}

/// The rows of a source, with its fields as steps are to see them.
pub(super) fn scan(binder: &mut Binder, source: SourceId) -> AttemptResult<Relation> {
    let mut rows = leaf(binder, source)?;
    prune_columns(binder.graph, binder.current.id, &mut rows.fields);

    let untyped = FunctionKey::Untyped.scalar(binder.operations())?;
    let facts = &binder.context.catalog[source].schema().facts;
    let mut exprs = Vec::new();
    for field in &rows.fields {
        let value = match field.ambiguity[..] {
            // The field is text only because no value has been seen, so it may stand for any type.
            [
                AmbiguitySource::Field {
                    field: position, ..
                },
            ] if facts[position].is_valueless => untyped.call(vec![field.expr()]),
            _ => in_engine_zone(binder, &rows, field.expr())?,
        };
        exprs.push(value.alias(field.name()));
    }
    for name in binder.inputs.hints.assumed_fields_of(source) {
        exprs.push(lit(ScalarValue::Null).alias(name));
    }
    project_checked(binder, rows, exprs)
}

/// The rows of a source as its scan yields them.
fn leaf(binder: &mut Binder, source: SourceId) -> AttemptResult<Relation> {
    let source_fields = binder.context.catalog[source]
        .schema()
        .arrow
        .fields()
        .clone();
    let mut columns = source_fields.to_vec();
    for position in Position::ALL {
        columns.push(Arc::new(Field::new(
            binder.hidden_names.fresh(),
            position.data_type(),
            false,
        )));
    }
    // A scan knows the line of each of its own bad rows, so it can always name one.
    let policy = match binder.current.bad_row_policy {
        BadRowPolicy::Fail => BadRowPolicy::Stop,
        policy => policy,
    };
    let rows = LeafRows::Source {
        source,
        step: binder.current.id,
        policy,
    };
    let plan = LeafTable::plan(Arc::new(Schema::new(columns)), rows)?;

    let mut columns = plan.schema().columns();
    let mut order = columns.split_off(source_fields.len());
    let origin = order.split_off(ORDER_POSITIONS);
    let mut fields = Vec::new();
    for (position, column) in columns.into_iter().enumerate() {
        let mut field = RelationField::new(column);
        let data_type = source_fields[position].data_type();
        if data_type.is_string() || data_type.is_nested() {
            field.ambiguity.push(AmbiguitySource::Field {
                source,
                field: position,
            });
        }
        fields.push(field);
    }
    Ok(Relation {
        plan,
        fields,
        order: RowOrder::ascending(order, OrderGuarantee::AlreadyInOrder),
        origin: if binder.finds_bad_rows() {
            origin
        } else {
            Vec::new()
        },
        outer_ambiguities: OuterAmbiguities::new(),
    })
}
