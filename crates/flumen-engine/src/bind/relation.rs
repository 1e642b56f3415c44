//! A logical plan, with what Flumen knows of its rows that DataFusion does not.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::Column;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection, SortExpr};
use flumen_graph::{Error, find_name};

use super::Binder;
use crate::run::Outcome;
use crate::types::canonical;

const HIDDEN: &str = "__flumen_";

/// Whether a column is one of ours, which no user sees.
pub(crate) fn is_hidden(name: &str) -> bool {
    name.starts_with(HIDDEN)
}

/// A text in which each hidden column is called by the name after its number, or else by that number.
pub(crate) fn plain_names(text: &str) -> String {
    let mut parts = text.split(HIDDEN);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |plain, part| {
        match part
            .trim_start_matches(|c: char| c.is_ascii_digit())
            .strip_prefix('_')
        {
            Some(named) => plain + named,
            None => plain + "#" + part,
        }
    })
}

/// The plan has a column for each field, and hidden ones for the order and the origin. Those that nothing comes to
/// need are pruned like any other, so they cost nothing.
#[derive(Clone)]
pub(super) struct Relation {
    pub(super) plan: LogicalPlan,
    pub(super) fields: Vec<Field>,
    pub(super) order: Order,
    /// The split, line and record that each row came from; empty after a wide step, or if no bad row is looked for.
    pub(super) origin: Vec<Column>,
}

#[derive(Clone)]
pub(super) struct Field {
    pub(super) column: Column,
    /// For text, or structs, that have come unchanged from elsewhere, where to ask whether it is in doubt.
    pub(super) traces: Vec<Trace>,
}

#[derive(Clone)]
pub(super) enum Trace {
    Source {
        source: usize,
        field: usize,
    },
    /// The member of this name, at any depth in that field.
    Member {
        source: usize,
        field: usize,
        name: String,
    },
    Doubt(Error),
}

/// An order of the rows that does not depend on how the work is cut. It is only sorted by where a step or a sink
/// needs it.
#[derive(Clone)]
pub(super) struct Order {
    pub(super) keys: Vec<Key>,
    pub(super) promise: Promise,
}

#[derive(Clone)]
pub(super) struct Key {
    pub(super) column: Column,
    pub(super) descending: bool,
    pub(super) nulls_first: bool,
}

/// What a sink owes the order, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Promise {
    /// The partitions, one after the other, are in order as they are.
    InPlace,
    /// Nothing.
    Free,
    /// A single file is sorted.
    Keyed,
    /// Every sink is sorted.
    Sorted,
}

impl Field {
    pub(super) fn new(column: Column) -> Self {
        Self {
            column,
            traces: Vec::new(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.column.name
    }

    pub(super) fn expr(&self) -> Expr {
        Expr::Column(self.column.clone())
    }
}

impl Key {
    pub(super) fn ascending(column: Column) -> Self {
        Self {
            column,
            descending: false,
            nulls_first: false,
        }
    }

    pub(super) fn sort_expr(&self) -> SortExpr {
        Expr::Column(self.column.clone()).sort(!self.descending, self.nulls_first)
    }
}

impl Order {
    pub(super) fn by(columns: impl IntoIterator<Item = Column>, promise: Promise) -> Self {
        Self {
            keys: columns.into_iter().map(Key::ascending).collect(),
            promise,
        }
    }

    /// By `first`, with ties in this order.
    pub(super) fn under(&self, first: Vec<Key>, promise: Promise) -> Self {
        let mut seen = HashSet::new();
        let keys = first
            .into_iter()
            .chain(self.keys.iter().cloned())
            .filter(|key| seen.insert(key.column.clone()));
        Self {
            keys: keys.collect(),
            promise,
        }
    }

    /// The same order, of rows that a repartition has moved.
    pub(super) fn disturbed(self) -> Self {
        Self {
            promise: if self.promise == Promise::InPlace {
                Promise::Keyed
            } else {
                self.promise
            },
            ..self
        }
    }

    pub(super) fn sort_exprs(&self) -> Vec<SortExpr> {
        self.keys.iter().map(Key::sort_expr).collect()
    }
}

impl Relation {
    /// Rows that have only their values to be ordered by.
    pub(super) fn unordered(plan: LogicalPlan) -> Self {
        let columns = plan.schema().columns();
        let order = Order::by(columns.clone(), Promise::Free);
        Self {
            plan,
            fields: columns.into_iter().map(Field::new).collect(),
            order,
            origin: Vec::new(),
        }
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.iter().map(Field::name)
    }

    pub(super) fn exprs(&self) -> Vec<Expr> {
        self.fields.iter().map(Field::expr).collect()
    }

    /// The field that a user means by `name`.
    pub(super) fn field(&self, name: &str) -> Outcome<&Field> {
        Ok(&self.fields[find_name("field", name, self.names())?])
    }

    /// The fields that a user means by `names`, none of them twice.
    pub(super) fn find(&self, names: &[String]) -> Outcome<Vec<Field>> {
        let fields = names
            .iter()
            .map(|name| self.field(name).cloned())
            .collect::<Outcome<Vec<_>>>()?;
        distinct_names(fields.iter().map(Field::name))?;
        Ok(fields)
    }

    /// The column that an expression is, if it is no more than one.
    pub(super) fn column_of(&self, expr: &Expr) -> Option<Column> {
        match expr {
            Expr::Alias(alias) => self.column_of(&alias.expr),
            Expr::Column(column) => self
                .plan
                .schema()
                .qualified_field_from_column(column)
                .ok()
                .map(Column::from),
            _ => None,
        }
    }

    pub(super) fn field_of(&self, expr: &Expr) -> Option<&Field> {
        let column = self.column_of(expr)?;
        self.fields.iter().find(|field| field.column == column)
    }

    /// The traces of an expression that is a field, or a member of one.
    pub(super) fn traces_of(&self, expr: &Expr) -> Vec<Trace> {
        let member = |call: &ScalarFunction| {
            let name = call.args.last()?.as_literal()?.try_as_str()??;
            let traces = self
                .traces_of(&call.args[0])
                .into_iter()
                .map(|trace| match trace {
                    Trace::Source { source, field } | Trace::Member { source, field, .. } => {
                        Trace::Member {
                            source,
                            field,
                            name: name.into(),
                        }
                    }
                    doubt => doubt,
                });
            Some(traces.collect())
        };
        match expr {
            Expr::Alias(alias) => self.traces_of(&alias.expr),
            Expr::ScalarFunction(call) if call.name() == "get_field" => {
                member(call).unwrap_or_default()
            }
            _ => self
                .field_of(expr)
                .map(|field| field.traces.clone())
                .unwrap_or_default(),
        }
    }

    pub(super) fn type_of(&self, expr: &Expr) -> Outcome<DataType> {
        Ok(expr.get_type(self.plan.schema())?)
    }

    /// `expr` as this type.
    pub(super) fn cast(&self, expr: Expr, to: &DataType) -> Outcome<Expr> {
        Ok(expr.cast_to(to, self.plan.schema())?)
    }

    /// `expr` as the type that steps use for such values.
    pub(super) fn canonical(&self, expr: Expr) -> Outcome<Expr> {
        let to = canonical(&self.type_of(&expr)?);
        self.cast(expr, &to)
    }

    /// `expr`, as `fallback` if it has no type.
    pub(super) fn typed(&self, expr: Expr, fallback: &DataType) -> Outcome<Expr> {
        if self.type_of(&expr)?.is_null() {
            self.cast(expr, fallback)
        } else {
            Ok(expr)
        }
    }

    /// Has ties under `keys` follow the order of the rows. DataFusion's accumulators fail on a key that is repeated.
    pub(super) fn break_ties(&self, keys: &mut Vec<SortExpr>) {
        keys.extend(self.order.sort_exprs());
        let mut seen = HashSet::new();
        keys.retain(|key| {
            seen.insert(
                self.column_of(&key.expr)
                    .map_or_else(|| key.expr.clone(), Expr::Column),
            )
        });
    }

    /// The fields alone.
    pub(super) fn schema(&self) -> Outcome<SchemaRef> {
        let field = |field: &Field| {
            Ok(arrow::datatypes::Field::new(
                field.name(),
                self.type_of(&field.expr())?,
                true,
            ))
        };
        Ok(Arc::new(Schema::new(
            self.fields.iter().map(field).collect::<Outcome<Vec<_>>>()?,
        )))
    }

    /// The same fields, order and origin, in a plan whose columns correspond to this one's by position.
    pub(super) fn moved_to(&self, plan: LogicalPlan) -> Self {
        let moved: HashMap<Column, Column> = self
            .plan
            .schema()
            .columns()
            .into_iter()
            .zip(plan.schema().columns())
            .collect();
        let mut relation = Self {
            plan,
            ..self.clone()
        };
        let fields = relation.fields.iter_mut().map(|field| &mut field.column);
        for column in fields
            .chain(relation.order.keys.iter_mut().map(|key| &mut key.column))
            .chain(&mut relation.origin)
        {
            *column = moved[column].clone();
        }
        relation
    }

    /// Its plan, without the hidden columns.
    pub(super) fn stripped(self) -> Outcome<LogicalPlan> {
        Ok(LogicalPlan::Projection(Projection::try_new(
            self.exprs(),
            Arc::new(self.plan),
        )?))
    }
}

pub(super) fn distinct_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Outcome<()> {
    let mut seen = HashSet::new();
    match names.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::mistake(format!("two fields would be named `{name}`")).into()),
        None => Ok(()),
    }
}

impl Binder<'_, '_> {
    /// A name for a hidden column that no other has.
    pub(super) fn hidden(&mut self) -> String {
        self.hidden_names += 1;
        format!("{HIDDEN}{}", self.hidden_names)
    }

    /// Makes `exprs` the fields, as they are, and carries the order and the origin along.
    pub(super) fn pick(&mut self, rows: Relation, mut exprs: Vec<Expr>) -> Outcome<Relation> {
        let traces: HashMap<&Column, &Vec<Trace>> = rows
            .fields
            .iter()
            .map(|field| (&field.column, &field.traces))
            .collect();
        let sources: Vec<Option<Column>> = exprs.iter().map(|expr| rows.column_of(expr)).collect();
        let traces = sources
            .iter()
            .zip(&exprs)
            .map(|(source, expr)| match source {
                Some(source) => traces
                    .get(source)
                    .map_or_else(Vec::new, |traces| traces.to_vec()),
                None => rows.traces_of(expr),
            });
        let traces: Vec<Vec<Trace>> = traces.collect();
        let mut places: HashMap<Column, usize> = sources
            .iter()
            .enumerate()
            .filter_map(|(place, column)| Some((column.clone()?, place)))
            .collect();
        let mut carry = |column: &Column| {
            *places.entry(column.clone()).or_insert_with(|| {
                exprs.push(Expr::Column(column.clone()).alias(self.hidden()));
                exprs.len() - 1
            })
        };
        let keys: Vec<usize> = rows
            .order
            .keys
            .iter()
            .map(|key| carry(&key.column))
            .collect();
        let origin: Vec<usize> = rows.origin.iter().map(carry).collect();

        let plan =
            LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(rows.plan.clone()))?);
        let columns = plan.schema().columns();
        let fields = traces
            .into_iter()
            .zip(&columns)
            .map(|(traces, column)| Field {
                column: column.clone(),
                traces,
            });
        let keys = rows.order.keys.iter().zip(keys).map(|(key, place)| Key {
            column: columns[place].clone(),
            ..*key
        });
        let order = Order {
            keys: keys.collect(),
            promise: rows.order.promise,
        };
        Ok(Relation {
            fields: fields.collect(),
            order,
            origin: origin
                .into_iter()
                .map(|place| columns[place].clone())
                .collect(),
            plan,
        })
    }

    /// Gives the fields plain names, as steps expect them, and the hidden columns new ones.
    pub(super) fn tidy(&mut self, rows: Relation) -> Outcome<Relation> {
        let exprs = rows
            .fields
            .iter()
            .map(|field| field.expr().alias(field.name()))
            .collect();
        self.pick(rows, exprs)
    }
}
