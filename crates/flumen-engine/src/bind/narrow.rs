//! The primitives that handle each row where it is.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields, Schema};
use datafusion::common::Column;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{
    conjunction, find_aggregate_exprs, find_window_exprs, split_conjunction_owned,
};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator};
use flumen_graph::{Code, Error, Step, find_name, type_name};

use super::relation::{Key, distinct_names, plain_names};
use super::rules::is_fallible;
use super::{Binder, Relation};
use crate::error::contain;
use crate::exec::{Each, Evidence, OnBad};
use crate::ops::Operation;
use crate::plan::Node;
use crate::run::Outcome;

/// How many fields' values the message of a bad row shows.
const MAX_VALUES_SHOWN: usize = 4;

/// Expressions, by the names that they are to have.
pub(super) type Named = Vec<(String, Expr)>;

impl Binder<'_, '_> {
    /// Makes `exprs` the fields.
    pub(super) fn project(&mut self, rows: Relation, exprs: Vec<Expr>) -> Outcome<Relation> {
        let mut exprs = exprs
            .into_iter()
            .map(|expr| self.prepare(&rows, expr))
            .collect::<Outcome<Vec<_>>>()?;
        let rows = self.guard(rows, &mut exprs)?;
        self.pick(rows, exprs)
    }

    /// Appends fields, or replaces those of the same name in place.
    pub(super) fn place(&mut self, rows: Relation, fields: Named) -> Outcome<Relation> {
        distinct_names(fields.iter().map(|(name, _)| name.as_str()))?;
        let mut exprs = rows.exprs();
        for (name, expr) in fields {
            let replaced = find_name("field", &name, rows.names());
            let expr = rows.canonical(expr)?.alias(name);
            match replaced {
                Ok(place) if matches!(exprs[place], Expr::Column(_)) => exprs[place] = expr,
                _ => exprs.push(expr),
            }
        }
        self.pick(rows, exprs)
    }

    /// Where bad rows are looked for, moves each expression that can fail into an Each, and leaves its column behind.
    pub(super) fn guard<'e>(
        &mut self,
        mut rows: Relation,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Outcome<Relation> {
        for expr in exprs {
            if self.on_bad != OnBad::Fail && is_fallible(expr) {
                let name = NamePreserver::new_for_projection().save(expr);
                let mut results;
                (rows, results) = self.each(
                    rows,
                    Operation::Compute,
                    vec![("value".into(), expr.clone().unalias())],
                )?;
                *expr = name.restore(results.remove(0).1);
            }
        }
        Ok(rows)
    }

    pub(super) fn condition(&mut self, rows: &Relation, condition: Expr) -> Outcome<Expr> {
        if !find_aggregate_exprs([&condition]).is_empty()
            || !find_window_exprs([&condition]).is_empty()
        {
            let error = Error::mistake("a condition cannot call an aggregate or a window function");
            return Err(error
                .with_hint("compute it with `group` or `derive` first")
                .into());
        }
        let condition = self.prepare(rows, condition)?.unalias();
        match rows.type_of(&condition)? {
            DataType::Boolean | DataType::Null => rows.cast(condition, &DataType::Boolean),
            other => Err(Error::mistake(format!(
                "a condition must be true or false, and this one is {}",
                type_name(&other)
            ))
            .into()),
        }
    }

    pub(super) fn filter(&mut self, mut rows: Relation, condition: Expr) -> Outcome<Relation> {
        // The optimiser must still see the keys of `FROM a, b WHERE a.x = b.y`.
        let is_join_key = |part: &Expr| matches!((&rows.plan, part), (LogicalPlan::Join(_), Expr::BinaryExpr(test)) if test.op == Operator::Eq);
        let parts = split_conjunction_owned(self.condition(&rows, condition)?);
        let (guarded, plain): (Vec<_>, _) = parts.into_iter().partition(|part| {
            self.on_bad != OnBad::Fail && is_fallible(part) && !is_join_key(part)
        });
        if let Some(plain) = conjunction(plain) {
            rows.plan = LogicalPlan::Filter(Filter::try_new(plain, Arc::new(rows.plan))?);
        }
        for part in guarded {
            (rows, _) = self.each(rows, Operation::Keep, vec![("condition".into(), part)])?;
        }
        Ok(rows)
    }

    /// Applies an operation. Its results are hidden columns, returned with the names that it gave them.
    pub(super) fn each(
        &mut self,
        mut rows: Relation,
        operation: Operation,
        arguments: Named,
    ) -> Outcome<(Relation, Named)> {
        let (code, results) = self.results(&rows, &operation, &arguments)?;
        let hidden = |name: String, data_type: &DataType| {
            arrow::datatypes::Field::new(name, data_type.clone(), true)
        };
        let mut appended: Vec<_> = results
            .iter()
            .map(|result| hidden(self.hidden(), result.data_type()))
            .collect();
        let named = results.iter().zip(&appended).map(|(result, column)| {
            (
                result.name().clone(),
                Column::new_unqualified(column.name()).into(),
            )
        });
        let named = named.collect();
        if let Code::Generator(_) = code {
            let ordinal = self.hidden();
            rows.order
                .keys
                .push(Key::ascending(Column::new_unqualified(&ordinal)));
            appended.push(hidden(ordinal, &DataType::UInt32));
        }

        let (names, mut exprs): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        let evidence = if self.on_bad == OnBad::Fail {
            Evidence::default()
        } else {
            evidence(&rows, &mut exprs)
        };
        // A filter that moved up would hide rows from a trap, an assertion or a user's counters.
        let lets_filters_pass = self.on_bad == OnBad::Fail
            && !matches!(operation, Operation::User(_) | Operation::Require(_));
        let (pipe, appended) = (self.pipe(), Fields::from(appended));
        let each = Each {
            desk: self.attempt.watched_desk(self.step, self.on_bad),
            step: if let Step::Sql { .. } = pipe.step() {
                "sql".into()
            } else {
                pipe.step().to_string()
            },
            location: pipe.location().clone(),
            operation,
            arguments: names,
            appended: appended.clone(),
            kept: None,
            on_bad: self.on_bad,
            evidence,
        };
        rows.plan = Node::through(each, rows.plan, exprs, appended, lets_filters_pass)?;
        Ok((rows, named))
    }

    fn results(
        &self,
        rows: &Relation,
        operation: &Operation,
        arguments: &Named,
    ) -> Outcome<(Code, Fields)> {
        let code = operation.code(&self.attempt.services.operations)?;
        let fields = arguments.iter().map(|(name, expr)| {
            Ok(arrow::datatypes::Field::new(
                name,
                rows.type_of(expr)?,
                true,
            ))
        });
        let schema = Schema::new(fields.collect::<Outcome<Vec<_>>>()?);
        let results = contain(|| match &code {
            Code::Function(function) => function.results(&schema),
            Code::Generator(generator) => generator.results(&schema),
            Code::Filter(_) => Ok(Fields::empty()),
            Code::Aggregator(_) | Code::Buffer(_) => Err(Error::mistake(
                "this operation works on groups, not on each row",
            )
            .with_hint("call an Aggregator in `group`, and give a Buffer its `by`")),
        })?;
        Ok((code, results))
    }
}

/// Adds to the arguments what is needed to describe a bad row.
fn evidence(rows: &Relation, exprs: &mut Vec<Expr>) -> Evidence {
    let read: Vec<Column> = exprs
        .iter()
        .flat_map(Expr::column_refs)
        .filter_map(|column| rows.column_of(&column.clone().into()))
        .collect();
    let shown: Vec<_> = rows
        .fields
        .iter()
        .filter(|field| read.contains(&field.column))
        .take(MAX_VALUES_SHOWN)
        .collect();
    exprs.extend(shown.iter().map(|field| field.expr()));
    let record = rows
        .origin
        .is_empty()
        .then(|| rows.names().map(plain_names).collect());
    exprs.extend(if record.is_some() {
        rows.exprs()
    } else {
        rows.origin.iter().cloned().map(Expr::Column).collect()
    });
    Evidence {
        values: shown
            .iter()
            .map(|field| plain_names(field.name()))
            .collect(),
        record,
    }
}
