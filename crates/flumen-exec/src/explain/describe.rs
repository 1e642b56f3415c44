//! The line that `explain` and the metrics show for each node of a physical plan.

use std::fmt;

use datafusion::physical_plan::Partitioning;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

use crate::hidden::plain_names;
use crate::plan::{ExecutionPlanRef, OperatorExec};
use crate::workarounds::{
    displays_as_hidden, short_name, with_plain_values, without_column_indices,
};

/// How a node moves rows between partitions, or `None` if it is not an exchange.
pub(super) fn describe_exchange(plan: &ExecutionPlanRef) -> Option<String> {
    if plan.is::<CoalescePartitionsExec>() {
        return Some("gather".into());
    }
    if plan.is::<SortPreservingMergeExec>() {
        return Some("gather in order".into());
    }
    let text = match plan.downcast_ref::<RepartitionExec>()?.partitioning() {
        Partitioning::Hash(keys, count) => {
            format!("repartition by {} into {count}", comma_list(keys))
        }
        other => format!("repartition into {}", other.partition_count()),
    };
    Some(for_users(&text))
}

/// What a node that is not an exchange does, or `None` if it only renames and drops columns.
pub(super) fn describe_operator(plan: &ExecutionPlanRef) -> Option<String> {
    let text = if let Some(exec) = plan.downcast_ref::<OperatorExec>() {
        exec.describe()
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        describe_projection(projection)?
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        format!("filter {}", filter.predicate())
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        describe_aggregate(aggregate)
    } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
        describe_sort(sort)
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        describe_hash_join(join)
    } else if plan.is::<CrossJoinExec>() || plan.is::<NestedLoopJoinExec>() {
        "cross join".into()
    } else if plan.is::<UnionExec>() {
        "merge".into()
    } else if plan.is::<GlobalLimitExec>() || plan.is::<LocalLimitExec>() {
        "limit".into()
    } else if plan.is::<BoundedWindowAggExec>() || plan.is::<WindowAggExec>() {
        "window".into()
    } else {
        short_name(plan.as_ref())
    };
    Some(for_users(&text))
}

fn describe_projection(projection: &ProjectionExec) -> Option<String> {
    let computed: Vec<String> = projection
        .expr()
        .iter()
        .filter(|column| !column.expr.children().is_empty())
        .map(|column| format!("{} = {}", column.alias, column.expr))
        .collect();
    if computed.is_empty() {
        None
    } else {
        Some(format!("derive {}", comma_list(computed)))
    }
}

fn describe_aggregate(aggregate: &AggregateExec) -> String {
    let mut text = String::from(match aggregate.mode() {
        AggregateMode::Partial => "partial group",
        _ => "final group",
    });
    let keys = aggregate.group_expr().expr();
    if !keys.is_empty() {
        text += " by ";
        text += &comma_list(keys.iter().map(|(_, name)| name));
    }
    let calls = aggregate.aggr_expr();
    if !calls.is_empty() {
        text += ": ";
        text += &comma_list(calls.iter().map(|call| call.fun().name()));
    }
    text
}

fn describe_sort(sort: &SortExec) -> String {
    let mut keys = Vec::new();
    for key in sort.expr() {
        if !displays_as_hidden(key.expr.as_ref()) {
            let direction = if key.options.descending { " desc" } else { "" };
            keys.push(format!("{}{direction}", key.expr));
        }
    }
    let mut text = if keys.is_empty() {
        "sort back into order".into()
    } else {
        format!("sort by {}", comma_list(keys))
    };
    if let Some(rows) = sort.fetch() {
        text += &format!(", first {rows}");
    }
    text
}

fn describe_hash_join(join: &HashJoinExec) -> String {
    let mode = match join.partition_mode() {
        PartitionMode::CollectLeft => "broadcast",
        _ => "partitioned",
    };
    format!("{mode} hash join ({})", join.join_type()).to_lowercase()
}

pub(super) fn comma_list(items: impl IntoIterator<Item: fmt::Display>) -> String {
    let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    items.join(", ")
}

/// Drops the indices of columns, shortens the names of hidden ones, and writes values plainly.
fn for_users(text: &str) -> String {
    plain_names(&with_plain_values(&without_column_indices(text)))
}
