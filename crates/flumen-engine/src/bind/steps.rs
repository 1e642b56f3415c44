//! Each step, in terms of the primitives.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions::expr_fn::{
    character_length, coalesce, regexp_replace, split_part, trim,
};
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::utils::{find_aggregate_exprs, find_window_exprs};
use datafusion::logical_expr::{Expr, lit};
use flumen_graph::{
    Code, Error, FieldType, Op, Parse, SortKey, Step, Unpivot, find_name, type_name,
};

use super::combine::meet;
use super::narrow::Named;
use super::relation::{Key, distinct_names};
use super::{Binder, Field, Promise, Relation, Trace};
use crate::engine::MAX_PARALLELISM;
use crate::ops::{Operation, group_names};
use crate::run::Outcome;
use crate::types::{MAX_DIGITS, digits};

impl Binder<'_, '_> {
    pub(super) fn lower(&mut self, mut inputs: Vec<Relation>) -> Outcome<Relation> {
        match self.pipe().step() {
            Step::Read(source) => self.read(source),
            Step::Rows(memory) => self.memory(memory),
            Step::Persist(kept) => self.persist(kept, inputs.pop()),
            Step::Merge(missing) => self.merge(inputs, *missing),
            Step::Sql { query, tables } => self.sql(query, tables, inputs),
            Step::Buffer { by, order, op } => self.buffer(inputs, by, order, op),
            step => match (step, inputs.pop(), inputs.pop()) {
                (Step::Join(join), Some(right), Some(left)) => self.join_step(left, right, join),
                (_, Some(rows), None) => self.lower_single(step, rows),
                _ => Err(Error::mistake(format!(
                    "`{}` has the wrong number of inputs",
                    step.name()
                ))
                .into()),
            },
        }
    }

    fn lower_single(&mut self, step: &Step, rows: Relation) -> Outcome<Relation> {
        match step {
            Step::Filter(condition) => self.located(condition, |binder| {
                binder.filter(rows.clone(), binder.expr(&rows, condition)?)
            }),
            Step::Assert(condition) => self.located(condition, |binder| {
                let holds = binder.condition(&rows, binder.expr(&rows, condition)?)?;
                Ok(binder
                    .each(
                        rows,
                        Operation::Require("the assertion fails".into()),
                        vec![("condition".into(), holds)],
                    )?
                    .0)
            }),
            Step::Derive(fields) => fields.iter().try_fold(rows, |rows, (name, value)| {
                self.located(value, |binder| binder.derive(rows, name, value))
            }),
            Step::Select(names) => {
                let fields = rows.find(names)?;
                self.keep(rows, &fields)
            }
            Step::Drop(names) => {
                let fields = others(&rows, &rows.find(names)?);
                self.keep(rows, &fields)
            }
            Step::Rename(names) => self.rename(rows, names),
            Step::Cast(types) => types
                .iter()
                .try_fold(rows, |rows, (name, to)| self.cast(rows, name, *to)),
            Step::Parse(parse) => self.parse(rows, parse),
            Step::Split(split) => {
                let text = text_argument(&rows, &split.field)?;
                self.apply(rows, Operation::Split(split.clone()), text)
            }
            Step::Explode(name) => {
                let list = rows.field(name)?;
                let list = vec![(
                    list.name().into(),
                    rows.typed(list.expr(), &DataType::new_list(DataType::Null, true))?,
                )];
                self.apply(rows, Operation::Explode, list)
            }
            Step::Unpivot(unpivot) => self.unpivot(rows, unpivot),
            Step::Sample { fraction, seed } => {
                let keys = rows.order.keys.iter().map(|key| key.column.clone().into());
                let position = keys
                    .chain([lit(true)])
                    .map(|part| ("position".into(), part))
                    .collect();
                Ok(self
                    .each(
                        rows,
                        Operation::Sample {
                            fraction: *fraction,
                            seed: *seed,
                        },
                        position,
                    )?
                    .0)
            }
            Step::Each(op) => {
                let arguments = Self::arguments(&rows, op)?;
                let (mut rows, results) = self.each(rows, Operation::User(op.key()), arguments)?;
                if matches!(op.code(), Code::Generator(generator) if !generator.keeps_fields()) {
                    rows.fields.clear();
                }
                self.place(rows, results)
            }
            Step::Group { by, aggregates } => self.group(rows, by, aggregates),
            Step::Crosstab { by, column, value } => self.crosstab(rows, by, column, value),
            Step::Top { count, by, order } => {
                let (keys, rows) = (rows.find(by)?, self.sort_step(rows, order)?);
                let mut rows = self.firsts(rows, keys.iter().map(Field::expr).collect(), *count)?;
                rows.order = rows.order.under(
                    keys.into_iter()
                        .map(|key| Key::ascending(key.column))
                        .collect(),
                    Promise::Keyed,
                );
                Ok(rows)
            }
            Step::Distinct(names) => {
                let mut rows = match rows.find(names)? {
                    keys if keys.is_empty() => {
                        self.aggregate(rows.clone(), rows.exprs(), Vec::new())?
                    }
                    keys => self.firsts(rows, keys.iter().map(Field::expr).collect(), 1)?,
                };
                rows.order.promise = Promise::Free;
                Ok(rows)
            }
            Step::Unique(names) => self.unique(rows, names),
            Step::Sort(order) => self.sort_step(rows, order),
            Step::Limit(count) => self.firsts(rows, Vec::new(), *count),
            Step::Partition { by, count } => self.partition_step(rows, by, *count),
            Step::Command(command) => self.command(rows, command),
            Step::Write(_) | Step::Trap(_) => Ok(rows),
            _ => Err(
                Error::mistake(format!("`{}` has the wrong number of inputs", step.name())).into(),
            ),
        }
    }

    /// Points the mistakes of `bind` at an expression.
    fn located<T>(
        &mut self,
        expr: &flumen_graph::Expr,
        bind: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        bind(self).map_err(|setback| setback.map(|error| error.at(expr.text().location())))
    }

    /// The fields that an operation reads, under its names for them.
    pub(super) fn arguments(rows: &Relation, op: &Op) -> Outcome<Named> {
        match op.code().arguments() {
            Some(names) => names
                .into_iter()
                .map(|name| {
                    Ok((
                        name.clone(),
                        rows.typed(rows.field(&name)?.expr(), &DataType::Utf8)?,
                    ))
                })
                .collect(),
            None => rows
                .fields
                .iter()
                .map(|field| {
                    Ok((
                        field.name().into(),
                        rows.typed(field.expr(), &DataType::Utf8)?,
                    ))
                })
                .collect(),
        }
    }

    fn apply(
        &mut self,
        rows: Relation,
        operation: Operation,
        arguments: Named,
    ) -> Outcome<Relation> {
        let (rows, results) = self.each(rows, operation, arguments)?;
        self.place(rows, results)
    }

    fn derive(
        &mut self,
        mut rows: Relation,
        name: &str,
        value: &flumen_graph::Expr,
    ) -> Outcome<Relation> {
        let mut value = self.expr(&rows, value)?;
        if !find_aggregate_exprs([&value]).is_empty() {
            let error =
                Error::mistake("`derive` works on each row, so it cannot call an aggregate");
            return Err(error
                .with_hint("use `group`, or make it a window with `OVER ()`")
                .into());
        }
        for window in find_window_exprs([&value]) {
            let (name, column);
            name = self.hidden();
            (rows, column) = self.window(rows, window.clone().alias(name))?;
            value = value
                .transform_down(|node| {
                    Ok(if node == window {
                        Transformed::yes(column.clone().into())
                    } else {
                        Transformed::no(node)
                    })
                })?
                .data;
        }
        let mut value = self.prepare(&rows, value)?.unalias();
        rows = self.guard(rows, [&mut value])?;
        self.place(rows, vec![(name.into(), value.unalias())])
    }

    fn keep(&mut self, rows: Relation, fields: &[Field]) -> Outcome<Relation> {
        if fields.is_empty() {
            return Err(Error::mistake("no field would be left").into());
        }
        self.pick(rows, fields.iter().map(Field::expr).collect())
    }

    fn rename(&mut self, rows: Relation, renames: &[(String, String)]) -> Outcome<Relation> {
        let mut names: Vec<&str> = rows.names().collect();
        for (old, new) in renames {
            names[find_name("field", old, rows.names())?] = new;
        }
        distinct_names(names.iter().copied())?;
        let exprs = rows
            .fields
            .iter()
            .zip(names)
            .map(|(field, name)| field.expr().alias(name))
            .collect();
        self.pick(rows, exprs)
    }

    fn cast(&mut self, mut rows: Relation, name: &str, to: FieldType) -> Outcome<Relation> {
        let from = rows.type_of(&rows.field(name)?.expr())?;
        let to = match (to.data_type(), digits(&from)) {
            (Some(DataType::Timestamp(..)), _) if matches!(from, DataType::Timestamp(..)) => from,
            (Some(to), _) => to,
            (None, Some((_, scale))) => DataType::Decimal128(MAX_DIGITS, scale),
            (None, None) => {
                rows = self.materialise(rows, None)?;
                self.decimal_for(&rows, name)?
            }
        };
        let field = named(&[rows.field(name)?.clone()]);
        self.apply(rows, Operation::Cast(to), field)
    }

    /// The decimal type at the largest scale of a field's values. `rows` are read for it, so they should be kept ones.
    fn decimal_for(&mut self, rows: &Relation, name: &str) -> Outcome<DataType> {
        let text = rows.cast(rows.field(name)?.expr(), &DataType::Utf8)?;
        let fraction = regexp_replace(
            split_part(trim(vec![text]), lit("."), lit(2i64)),
            lit("^.*[^0-9].*$"),
            lit(""),
            None,
        );
        let scales = self.aggregate(
            rows.clone(),
            Vec::new(),
            vec![max(character_length(fraction))],
        )?;
        let scale = scales.cast(
            coalesce(vec![scales.fields[0].expr(), lit(0)]),
            &DataType::Int64,
        )?;
        let scale = self.project(scales, vec![scale.alias("scale")])?;
        let scale = self.ask(scale)?.as_primitive::<Int64Type>().value(0);
        Ok(DataType::Decimal128(
            MAX_DIGITS,
            scale.min(MAX_DIGITS.into()) as i8,
        ))
    }

    fn parse(&mut self, rows: Relation, parse: &Parse) -> Outcome<Relation> {
        let groups = group_names(&parse.pattern)?;
        let (mut types, mut unsized_decimals) = (vec![DataType::Utf8; groups.len()], Vec::new());
        for (name, declared) in &parse.types {
            let group = find_name("group", name, groups.iter().map(String::as_str))?;
            match declared.data_type() {
                Some(DataType::Timestamp(unit, _))
                    if parse
                        .date_format
                        .as_ref()
                        .is_some_and(|format| format.contains("z") || format.contains("%s")) =>
                {
                    types[group] = DataType::Timestamp(unit, Some("UTC".into()));
                }
                Some(data_type) => types[group] = data_type,
                None => unsized_decimals.push(&groups[group]),
            }
        }
        let text = text_argument(&rows, &parse.field)?;
        let (rows, results) = self.each(rows, Operation::Parse(parse.clone(), types), text)?;
        let results = results
            .into_iter()
            .map(|(name, value)| Ok((name, self.in_zone(&rows, value)?)))
            .collect::<Outcome<_>>()?;
        let rows = self.place(rows, results)?;
        unsized_decimals.into_iter().try_fold(rows, |rows, group| {
            self.cast(rows, group, FieldType::Decimal)
        })
    }

    fn unpivot(&mut self, rows: Relation, unpivot: &Unpivot) -> Outcome<Relation> {
        let turned = match (&unpivot.fields, &unpivot.except) {
            (Some(fields), None) => rows.find(fields)?,
            (None, Some(except)) => others(&rows, &rows.find(except)?),
            _ => return Err(Error::mistake("`unpivot` takes either `fields` or `except`").into()),
        };
        if turned.is_empty() {
            return Err(Error::mistake("there are no fields to unpivot").into());
        }
        let names = [
            unpivot.name.as_deref().unwrap_or("name"),
            unpivot.value.as_deref().unwrap_or("value"),
        ];
        let staying = others(&rows, &turned);
        distinct_names(staying.iter().map(Field::name).chain(names)).map_err(|clash| {
            clash.map(|clash| clash.with_hint("choose other names with `name` and `value`"))
        })?;
        let types = turned
            .iter()
            .map(|field| rows.type_of(&field.expr()))
            .collect::<Outcome<Vec<_>>>()?;
        let (met, doubt) = meet(names[1], &types)?;
        let arguments = turned
            .iter()
            .map(|field| Ok((field.name().into(), rows.as_common(field, &met)?)))
            .collect::<Outcome<_>>()?;
        let (rows, results) = self.each(rows, Operation::Unpivot, arguments)?;
        let new = results
            .into_iter()
            .zip(names)
            .map(|((_, column), name)| column.alias(name));
        let mut rows = self.pick(rows, staying.iter().map(Field::expr).chain(new).collect())?;
        rows.fields[staying.len() + 1].traces = turned
            .into_iter()
            .flat_map(|field| field.traces)
            .chain(doubt.map(Trace::Doubt))
            .collect();
        Ok(rows)
    }

    fn unique(&mut self, rows: Relation, names: &[String]) -> Outcome<Relation> {
        let keys = if names.is_empty() {
            rows.fields.clone()
        } else {
            rows.find(names)?
        };
        let (rows, number) = self.number(rows, keys.iter().map(Field::expr).collect())?;
        // The keys are arguments only so that the message shows them.
        let arguments = [("first".into(), number.eq(lit(1u64)))]
            .into_iter()
            .chain(named(&keys))
            .collect();
        Ok(self
            .each(
                rows,
                Operation::Require("the key is repeated".into()),
                arguments,
            )?
            .0)
    }

    pub(super) fn sort_step(&mut self, rows: Relation, order: &[SortKey]) -> Outcome<Relation> {
        let keys = order
            .iter()
            .map(|key| Ok(rows.field(&key.field)?.expr().sort(!key.descending, false)))
            .collect::<Outcome<_>>()?;
        self.sort(rows, keys)
    }

    fn partition_step(
        &mut self,
        rows: Relation,
        by: &[String],
        count: Option<usize>,
    ) -> Outcome<Relation> {
        let count = count.unwrap_or(self.attempt.engine.settings().parallelism);
        if !(1..=MAX_PARALLELISM).contains(&count) {
            return Err(
                Error::mistake(format!("`count` must be from 1 to {MAX_PARALLELISM}")).into(),
            );
        }
        let keys: Vec<Expr> = match rows.find(by)? {
            keys if keys.is_empty() => rows
                .order
                .keys
                .iter()
                .map(|key| key.column.clone().into())
                .collect(),
            keys => keys.iter().map(Field::expr).collect(),
        };
        if keys.is_empty() {
            Ok(rows)
        } else {
            Self::partition(rows, keys, Some(count))
        }
    }
}

fn named(fields: &[Field]) -> Named {
    fields
        .iter()
        .map(|field| (field.name().into(), field.expr()))
        .collect()
}

fn others(rows: &Relation, these: &[Field]) -> Vec<Field> {
    rows.fields
        .iter()
        .filter(|field| these.iter().all(|this| this.column != field.column))
        .cloned()
        .collect()
}

/// A field as the text that a step cuts up. Whether a file's values all looked like numbers must not matter.
fn text_argument(rows: &Relation, name: &str) -> Outcome<Named> {
    let field = rows.field(name)?;
    match rows.type_of(&field.expr())? {
        nested if nested.is_nested() => {
            Err(Error::mistake(format!("`{name}` is {}, not text", type_name(&nested))).into())
        }
        _ => Ok(vec![(
            field.name().into(),
            rows.cast(field.expr(), &DataType::Utf8)?,
        )]),
    }
}
