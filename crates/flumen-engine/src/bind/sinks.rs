//! Where plans end, and the order that each end is owed.

use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::logical_expr::{Expr, LogicalPlan};
use flumen_graph::{Error, Sink};
use flumen_schemes::Written;
use flumen_taps::Address;

use super::relation::Key;
use super::{Binder, Field, Promise, Relation};
use crate::exec::{Arrangement, Write};
use crate::run::{Outcome, Setback};

/// A `write` step, ready for the folder that it is staged in.
pub(crate) struct PlannedSink {
    pub(crate) write: Write,
    pub(crate) input: LogicalPlan,
    pub(crate) written: Written,
    /// Whether the order of its rows is part of the result.
    pub(crate) is_ordered: bool,
}

impl Relation {
    /// Each key of the order: its column's place, whether it descends, whether nulls come first.
    pub(super) fn key_places(&self) -> Outcome<Vec<(usize, bool, bool)>> {
        let place = |key: &Key| {
            Ok((
                self.plan.schema().index_of_column(&key.column)?,
                key.descending,
                key.nulls_first,
            ))
        };
        self.order.keys.iter().map(place).collect()
    }

    /// Fields as they leave Flumen: instants in UTC, and one that has no type as text.
    pub(super) fn for_output(&self, fields: &[Field]) -> Outcome<(SchemaRef, Vec<Expr>)> {
        let (mut schema, mut exprs) = (Vec::new(), Vec::new());
        for field in fields {
            let to = match self.type_of(&field.expr())? {
                DataType::Null => DataType::Utf8,
                DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(unit, Some("UTC".into())),
                other => other,
            };
            exprs.push(self.cast(field.expr(), &to)?.alias(field.name()));
            schema.push(arrow::datatypes::Field::new(field.name(), to, true));
        }
        Ok((Arc::new(Schema::new(schema)), exprs))
    }

    /// The fields as a reader is to get them back: one that has no type still fits any.
    fn as_written(&self) -> Outcome<SchemaRef> {
        let (own, (output, _)) = (self.schema()?, self.for_output(&self.fields)?);
        let fields = own.fields().iter().zip(output.fields());
        let fields = fields.map(|(own, output)| {
            Arc::clone(if own.data_type().is_null() {
                own
            } else {
                output
            })
        });
        Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
    }
}

impl Binder<'_, '_> {
    /// A plan of `exprs`. If its order is promised at least as much as `owed`, its rows must be gathered and sorted.
    pub(super) fn arranged(
        &mut self,
        mut rows: Relation,
        exprs: Vec<Expr>,
        owed: Promise,
    ) -> Outcome<(LogicalPlan, Arrangement)> {
        rows.origin.clear();
        if rows.order.promise < owed {
            rows.order.keys.clear();
        }
        let rows = self.pick(rows, exprs)?;
        let order = rows.key_places()?;
        Ok((
            rows.plan,
            Arrangement {
                together: (!order.is_empty()).then(Vec::new),
                order,
            },
        ))
    }

    /// The rows of a step, for a spool: the fields, and then any columns of the order.
    pub(crate) fn collected(
        &mut self,
        step: usize,
    ) -> Outcome<(SchemaRef, LogicalPlan, Arrangement)> {
        let rows = self.bound[step].clone();
        let (schema, exprs) = rows.for_output(&rows.fields)?;
        let (plan, arrangement) = self.arranged(rows, exprs, Promise::Keyed)?;
        Ok((schema, plan, arrangement))
    }

    /// The rows of a step without their fields: they are computed for their bad rows alone.
    pub(crate) fn discarded(&mut self, step: usize) -> Outcome<LogicalPlan> {
        Relation {
            fields: Vec::new(),
            ..self.bound[step].clone()
        }
        .stripped()
    }

    pub(crate) fn sink(
        &mut self,
        step: usize,
        sink: &Sink,
        staging: Address,
    ) -> Outcome<PlannedSink> {
        let mut rows = self.bound[step].clone();
        let folders = match rows.find(&sink.options.partition_by) {
            Err(Setback::Failed(error)) if self.assume(step, &error) => return Err(Setback::Again),
            folders => folders?,
        };
        let mut fields = rows.fields.clone();
        fields.retain(|field| folders.iter().all(|folder| folder.column != field.column));
        // With no files to read, a folder just has no parts.
        if fields.is_empty() && !(sink.is_folder() && self.has_no_files(step)) {
            return Err(match folders[..] {
                [] => Error::data("there are no fields to write, since the input is empty")
                    .with_hint("to write a header all the same, name the fields in `types`"),
                _ => Error::mistake("the files would have no fields")
                    .with_hint("leave a field out of `partition_by`"),
            }
            .into());
        }
        let schemes = self.attempt.services.schemes.clone();
        let written = Written {
            format: schemes.format(&sink.path, &sink.options)?,
            schema: rows.as_written()?,
        };
        let (schema, _) = rows.for_output(&fields)?;
        if !fields.is_empty() {
            schemes.check_schema(&written.format, &schema)?;
        }
        let (_, exprs) = rows.for_output(&[fields, folders.clone()].concat())?;

        let is_ordered = !sink.is_folder() && rows.order.promise != Promise::Free;
        let (input, arrangement) = if folders.is_empty() {
            self.arranged(
                rows,
                exprs,
                if sink.is_folder() {
                    Promise::Sorted
                } else {
                    Promise::Keyed
                },
            )?
        } else {
            let gathered = rows.order.promise == Promise::Sorted;
            // Sorting by folder must not shuffle the rows of one.
            rows.order.promise = if rows.order.promise == Promise::Free {
                Promise::Free
            } else {
                Promise::Sorted
            };
            let (input, within) = self.arranged(rows, exprs, Promise::Sorted)?;
            let by_folder = (schema.fields().len()..)
                .take(folders.len())
                .map(|place| (place, false, false));
            (
                input,
                Arrangement {
                    together: gathered.then(Vec::new),
                    order: by_folder.chain(within.order).collect(),
                },
            )
        };
        let write = Write {
            desk: self.attempt.desk(),
            shown: sink.path.clone(),
            staging,
            format: written.format.clone(),
            fields: schema,
            fragments: !sink.is_folder() && arrangement.together.is_none(),
            partition_by: folders.iter().map(|field| field.name().into()).collect(),
            arrangement,
        };
        Ok(PlannedSink {
            write,
            input,
            written,
            is_ordered,
        })
    }
}
