//! Guesses how many rows a plan yields, to choose the side of a join that is held in memory.
//!
//! Text has no statistics, and without them DataFusion takes a join to be as small as its smaller side. Most joins look
//! up a key, and so are as large as the larger side, less what filters have dropped from either.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, InListExpr, LikeExpr, Literal};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use serde::{Deserialize, Serialize};

use super::{OperatorExec, Plan};

const ROWS_PER_GROUP: f64 = 4.0;
/// Keeps a product of many sizes finite.
const MAX_ROWS: f64 = 1e18;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Size {
    /// The rows that there would be with no filter.
    unfiltered: f64,
    /// The share of them that filters keep.
    kept: f64,
}

impl Size {
    pub(super) fn of(plan: &Plan) -> Self {
        let size = Self::before_limit(plan);
        plan.fetch()
            .map_or(size, |most| Self::whole(size.rows().min(most as f64)))
    }

    fn before_limit(plan: &Plan) -> Self {
        if let Some(ours) = plan.downcast_ref::<OperatorExec>() {
            return ours.size();
        }
        match plan
            .children()
            .into_iter()
            .map(Self::of)
            .collect::<Vec<_>>()[..]
        {
            [left, right] if let Some(join) = plan.downcast_ref::<HashJoinExec>() => {
                left.join(right, *join.join_type())
            }
            [left, right] if plan.is::<CrossJoinExec>() || plan.is::<NestedLoopJoinExec>() => {
                Self::whole(left.rows() * right.rows())
            }
            [input] if let Some(filter) = plan.downcast_ref::<FilterExec>() => {
                input.filtered(filter.predicate())
            }
            [input] if let Some(group) = plan.downcast_ref::<AggregateExec>() => match group.mode()
            {
                AggregateMode::Partial => input,
                _ if group.group_expr().is_empty() => Self::whole(1.0),
                _ => Self::whole(input.rows() / ROWS_PER_GROUP),
            },
            [input] => input,
            ref inputs => Self::whole(inputs.iter().map(|input| input.rows()).sum()),
        }
    }

    pub(crate) fn whole(rows: f64) -> Self {
        Self {
            unfiltered: rows.min(MAX_ROWS),
            kept: 1.0,
        }
    }

    pub(super) fn filtered(self, condition: &Arc<dyn PhysicalExpr>) -> Self {
        self.keeping(kept_by(condition))
    }

    fn keeping(self, share: f64) -> Self {
        Self {
            kept: self.kept * share,
            ..self
        }
    }

    fn join(self, right: Self, join_type: JoinType) -> Self {
        let kept = match join_type {
            JoinType::LeftSemi => return self.keeping(right.kept),
            JoinType::RightSemi => return right.keeping(self.kept),
            JoinType::LeftAnti | JoinType::LeftMark => return self,
            JoinType::RightAnti | JoinType::RightMark => return right,
            JoinType::Inner => self.kept * right.kept,
            JoinType::Left => self.kept,
            JoinType::Right => right.kept,
            JoinType::Full => self.kept.max(right.kept),
        };
        Self {
            unfiltered: self.unfiltered.max(right.unfiltered),
            kept,
        }
    }

    pub(super) fn rows(self) -> f64 {
        self.unfiltered * self.kept
    }
}

/// The share of rows that a condition is taken to keep.
fn kept_by(condition: &Arc<dyn PhysicalExpr>) -> f64 {
    const MATCH: f64 = 0.2;
    const BOUND: f64 = 0.4;
    const OTHER: f64 = 0.7;
    let Some(binary) = condition.downcast_ref::<BinaryExpr>() else {
        let is_match = condition
            .downcast_ref::<InListExpr>()
            .is_some_and(|list| !list.negated())
            || condition
                .downcast_ref::<LikeExpr>()
                .is_some_and(|like| !like.negated());
        return if is_match { MATCH } else { OTHER };
    };
    let (left, right) = (binary.left(), binary.right());
    match binary.op() {
        Operator::And => kept_by(left) * kept_by(right),
        Operator::Or => (kept_by(left) + kept_by(right)).min(1.0),
        Operator::Eq => MATCH,
        Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq if right.is::<Literal>() => {
            BOUND
        }
        _ => OTHER,
    }
}
