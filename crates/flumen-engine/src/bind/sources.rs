//! Rows that start at a leaf: files, memory, and what an earlier job of the attempt has kept.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array, new_empty_array};
use arrow::compute::{CastOptions, cast_with_options, concat};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};
use flumen_graph::{Error, Kept, Memory, ReadOptions, Source};

use super::{Binder, Field, Order, Promise, Relation, Trace};
use crate::exec::{self, OnBad, Position, Shape, Size, Spool, write_spool};
use crate::functions::FunctionKey;
use crate::plan::{Leaf, Node, Rows, Shared, Spooled};
use crate::run::{Outcome, Scratch};
use crate::types::{batch, canonical};

impl Binder<'_, '_> {
    pub(super) fn read(&mut self, source: &Source) -> Outcome<Relation> {
        let source = self.attempt.catalog.source(source)?;
        self.sources[self.step].push(source);
        self.scan(source)
    }

    fn scan(&mut self, source: usize) -> Outcome<Relation> {
        let table = Arc::clone(&self.attempt.catalog.sources[source].table.schema);
        let positions = Position::ALL.map(|position| {
            Arc::new(arrow::datatypes::Field::new(
                self.hidden(),
                position.data_type(),
                false,
            ))
        });
        let schema = Schema::new(
            table
                .fields()
                .iter()
                .cloned()
                .chain(positions)
                .collect::<Vec<_>>(),
        );
        // A scan's own bad rows always have their line.
        let on_bad = if self.on_bad == OnBad::Fail {
            OnBad::Stop
        } else {
            self.on_bad
        };
        let plan = Leaf::plan(
            Arc::new(schema),
            Rows::Files {
                source,
                step: self.step,
                on_bad,
            },
        )?;

        let mut columns = plan.schema().columns();
        let mut order = columns.split_off(table.fields().len());
        let origin = order.split_off(2);
        let fields =
            columns
                .into_iter()
                .zip(table.fields())
                .enumerate()
                .map(|(field, (column, found))| Field {
                    column,
                    traces: Vec::from_iter(
                        (found.data_type().is_string() || found.data_type().is_nested())
                            .then_some(Trace::Source { source, field }),
                    ),
                });
        let mut fields: Vec<Field> = fields.collect();
        self.graph.keep_demanded(self.step, &mut fields);
        let origin = if self.on_bad == OnBad::Fail {
            Vec::new()
        } else {
            origin
        };
        let rows = Relation {
            plan,
            fields,
            order: Order::by(order, Promise::InPlace),
            origin,
        };

        let untyped = FunctionKey::Untyped.scalar(&self.attempt.services.operations)?;
        let valueless = &self.attempt.catalog.sources[source].table.valueless;
        let exprs = rows.fields.iter().map(|field| {
            let value = match field.traces[..] {
                [Trace::Source { field: place, .. }] if valueless[place] => {
                    untyped.call(vec![field.expr()])
                }
                _ => self.in_zone(&rows, field.expr())?,
            };
            Ok(value.alias(field.name()))
        });
        let assumed = self.attempt.catalog.sources[source].assumed.iter();
        let exprs = exprs
            .chain(assumed.map(|name| Ok(lit(ScalarValue::Null).alias(name))))
            .collect::<Outcome<_>>()?;
        self.pick(rows, exprs)
    }

    /// An instant in the engine's zone, which decides its day and hour.
    pub(super) fn in_zone(&self, rows: &Relation, value: Expr) -> Outcome<Expr> {
        match (
            &self.attempt.engine.settings().timezone,
            rows.column_of(&value),
        ) {
            (Some(zone), Some(_))
                if let DataType::Timestamp(unit, Some(_)) = rows.type_of(&value)? =>
            {
                rows.cast(
                    value,
                    &DataType::Timestamp(unit, Some(zone.as_str().into())),
                )
            }
            _ => Ok(value),
        }
    }

    /// The program's rows go to a spool, where any task can read them.
    pub(super) fn memory(&mut self, Memory(memory): &Memory) -> Outcome<Relation> {
        let (given, batches) = (**memory).as_ref().map_err(Error::clone)?;
        let fields = given.fields().iter().map(|field| {
            arrow::datatypes::Field::new(field.name(), canonical(field.data_type()), true)
        });
        let position = arrow::datatypes::Field::new(self.hidden(), DataType::UInt64, false);
        let schema = Arc::new(Schema::new(fields.chain([position]).collect::<Vec<_>>()));
        let settings = self.attempt.engine.settings().clone();
        let total: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let length = total
            .div_ceil(settings.parallelism)
            .clamp(1, settings.batch_size.max(1));

        let (mut partitions, mut before) = (vec![Vec::new(); settings.parallelism], 0);
        for rows in batches {
            if !rows
                .columns()
                .iter()
                .map(|column| column.data_type())
                .eq(given.fields().iter().map(|field| field.data_type()))
            {
                return Err(Error::mistake(
                    "a batch does not have the schema that was given with it",
                )
                .into());
            }
            for start in (0..rows.num_rows()).step_by(length) {
                let (rows, strictly) = (
                    rows.slice(start, length.min(rows.num_rows() - start)),
                    CastOptions {
                        safe: false,
                        ..Default::default()
                    },
                );
                let columns = rows
                    .columns()
                    .iter()
                    .zip(schema.fields())
                    .map(|(column, field)| cast_with_options(column, field.data_type(), &strictly));
                let positions: ArrayRef = Arc::new(UInt64Array::from_iter_values(
                    before as u64..(before + rows.num_rows()) as u64,
                ));
                let columns = columns
                    .chain([Ok(positions)])
                    .collect::<Result<_, _>>()
                    .map_err(Error::from)?;
                partitions[before * settings.parallelism / total].push(batch(
                    &schema,
                    columns,
                    rows.num_rows(),
                )?);
                before += rows.num_rows();
            }
        }
        let folder = self.attempt.spool_folder();
        for (partition, batches) in partitions.iter().enumerate() {
            write_spool(
                &self.attempt.services.taps,
                &Spool::file(&folder, partition),
                &schema,
                batches,
            )?;
        }
        let shape = Shape {
            schema: Arc::clone(&schema),
            partitions: partitions.len(),
            keys: None,
            size: Size::whole(total as f64),
        };
        let plan = Leaf::plan(
            schema,
            Rows::Spooled(Arc::new(Spooled {
                folder,
                shape,
                _scratch: None,
            })),
        )?;
        let mut columns = plan.schema().columns();
        let order = Order::by(columns.pop(), Promise::InPlace);
        self.tidy(Relation {
            plan,
            fields: columns.into_iter().map(Field::new).collect(),
            order,
            origin: Vec::new(),
        })
    }

    /// Makes rows that several steps read into a leaf, so that they are computed once.
    pub(super) fn share(&mut self, rows: Relation) -> Outcome<Relation> {
        let rows = self.tidy(rows)?;
        let leaf = Leaf::plan(
            Arc::clone(rows.plan.schema().inner()),
            Rows::Shared(self.attempt.shared.len()),
        )?;
        self.attempt.shared.push(Shared::Pending(rows.plan.clone()));
        self.tidy(rows.moved_to(leaf))
    }

    /// Computes rows now, and returns them as a leaf. They are kept in `scratch`, or else until the attempt ends.
    pub(super) fn materialise(
        &mut self,
        rows: Relation,
        scratch: Option<Scratch>,
    ) -> Outcome<Relation> {
        let rows = self.tidy(rows)?;
        let spooled = self
            .attempt
            .spool(rows.plan.clone(), Default::default(), scratch)?;
        let leaf = Leaf::plan(
            Arc::clone(rows.plan.schema().inner()),
            Rows::Spooled(spooled),
        )?;
        self.tidy(rows.moved_to(leaf))
    }

    /// Computes the values of the first field now, in order.
    pub(super) fn ask(&mut self, rows: Relation) -> Outcome<ArrayRef> {
        let value = rows.fields[0].expr();
        let none = new_empty_array(&rows.type_of(&value)?);
        let (plan, arrangement) = self.arranged(rows, vec![value], Promise::Keyed)?;
        let spooled = self.attempt.spool(plan, arrangement, None)?;
        let batches = exec::read_spool(
            self.attempt.services.taps.clone(),
            spooled.files().collect(),
            vec![0],
        );
        let columns = batches
            .map(|rows| Ok(Arc::clone(rows?.column(0))))
            .chain([Ok(none)])
            .collect::<Outcome<Vec<_>>>()?;
        Ok(concat(&columns.iter().map(AsRef::as_ref).collect::<Vec<_>>()).map_err(Error::from)?)
    }

    pub(super) fn persist(&mut self, kept: &Kept, input: Option<Relation>) -> Outcome<Relation> {
        let mut rows = match input {
            Some(rows) if !self.graph.purpose.persists() => return Ok(rows),
            Some(rows) => Relation {
                origin: Vec::new(),
                ..rows
            },
            None => {
                let rows = kept
                    .slot()
                    .clone()
                    .and_then(|rows| rows.downcast::<Relation>().ok());
                return self.tidy(Relation::clone(
                    &*rows.ok_or_else(|| Error::internal("persisted rows have gone"))?,
                ));
            }
        };
        // A later action cannot ask the sources, so doubts are settled now.
        rows.fields
            .iter()
            .for_each(|field| self.tally(&field.traces));
        rows = self.materialise(rows, Some(self.attempt.new_scratch()?))?;
        for place in 0..rows.fields.len() {
            rows.fields[place].traces =
                Vec::from_iter(self.doubt(&rows.fields[place].traces).map(Trace::Doubt));
        }
        self.persisted.push((kept.clone(), Arc::new(rows.clone())));
        Ok(rows)
    }

    /// Only the program knows its fields, so it runs now, and what it prints is read as files are.
    pub(super) fn command(
        &mut self,
        rows: Relation,
        command: &flumen_graph::Command,
    ) -> Outcome<Relation> {
        let (program, arguments) = command
            .run
            .split_first()
            .ok_or_else(|| Error::mistake("`run` names no program"))?;
        let promise = if rows.order.promise == Promise::Free {
            Promise::Free
        } else {
            Promise::InPlace
        };
        let (fields, exprs) = rows.for_output(&rows.fields)?;
        let (plan, arrangement) = self.arranged(rows, exprs, Promise::Keyed)?;
        let desk = self.attempt.desk();
        let operator = exec::Command {
            desk: desk.clone(),
            location: self.pipe().location().clone(),
            program: program.clone(),
            arguments: arguments.to_vec(),
            folder: self.attempt.engine.settings().folder.clone(),
            fields,
            arrangement,
        };
        self.attempt.run_early(Node::sink(operator, plan))?;

        let (taps, shown) = (
            &self.attempt.services.taps,
            format!("the output of `{program}`"),
        );
        let mut files = Vec::new();
        for file in desk
            .collect(taps)?
            .into_iter()
            .flat_map(|report| report.files)
            .filter(|file| file.stored.size > 0)
        {
            files.extend(
                taps.stat(&file.stored.address)?
                    .map(|listed| (listed, shown.clone())),
            );
        }
        if files.is_empty() && command.types.is_empty() {
            let error = Error::operation(format!(
                "the program `{program}` printed nothing, not even a header"
            ));
            return Err(error
                .with_hint("if that is fine, name its fields in `types`")
                .into());
        }
        let (format, delimiter) = (Some("csv".into()), Some(",".into()));
        let options = ReadOptions {
            format,
            delimiter,
            skip: Some(0),
            types: command.types.clone(),
            optional: true,
            ..ReadOptions::default()
        };
        let source = self.attempt.catalog.add(shown, files, options)?;
        self.attempt.printed.insert(source);
        // Another attempt would run the program again, and so could not use what this one learns.
        self.attempt.survey(source)?;
        let rows = self.scan(source)?;
        Ok(Relation {
            order: Order {
                promise,
                ..rows.order
            },
            origin: Vec::new(),
            ..rows
        })
    }
}
