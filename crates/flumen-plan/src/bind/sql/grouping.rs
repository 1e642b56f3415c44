//! `GROUP BY`, and the calls of aggregates.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_aggregate::expr_fn::{count, grouping as is_totalled};
use datafusion::functions_nested::expr_fn::gen_series;
use datafusion::logical_expr::utils::find_aggregate_exprs;
use datafusion::logical_expr::{Expr, GroupingSet, lit};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr, Spanned};
use flumen_exec::hidden::plain_names;
use flumen_graph::{Error, Operations};

use super::context::QueryBinder;
use super::state::{Clause, SelectState, resolved};
use crate::bind::expr::{is_aggregate_call, name_of_call};
use crate::bind::primitives::{aggregate, project, unnest, unnest_values};
use crate::bind::relation::exprs_of;
use crate::functions::called_function;
use crate::restart::AttemptResult;
use crate::syntax::{has_own_expr, try_visit_own_exprs, unparenthesized};

/// Each row is aggregated once for each grouping set.
const MAX_GROUPING_SETS: usize = 4096;

/// The keys and the aggregates of one `SELECT`, as unchecked expressions over its ungrouped rows.
#[derive(Default)]
struct Grouping {
    keys: Vec<(Expr, Column)>,
    /// For each grouping set, the positions of its keys.
    sets: Vec<Vec<usize>>,
    /// The positions of the items that are keys, each with its key's position.
    key_items: Vec<(usize, usize)>,
    /// Each call as it was planned, which may be an expression over several aggregates.
    calls: Vec<(Expr, Column)>,
}

impl QueryBinder<'_, '_, '_> {
    /// Groups the rows, if `is_grouped` or some expression calls an aggregate. In the items and in
    /// the `later` expressions, columns then take the place of those calls.
    pub(super) fn bind_groups(
        &mut self,
        select: &mut SelectState,
        group_by: Option<&GroupByExpr>,
        is_grouped: bool,
        later: Vec<&mut ast::Expr>,
    ) -> AttemptResult<()> {
        let operations = self.binder.operations();
        let calls_aggregate = |expr| has_own_expr(expr, |node| is_aggregate(node, operations));
        let items = select.items.iter().map(|item| &item.written);
        let mut exprs = items.chain(later.iter().map(|expr| &**expr));
        if !is_grouped && !exprs.any(calls_aggregate) {
            return Ok(());
        }

        // A key must be the expression itself, and not a column that `WHERE` has made of it. Only a
        // random value must stay the one that `WHERE` has seen.
        for item in select.items.iter_mut().filter(|item| !item.is_drawn) {
            item.value = None;
        }
        let mut grouping = Grouping::default();
        select.clause = Clause::Plain("GROUP BY");
        grouping.sets = match group_by {
            Some(GroupByExpr::All(_)) => vec![self.all_keys(select, &mut grouping)?],
            Some(GroupByExpr::Expressions(keys, _)) => {
                self.grouping_sets(select, &mut grouping, keys)?
            }
            None => vec![Vec::new()],
        };

        select.clause = Clause::Aggregate;
        let mut items: Vec<_> = select
            .items
            .iter()
            .map(|item| item.written.clone())
            .collect();
        for (position, item) in items.iter_mut().enumerate() {
            select.usable_items = position;
            self.replace_aggregates(select, &mut grouping, item)?;
        }
        select.usable_items = items.len();
        for expr in later {
            self.replace_aggregates(select, &mut grouping, expr)?;
        }
        for (item, written) in select.items.iter_mut().zip(items) {
            item.written = written;
            item.value = None;
        }
        for &(item, key) in &grouping.key_items {
            select.items[item].value = Some(grouping.keys[key].1.clone().into());
        }
        self.apply_grouping(select, grouping)
    }

    /// `GROUP BY ALL` groups by the items that depend on no aggregate or window.
    fn all_keys(
        &mut self,
        select: &mut SelectState,
        grouping: &mut Grouping,
    ) -> AttemptResult<Vec<usize>> {
        let operations = self.binder.operations();
        let mut is_key: Vec<bool> = Vec::new();
        let mut keys = Vec::new();
        for position in 0..select.items.len() {
            let is_of_group = has_own_expr(&select.items[position].written, |node| {
                let is_window = matches!(node, ast::Expr::Function(call) if call.over.is_some());
                let named = select.aliased_by(node).and_then(|item| is_key.get(item));
                is_window || is_aggregate(node, operations) || named == Some(&false)
            });
            is_key.push(!is_of_group);
            if !is_of_group && self.item_value(select, position)?.any_column_refs() {
                keys.push(self.item_key(select, grouping, position)?);
            }
        }
        // If all the items are constants, they still have a group only where there is a row.
        if keys.is_empty() && !is_key.contains(&false) {
            keys.push(self.item_key(select, grouping, 0)?);
        }
        Ok(keys)
    }

    /// Each element of `GROUP BY` stands for some sets, and the clause for all their combinations.
    fn grouping_sets(
        &mut self,
        select: &mut SelectState,
        grouping: &mut Grouping,
        elements: &[ast::Expr],
    ) -> AttemptResult<Vec<Vec<usize>>> {
        let mut sets = vec![Vec::new()];
        for element in elements {
            let lists = match element {
                ast::Expr::Rollup(lists)
                | ast::Expr::Cube(lists)
                | ast::Expr::GroupingSets(lists) => lists.iter().map(Vec::as_slice).collect(),
                ast::Expr::Tuple(keys) => vec![keys.as_slice()],
                key => vec![std::slice::from_ref(key)],
            };
            let mut groups = Vec::new();
            for list in lists {
                let keys = list.iter().map(|key| self.bind_key(select, grouping, key));
                groups.push(keys.collect::<AttemptResult<Vec<_>>>()?);
            }
            let combined = match element {
                ast::Expr::Rollup(_) => {
                    let prefixes = (0..=groups.len()).rev().map(|end| groups[..end].concat());
                    combine(sets, &Vec::from_iter(prefixes))
                }
                ast::Expr::Cube(_) => {
                    let mut groups = groups.into_iter();
                    groups.try_fold(sets, |sets, keys| combine(sets, &[keys, Vec::new()]))
                }
                _ => combine(sets, &groups),
            };
            sets = combined.map_err(|error| self.at(element.span(), error))?;
        }
        Ok(sets)
    }

    /// A bare name is that of a field, before it is that of an item.
    fn bind_key(
        &mut self,
        select: &mut SelectState,
        grouping: &mut Grouping,
        written: &ast::Expr,
    ) -> AttemptResult<usize> {
        let written = unparenthesized(written);
        let mut items = select.items.iter();
        let same = items.position(|item| unparenthesized(&item.written) == written);
        let numbered = self.item_at_ordinal(select, written)?;
        if let Some(position) = numbered.or(select.aliased_by(written)).or(same) {
            return self.item_key(select, grouping, position);
        }
        let value = self.bind_value(select, written)?;
        Ok(self.add_key(grouping, value, "key"))
    }

    fn item_key(
        &mut self,
        select: &mut SelectState,
        grouping: &mut Grouping,
        position: usize,
    ) -> AttemptResult<usize> {
        let value = self.item_value(select, position)?;
        let key = self.add_key(grouping, value, &select.items[position].name);
        // An item that holds a subquery would get another column each time that it is bound.
        let written = &select.items[position].written;
        for (other, item) in select.items.iter().enumerate() {
            if item.written == *written {
                grouping.key_items.push((other, key));
            }
        }
        Ok(key)
    }

    fn add_key(&mut self, grouping: &mut Grouping, value: Expr, label: &str) -> usize {
        let keys = &mut grouping.keys;
        let known = keys.iter().position(|(key, _)| *key == value);
        known.unwrap_or_else(|| {
            let column = match &value {
                Expr::Column(column) => column.clone(),
                _ => Column::new_unqualified(self.binder.hidden_names.labelled(label)),
            };
            keys.push((value, column));
            keys.len() - 1
        })
    }

    fn replace_aggregates(
        &mut self,
        select: &mut SelectState,
        grouping: &mut Grouping,
        tree: &mut ast::Expr,
    ) -> AttemptResult<()> {
        let operations = self.binder.operations();
        try_visit_own_exprs(tree, |node| -> AttemptResult<()> {
            let ast::Expr::Function(written) = &*node else {
                return Ok(());
            };
            if !is_aggregate_call(written, operations) {
                return Ok(());
            }
            let label = name_of_call(written);
            let mut call = self.bind_value(select, node)?;
            if let Expr::AggregateFunction(call) = &mut call
                && called_function(call.func.name()).identifies_grouping_set
            {
                for argument in &mut call.params.args {
                    let key = grouping.key_for(select, argument).ok_or_else(|| {
                        self.mistake(node.span(), "`grouping` takes only keys of `GROUP BY`")
                    })?;
                    *argument = key.clone().into();
                }
            }
            let known = grouping.calls.iter().find(|(known, _)| *known == call);
            let column = known.map(|(_, column)| column.clone()).unwrap_or_else(|| {
                let column = Column::new_unqualified(self.binder.hidden_names.labelled(&label));
                grouping.calls.push((call, column.clone()));
                column
            });
            *node = resolved(&column, node.span());
            Ok(())
        })
    }

    fn apply_grouping(
        &mut self,
        select: &mut SelectState,
        grouping: Grouping,
    ) -> AttemptResult<()> {
        let Grouping {
            mut keys,
            sets,
            calls,
            ..
        } = grouping;
        // The keys are computed first, so that the sets and `grouping` need name only columns.
        let columns: Vec<Expr> = keys.iter().map(|(_, key)| key.clone().into()).collect();
        keys.retain(|(key, _)| !matches!(key, Expr::Column(_)));
        let mut values: Vec<Expr> = keys.iter().map(|(key, _)| key.clone()).collect();
        let mut rows = unnest_values(self.binder, select.rows.clone(), &mut values)?;
        if !keys.is_empty() {
            let mut exprs = rows.exprs();
            let named = values.into_iter().zip(&keys);
            exprs.extend(named.map(|(key, (_, column))| key.alias(&column.name)));
            rows = project(self.binder, rows, exprs)?;
        }

        let aggregates = find_aggregate_exprs(calls.iter().map(|(call, _)| call));
        let mut named = Vec::new();
        if sets.len() > 1 {
            for key in keys_without_grouping_call(&columns, &aggregates) {
                named.push(is_totalled(key).alias(self.binder.hidden_names.fresh()));
            }
        }
        for call in &aggregates {
            let label = call.human_display().to_string();
            let label = plain_names(&label);
            named.push(
                call.clone()
                    .alias(self.binder.hidden_names.labelled(&label)),
            );
        }
        if named.is_empty() && columns.is_empty() {
            named.push(count(lit(1i64)).alias(self.binder.hidden_names.fresh()));
        }
        let group_by = if sets.len() > 1 && !columns.is_empty() {
            let keys_of = |set: &Vec<usize>| set.iter().map(|&key| columns[key].clone()).collect();
            let sets = GroupingSet::GroupingSets(sets.iter().map(keys_of).collect());
            vec![Expr::GroupingSet(sets)]
        } else {
            columns.clone()
        };
        let mut groups = aggregate(self.binder, rows, group_by, named)?;

        let results = exprs_of(&groups.fields[groups.fields.len() - aggregates.len()..]);
        if sets.len() > 1 && columns.is_empty() {
            // All the sets are empty, so each has the same total.
            let copies = gen_series(lit(1i64), lit(sets.len() as i64), lit(1i64));
            groups = unnest(self.binder, groups, vec![copies], false)?;
        }
        let mut exprs = columns;
        for (call, column) in calls {
            let value = call.transform_down(|node| {
                Ok(match aggregates.iter().position(|call| *call == node) {
                    Some(position) => Transformed::yes(results[position].clone()),
                    None => Transformed::no(node),
                })
            })?;
            exprs.push(value.data.alias(column.name));
        }
        select.rows = project(self.binder, groups, exprs)?;
        select.scope.grouped = Some(Arc::clone(select.rows.plan.schema()));
        select.lineage.unaggregated.clear();
        keys.retain(|(key, _)| key.any_column_refs());
        select.computed = keys;
        Ok(())
    }
}

impl Grouping {
    /// The column of the key that a value is, or is the alias of.
    fn key_for(&self, select: &SelectState, value: &Expr) -> Option<&Column> {
        let mut key_items = self.key_items.iter();
        let by_alias =
            key_items.find(|(item, _)| select.items[*item].value.as_ref() == Some(value));
        let position = self.keys.iter().position(|(key, _)| key == value);
        let position = position.or(by_alias.map(|(_, key)| *key))?;
        Some(&self.keys[position].1)
    }
}

/// The keys that no call of `grouping` names, if there is such a call. The calls are then all that
/// orders a total beside a group whose key is null, so every key needs one.
fn keys_without_grouping_call(keys: &[Expr], aggregates: &[Expr]) -> Vec<Expr> {
    let mut named: Vec<&Expr> = Vec::new();
    for aggregate in aggregates {
        if let Expr::AggregateFunction(call) = aggregate
            && called_function(call.func.name()).identifies_grouping_set
        {
            named.extend(&call.params.args);
        }
    }
    if named.is_empty() {
        return Vec::new();
    }
    let others = keys.iter().filter(|key| !named.contains(key));
    others.cloned().collect()
}

fn is_aggregate(node: &ast::Expr, operations: &Operations) -> bool {
    matches!(node, ast::Expr::Function(call) if is_aggregate_call(call, operations))
}

/// Each set with the keys of each of `choices` added.
fn combine(sets: Vec<Vec<usize>>, choices: &[Vec<usize>]) -> Result<Vec<Vec<usize>>, Error> {
    if sets.len() * choices.len() > MAX_GROUPING_SETS {
        let message = format!("`GROUP BY` can have at most {MAX_GROUPING_SETS} grouping sets");
        return Err(Error::mistake(message));
    }
    let mut combined = Vec::new();
    for set in &sets {
        for choice in choices {
            let mut set = set.clone();
            for key in choice {
                if !set.contains(key) {
                    set.push(*key);
                }
            }
            combined.push(set);
        }
    }
    Ok(combined)
}
