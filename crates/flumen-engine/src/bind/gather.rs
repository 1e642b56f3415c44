//! The steps that make a row of each group.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::functions_aggregate::expr_fn::max;
use datafusion::logical_expr::utils::{find_aggregate_exprs, find_window_exprs};
use datafusion::logical_expr::{Expr, ExprFunctionExt, lit};
use flumen_graph::{Aggregate, Error};

use super::narrow::Named;
use super::relation::{distinct_names, plain_names};
use super::{Binder, Field, Relation};
use crate::functions::FunctionKey;
use crate::run::Outcome;
use crate::types::spelled;

/// Each field of a crosstab is one more aggregate over every row.
const MAX_CROSSTAB_FIELDS: usize = 2000;

impl Binder<'_, '_> {
    pub(super) fn group(
        &mut self,
        rows: Relation,
        by: &[String],
        aggregates: &[(String, Aggregate)],
    ) -> Outcome<Relation> {
        if by.is_empty() && aggregates.is_empty() {
            return Err(Error::mistake("`group` needs `by` or `aggregate`").into());
        }
        let values = aggregates
            .iter()
            .map(|(name, aggregate)| Ok((name.clone(), self.group_value(&rows, aggregate)?)));
        let (keys, values) = (rows.find(by)?, values.collect::<Outcome<Named>>()?);
        self.summarise(rows, &keys, values)
    }

    fn group_value(&mut self, rows: &Relation, aggregate: &Aggregate) -> Outcome<Expr> {
        match aggregate {
            Aggregate::Expr(expr) => self.expr(rows, expr),
            Aggregate::Op(op) => {
                let (names, mut arguments): (Vec<_>, Vec<_>) =
                    Self::arguments(rows, op)?.into_iter().unzip();
                if arguments.is_empty() {
                    // DataFusion counts a group's rows by an argument.
                    arguments.push(lit(true));
                }
                Ok(FunctionKey::user(op, Some(names))
                    .aggregate(&self.attempt.services.operations)?
                    .call(arguments))
            }
        }
    }

    /// The keys, then `values`: expressions over the keys and over aggregates of the rows.
    fn summarise(&mut self, rows: Relation, keys: &[Field], values: Named) -> Outcome<Relation> {
        distinct_names(
            keys.iter()
                .map(Field::name)
                .chain(values.iter().map(|(name, _)| name.as_str())),
        )?;
        let calls = find_aggregate_exprs(values.iter().map(|(_, value)| value));
        let columns: Vec<String> = calls
            .iter()
            .map(|call| {
                format!(
                    "{}_{}",
                    self.hidden(),
                    plain_names(&call.human_display().to_string())
                )
            })
            .collect();
        let aliased = calls
            .iter()
            .zip(&columns)
            .map(|(call, column)| call.clone().alias(column))
            .collect();
        let groups = self.aggregate(rows, keys.iter().map(Field::expr).collect(), aliased)?;

        let mut exprs: Vec<Expr> = groups.fields[..keys.len()]
            .iter()
            .map(Field::expr)
            .collect();
        for (name, value) in values {
            let over_groups =
                value.transform_down(|node| match calls.iter().position(|call| *call == node) {
                    Some(call) => Ok(Transformed::yes(
                        Column::new_unqualified(&columns[call]).into(),
                    )),
                    None => Ok(Transformed::no(node)),
                });
            let value = over_groups?.data;
            if let Some(loose) = value
                .column_refs()
                .into_iter()
                .find(|column| !groups.plan.schema().has_column(column))
            {
                let error = Error::mistake(format!(
                    "`{name}` uses `{}`, which differs between the rows of a group",
                    loose.name
                ));
                return Err(error
                    .with_hint(format!(
                        "add it to `by`, or aggregate it as in `max({})`",
                        loose.name
                    ))
                    .into());
            }
            if !find_window_exprs([&value]).is_empty() {
                return Err(Error::mistake("`group` cannot call a window function")
                    .with_hint("call it in a `derive` below")
                    .into());
            }
            exprs.push(
                groups
                    .canonical(self.prepare(&groups, value)?.unalias())?
                    .alias(name),
            );
        }
        let groups = self.guard(groups, &mut exprs)?;
        self.pick(groups, exprs)
    }

    /// The cells are computed first and kept, since the fields depend on the values of `column`.
    pub(super) fn crosstab(
        &mut self,
        rows: Relation,
        by: &[String],
        column: &str,
        value: &flumen_graph::Expr,
    ) -> Outcome<Relation> {
        let keys = rows.find(&[by, &[column.to_owned()]].concat())?;
        let value = vec![(self.hidden(), self.expr(&rows, value)?)];
        let cells = self.summarise(rows, &keys, value)?;
        let cells = self.materialise(cells, None)?;
        let [keys @ .., heading, cell] = &cells.fields.clone()[..] else {
            return Err(Error::internal("a crosstab has no cells").into());
        };

        let headings = self.aggregate(cells.clone(), vec![heading.expr()], Vec::new())?;
        let headings = self.firsts(headings, Vec::new(), MAX_CROSSTAB_FIELDS + 1)?;
        let headings = self.ask(headings)?;
        if headings.len() > MAX_CROSSTAB_FIELDS {
            let error = Error::data(format!(
                "`{column}` has over {MAX_CROSSTAB_FIELDS} values, too many for a crosstab"
            ));
            return Err(error.with_hint("`group` by it instead").into());
        }
        let mut values = Named::new();
        for row in 0..headings.len() {
            let value = ScalarValue::try_from_array(&headings, row)?;
            let is_its = if value.is_null() {
                heading.expr().is_null()
            } else {
                heading.expr().eq(lit(value))
            };
            values.push((
                spelled(&headings, row)?,
                max(cell.expr()).filter(is_its).build()?,
            ));
        }
        if keys.is_empty() && values.is_empty() {
            return Err(Error::data("a crosstab of no rows and with no `by` has no fields").into());
        }
        self.summarise(cells, keys, values)
    }
}
