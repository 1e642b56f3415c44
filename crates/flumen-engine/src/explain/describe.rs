//! The nodes of a physical plan, in a line each.

use std::fmt;

use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{Partitioning, displayable};

use crate::bind::{is_hidden, plain_names};
use crate::exec::{OperatorExec, Plan};

/// How a node moves rows between tasks, if it does.
pub(super) fn exchange(plan: &Plan) -> Option<String> {
    moves(plan).map(|text| tidy(&text))
}

/// None for a node that only renames and drops columns.
pub(super) fn describe(plan: &Plan) -> Option<String> {
    does(plan).map(|text| tidy(&text))
}

fn moves(plan: &Plan) -> Option<String> {
    if plan.is::<CoalescePartitionsExec>() {
        return Some("gather".into());
    }
    if plan.is::<SortPreservingMergeExec>() {
        return Some("gather in order".into());
    }
    match plan.downcast_ref::<RepartitionExec>()?.partitioning() {
        Partitioning::Hash(keys, count) => {
            Some(format!("repartition by {} into {count}", list(keys)))
        }
        other => Some(format!("repartition into {}", other.partition_count())),
    }
}

fn does(plan: &Plan) -> Option<String> {
    if let Some(ours) = plan.downcast_ref::<OperatorExec>() {
        Some(ours.describe())
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let computed: Vec<_> = projection
            .expr()
            .iter()
            .filter(|column| !column.expr.children().is_empty())
            .collect();
        (!computed.is_empty()).then(|| {
            format!(
                "derive {}",
                list(
                    computed
                        .iter()
                        .map(|column| format!("{} = {}", column.alias, column.expr))
                )
            )
        })
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Some(format!("filter {}", filter.predicate()))
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let step = if *aggregate.mode() == AggregateMode::Partial {
            "partial"
        } else {
            "final"
        };
        let keys = aggregate.group_expr().expr().iter().map(|(_, name)| name);
        let by = if aggregate.group_expr().is_empty() {
            String::new()
        } else {
            format!(" by {}", list(keys))
        };
        Some(
            format!(
                "{step} group{by}: {}",
                list(aggregate.aggr_expr().iter().map(|call| call.fun().name()))
            )
            .trim_end_matches(": ")
            .into(),
        )
    } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
        let keys = sort
            .expr()
            .iter()
            .filter(|key| !is_hidden(&key.expr.to_string()));
        let keys = list(keys.map(|key| {
            format!(
                "{}{}",
                key.expr,
                if key.options.descending { " desc" } else { "" }
            )
        }));
        let first = sort
            .fetch()
            .map(|rows| format!(", first {rows}"))
            .unwrap_or_default();
        Some(if keys.is_empty() {
            format!("sort back into order{first}")
        } else {
            format!("sort by {keys}{first}")
        })
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        let how = if *join.partition_mode() == PartitionMode::CollectLeft {
            "broadcast"
        } else {
            "partitioned"
        };
        Some(format!("{how} hash join ({})", join.join_type()).to_lowercase())
    } else {
        let line = displayable(plan.as_ref()).one_line().to_string();
        Some(match line.split(':').next().unwrap_or_default().trim() {
            "UnionExec" => "merge".into(),
            "GlobalLimitExec" | "LocalLimitExec" => "limit".into(),
            "BoundedWindowAggExec" | "WindowAggExec" => "window".into(),
            "CrossJoinExec" | "NestedLoopJoinExec" => "cross join".into(),
            other => other.trim_end_matches("Exec").to_lowercase(),
        })
    }
}

pub(super) fn list(items: impl IntoIterator<Item: fmt::Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Drops the places of columns, and shortens the names of hidden ones.
fn tidy(text: &str) -> String {
    let mut parts = text.split('@');
    let mut tidy = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_place =
            rest.len() < part.len() && tidy.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        tidy.extend(if is_place { ["", rest] } else { ["@", part] });
    }
    plain_names(&tidy)
}
