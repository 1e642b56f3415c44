//! Finds the keys of the steps above a sink, and how the sink's fields show them.
//!
//! A dedupe, a group or a window sees only the files that remain. A folder that keeps the rows of
//! other files has to know whether such a step would have needed those.

use std::collections::HashSet;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator, lit};
use flumen_exec::hidden::plain_names;
use flumen_exec::{RequiredDistribution, WholeGroupsExec};
use flumen_tables::SourceId;
use flumen_tables::history::StepKey;

use super::binder::Binder;
use super::lineage::{FieldValues, all_over_input, group_keys, over_input, own_inputs};
use crate::describe::input_keys;
use crate::logical::{LeafRows, LeafTable, OperatorNode};
use crate::wide_columns::wide_columns;

/// The keys of the steps that the rows of a sink come through. Those of lookups do not count. The
/// first columns of `input` are the `fields` in the files, and then those of `partition_by`.
pub(super) fn sink_keys(
    binder: &Binder,
    input: &LogicalPlan,
    fields: &[&str],
    partition_by: &[&str],
) -> Result<Vec<StepKey>> {
    let columns = input.schema().columns().into_iter();
    let columns = columns.take(fields.len() + partition_by.len());
    let values: FieldValues = columns.map(|column| Some(column.into())).collect();

    let mut found = Vec::new();
    let mut seen = HashSet::new();
    let mut pending = vec![(input, values)];
    while let Some((node, values)) = pending.pop() {
        let keys = keys_of(binder, node)?;
        // A total with no keys stands for its files as a whole, whatever came before it.
        if matches!(node, LogicalPlan::Aggregate(_)) && keys.is_none() {
            continue;
        }
        for (place, input) in own_inputs(binder, node).into_iter().enumerate() {
            let below = all_over_input(&values, node, input)?;
            if let Some(keys) = keys.as_ref().filter(|_| place == 0) {
                let mut key = match_fields(binder, input, keys, &below, fields, partition_by)?;
                if matches!(node, LogicalPlan::Join(_)) {
                    key.step = "a join of the input with itself".into();
                    key.is_of_join = true;
                }
                if !found.contains(&key) {
                    found.push(key);
                }
            }
            if seen.insert((std::ptr::from_ref(input), below.clone())) {
                pending.push((input, below));
            }
        }
    }
    Ok(found)
}

/// The keys by which a node brings rows together, over the columns of its first input. The list
/// is empty if any row may need any other, as in a window over all the rows.
fn keys_of(binder: &Binder, node: &LogicalPlan) -> Result<Option<Vec<Expr>>> {
    let operator = OperatorNode::of(node).and_then(OperatorNode::operator);
    let keys = match node {
        LogicalPlan::Window(_) => {
            if is_auxiliary(binder, node) {
                return Ok(None);
            }
            return input_keys(node, 0).map(Some);
        }
        LogicalPlan::Aggregate(aggregate) => {
            Vec::from_iter(group_keys(aggregate).into_iter().flatten().cloned())
        }
        _ if let Some(groups) = operator.and_then(|it| it.downcast_ref::<WholeGroupsExec>())
            && let RequiredDistribution::ByKeys(keys) = &groups.requirement.distribution =>
        {
            let columns = node.inputs()[0].schema().columns();
            Vec::from_iter(keys.iter().map(|&key| Expr::from(columns[key].clone())))
        }
        LogicalPlan::Join(join) if is_self_join(binder, join) => {
            return self_join_keys(binder, join).map(Some);
        }
        LogicalPlan::Extension(_) => input_keys(node, 0)?,
        _ => Vec::new(),
    };
    Ok((!keys.is_empty()).then_some(keys))
}

/// Whether a node is a window or an aggregate whose keys are not the user's.
fn is_auxiliary(binder: &Binder, node: &LogicalPlan) -> bool {
    let columns = wide_columns(node);
    !columns.is_empty()
        && columns
            .iter()
            .all(|it| binder.auxiliary_columns.contains(it))
}

/// Whether the right side of a join reads a source that its left rows stem from.
fn is_self_join(binder: &Binder, join: &Join) -> bool {
    let own = sources_of(binder, &join.left, false);
    !own.is_disjoint(&sources_of(binder, &join.right, true))
}

fn sources_of(binder: &Binder, rows: &LogicalPlan, with_lookups: bool) -> HashSet<SourceId> {
    let mut sources = HashSet::new();
    let mut seen = HashSet::new();
    let mut pending = vec![rows];
    while let Some(node) = pending.pop() {
        if !seen.insert(std::ptr::from_ref(node)) || is_domain(binder, node) {
            continue;
        }
        if let Some((leaf, _)) = LeafTable::of(node)
            && let LeafRows::Source { source, .. } = &leaf.rows
        {
            sources.insert(*source);
        }
        pending.extend(own_inputs(binder, node));
        if with_lookups {
            pending.extend(node.inputs());
        }
    }
    sources
}

/// Whether a node is a subquery's domain, which only carries the outer values to a lookup.
fn is_domain(binder: &Binder, node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Aggregate(_)) && is_auxiliary(binder, node)
}

/// The left keys of a join that equal the same value of the same source on the right. By those, the
/// join brings the source's own rows together, as when it picks the latest row of each id.
fn self_join_keys(binder: &Binder, join: &Join) -> Result<Vec<Expr>> {
    let mut pairs: Vec<(&Expr, &Expr)> = join.on.iter().map(|pair| (&pair.0, &pair.1)).collect();
    for condition in join.filter.iter().flat_map(split_conjunction) {
        if let Expr::BinaryExpr(test) = condition
            && matches!(test.op, Operator::Eq | Operator::IsNotDistinctFrom)
        {
            pairs.push((&*test.left, &*test.right));
            pairs.push((&*test.right, &*test.left));
        }
    }
    let mut keys = Vec::new();
    for (left, right) in pairs {
        // A window that both sides come through has keys of its own, which are found on the left.
        if let Some(own) = over_source(binder, left, &join.left)?
            && let Some(other) = over_source(binder, right, &join.right)?
            && own.source == other.source
            && own.value == other.value
            && other.mixing_windows.is_subset(&own.mixing_windows)
        {
            keys.push(left.clone());
        }
    }
    Ok(keys)
}

/// A value over the columns of a source.
struct SourceValue {
    source: SourceId,
    value: Expr,
    /// The columns of the windows on the way that bring rows with different values together.
    mixing_windows: HashSet<String>,
}

/// Rewrites a value over the columns of `rows` as one over those of their source.
fn over_source<'p>(
    binder: &'p Binder,
    value: &Expr,
    mut rows: &'p LogicalPlan,
) -> Result<Option<SourceValue>> {
    if !(value.column_refs().into_iter()).all(|column| rows.schema().has_column(column)) {
        return Ok(None);
    }
    let mut value = value.clone();
    let mut mixing_windows = HashSet::new();
    while value.any_column_refs() && !is_domain(binder, rows) {
        if let Some((leaf, _)) = LeafTable::of(rows)
            && let LeafRows::Source { source, .. } = &leaf.rows
        {
            return Ok(Some(SourceValue {
                source: *source,
                value,
                mixing_windows,
            }));
        }
        // Each branch of a union may give the value in another way.
        let [input] = own_inputs(binder, rows)[..] else {
            break;
        };
        let Some(below) = over_input(value, rows, input)? else {
            break;
        };
        if matches!(rows, LogicalPlan::Window(_))
            && let Some(keys) = keys_of(binder, rows)?
        {
            let keys: Vec<Expr> = keys.into_iter().map(plain_key).collect();
            if !decided_values(binder, input, &keys, &[Some(below.clone())])?[0] {
                mixing_windows.extend(wide_columns(rows));
            }
        }
        value = below;
        rows = input;
    }
    Ok(None)
}

/// Finds some `keys` among the sink's fields. The keys and the fields' `values` are over the columns
/// of `rows`.
fn match_fields(
    binder: &Binder,
    rows: &LogicalPlan,
    keys: &[Expr],
    values: &[Option<Expr>],
    fields: &[&str],
    partition_by: &[&str],
) -> Result<StepKey> {
    let keys: Vec<Expr> = keys.iter().cloned().map(plain_key).collect();
    let is_decided = decided_values(binder, rows, &keys, values)?;
    // Keys that are written need no field that is computed from them. An edit of the flow may have
    // added or changed such a field since the kept rows were written.
    let are_keys_written = keys.iter().all(|key| values.contains(&Some(key.clone())));
    let mut key = StepKey {
        step: describe_step(&keys),
        is_of_join: false,
        fields: Vec::new(),
        partition_fields: Vec::new(),
    };
    for (position, name) in fields.iter().chain(partition_by).enumerate() {
        let is_in_files = position < fields.len();
        let follows_key = match &values[position] {
            Some(value) if is_in_files && are_keys_written => keys.contains(value),
            Some(_) => is_decided[position],
            // A field whose value cannot be followed, as through a Python function, goes by its name.
            None => (keys.iter().filter_map(Expr::try_as_col))
                .any(|column| column.name.eq_ignore_ascii_case(name)),
        };
        if follows_key && is_in_files {
            key.fields.push(name.to_string());
        } else if follows_key {
            key.partition_fields.push(name.to_string());
        }
    }
    Ok(key)
}

/// For each of some `values` over the columns of `rows`, whether the `keys` decide it. That may show
/// only in an earlier step, as when a day was derived from a time that is a key.
fn decided_values<'p>(
    binder: &'p Binder,
    mut rows: &'p LogicalPlan,
    keys: &[Expr],
    values: &[Option<Expr>],
) -> Result<Vec<bool>> {
    let mut keys = keys.to_vec();
    let mut values = values.to_vec();
    let mut is_decided = vec![false; values.len()];
    while !keys.is_empty() {
        for (is_decided, value) in is_decided.iter_mut().zip(&values) {
            *is_decided |= value.as_ref().is_some_and(|it| is_function_of(it, &keys));
        }
        let [input] = own_inputs(binder, rows)[..] else {
            break;
        };
        values = all_over_input(&values, rows, input)?;
        for key in std::mem::take(&mut keys) {
            keys.extend(over_input(key, rows, input)?.map(plain_key));
        }
        keys.retain(|key| key.any_column_refs() && !key.is_volatile());
        rows = input;
    }
    Ok(is_decided)
}

/// A key without its alias, and without the zero that is added to a float to make `-0.0` into `0.0`.
fn plain_key(key: Expr) -> Expr {
    let key = key.unalias_nested().data;
    if let Expr::ScalarFunction(call) = &key
        && let [value, added] = &call.args[..]
        && call.name() == "add"
        && *added == lit(0.0_f64)
    {
        return value.clone();
    }
    key
}

fn describe_step(keys: &[Expr]) -> String {
    let names = Vec::from_iter(keys.iter().map(|key| key.human_display().to_string()));
    if keys.is_empty() {
        "a window over all the rows".into()
    } else if names.iter().any(|name| plain_names(name) != *name) {
        "a step with computed keys".into()
    } else {
        format!("a step by `{}`", names.join("`, `"))
    }
}

/// Whether the keys decide a value. A constant does not count, since a later edit of the flow may
/// give the same keys another.
fn is_function_of(value: &Expr, keys: &[Expr]) -> bool {
    let mut reads_key = false;
    let search = value.apply(|node| {
        Ok(if keys.contains(node) {
            reads_key = true;
            TreeNodeRecursion::Jump
        } else if matches!(node, Expr::Column(_)) || node.is_volatile_node() {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    reads_key && !matches!(search, Ok(TreeNodeRecursion::Stop))
}
