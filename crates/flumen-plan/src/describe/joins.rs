//! Whether a join can stream one side past the other, and what it then computes.

use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::{Join, LogicalPlan};
use flumen_base::{ContentHash, Result, digest};
use flumen_exec::{IntoFlumenResult, RowEstimate};
use flumen_incremental::{Expression, JoinNode, WideJoinNode};

use super::keys::result_keys;
use super::recipes::Recipes;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// The input that can stream past the other, if the smaller side is small enough to give whole to
/// every task.
///
/// Each segment of the streamed side then meets the whole small side, so its rows follow from that
/// segment alone. That fails if the join also yields rows of the small side that nothing matched.
///
/// The left side streams past a right side of under `max_lookup_bytes`, even if it is the smaller.
pub(super) fn streamed_side(
    join: &Join,
    rows: [RowEstimate; 2],
    max_small_bytes: usize,
    max_lookup_bytes: usize,
) -> Option<usize> {
    let is_cross_join = join.on.is_empty() && join.join_type == JoinType::Inner;
    if is_cross_join || join.null_aware {
        return None;
    }
    let left_bytes = rows[LEFT].bytes(join.left.schema().as_arrow());
    let right_bytes = rows[RIGHT].bytes(join.right.schema().as_arrow());
    let is_lookup = right_bytes < max_lookup_bytes;
    // With no keys there is nothing to partition by, so the smaller side is held whatever its size.
    if left_bytes.min(right_bytes) >= max_small_bytes && !join.on.is_empty() && !is_lookup {
        return None;
    }
    let streamed = if left_bytes > right_bytes || is_lookup && join.join_type != JoinType::Right {
        LEFT
    } else {
        RIGHT
    };
    let can_stream = match join.join_type {
        JoinType::Inner => true,
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
            streamed == LEFT
        }
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
            streamed == RIGHT
        }
        JoinType::Full => false,
    };
    can_stream.then_some(streamed)
}

pub(super) fn describe_join(
    join: &Join,
    streamed: usize,
    recipes: &mut Recipes<'_>,
) -> Result<JoinNode> {
    let small = if streamed == LEFT {
        &join.right
    } else {
        &join.left
    };
    let small_fields = small.schema().fields().iter();
    let small_types: Vec<_> = small_fields.map(|field| field.data_type()).collect();
    Ok(JoinNode {
        recipe: digest(&(recipe(join)?, &small_types))?,
        streamed,
        small_columns: small_types.len(),
        conditions: conditions(join, recipes),
        output: output(join),
    })
}

/// None for a join that does not treat each key apart. `plan` is the join's own.
pub(super) fn describe_wide_join(
    plan: &LogicalPlan,
    join: &Join,
    recipes: &mut Recipes<'_>,
) -> Result<Option<WideJoinNode>> {
    let result_keys = result_keys(plan).into_flumen()?;
    if result_keys.is_empty() {
        return Ok(None);
    }
    Ok(Some(WideJoinNode {
        recipe: recipe(join)?,
        keys: keys(join, recipes),
        conditions: conditions(join, recipes),
        output: output(join),
        result_keys: recipes.expressions(&result_keys, plan.schema()),
    }))
}

fn recipe(join: &Join) -> Result<ContentHash> {
    let matches_nulls = join.null_equality == NullEquality::NullEqualsNull;
    digest(&(join.join_type.to_string(), matches_nulls, join.on.len()))
}

fn keys(join: &Join, recipes: &mut Recipes<'_>) -> [Vec<Expression>; 2] {
    [
        recipes.expressions(join.on.iter().map(|(key, _)| key), join.left.schema()),
        recipes.expressions(join.on.iter().map(|(_, key)| key), join.right.schema()),
    ]
}

fn conditions(join: &Join, recipes: &mut Recipes<'_>) -> Vec<Expression> {
    let left_width = join.left.schema().fields().len();
    let [mut conditions, right_keys] = keys(join, recipes);
    let after_left = |key: &Expression| key.moved(|column| Some(column + left_width));
    conditions.extend(right_keys.iter().filter_map(after_left));
    if let Some(filter) = &join.filter {
        match join.left.schema().join(join.right.schema()) {
            Ok(both) => conditions.extend(recipes.expressions([filter], &both)),
            Err(_) => conditions.push(recipes.unknown()),
        }
    }
    conditions
}

fn output(join: &Join) -> Vec<usize> {
    let left_width = join.left.schema().fields().len();
    let width = left_width + join.right.schema().fields().len();
    match join.join_type {
        JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => (0..width).collect(),
        JoinType::LeftSemi | JoinType::LeftAnti => (0..left_width).collect(),
        JoinType::RightSemi | JoinType::RightAnti => (left_width..width).collect(),
        JoinType::LeftMark => (0..left_width).chain([width]).collect(),
        JoinType::RightMark => (left_width..=width).collect(),
    }
}
