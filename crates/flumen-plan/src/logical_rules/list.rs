//! Which rules run, and in what order.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::eliminate_duplicated_expr::EliminateDuplicatedExpr;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::eliminate_group_by_constant::EliminateGroupByConstant;
use datafusion::optimizer::eliminate_limit::EliminateLimit;
use datafusion::optimizer::eliminate_outer_join::EliminateOuterJoin;
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::optimize_unions::OptimizeUnions;
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::push_down_limit::PushDownLimit;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use flumen_exec::is_optimizing;

use super::guarded::GuardedRule;
use super::keep_group_keys::KeepGroupKeys;
use super::push_filters::PushDownStableFilters;
use super::simplify::Simplify;

type RuleRef = Arc<dyn OptimizerRule + Send + Sync>;

/// Settles a plan's types, and optimises it.
pub(crate) fn apply_logical_rules(
    plan: &LogicalPlan,
    session: &SessionState,
) -> Result<LogicalPlan> {
    let analyzer = session.analyzer();
    let plan = analyzer.execute_and_check(plan.clone(), session.config_options(), |_, _| {})?;
    let is_optimizing = is_optimizing(session);
    // Some plans cannot run unless they are simplified.
    let mut rules: Vec<RuleRef> = vec![Arc::new(Simplify {
        rewrites_conditions: is_optimizing,
    })];
    if is_optimizing {
        rules.extend(optional_rules());
    }
    rules.push(Arc::new(KeepGroupKeys));
    rules.push(Arc::new(OptimizeProjections::new()));
    Optimizer::with_rules(rules).optimize(plan, session, |_, _| {})
}

fn optional_rules() -> Vec<RuleRef> {
    vec![
        Arc::new(OptimizeUnions::new()),
        // A join has one rule for the nulls of all its keys, so `=` cannot be added to keys whose
        // nulls match.
        GuardedRule::unless(matches_null_keys, ExtractEquijoinPredicate::new()),
        // This rule would drop the keys of a sort that wrong functional dependencies say are
        // decided by the keys before them.
        GuardedRule::unless(sorts_with_dependencies, EliminateDuplicatedExpr::new()),
        Arc::new(EliminateFilter::new()),
        // This rule gives every join of a chain the topmost one's rule for nulls.
        GuardedRule::unless(has_inner_join_on_nulls, EliminateCrossJoin::new()),
        Arc::new(EliminateLimit::new()),
        Arc::new(PropagateEmptyRelation::new()),
        Arc::new(EliminateOuterJoin::new()),
        Arc::new(PushDownLimit::new()),
        // This rule would move a condition that reads no column beneath a total, which has a row
        // even if its input has none.
        GuardedRule::unless(filters_total, PushDownStableFilters),
        Arc::new(SingleDistinctToGroupBy::new()),
        Arc::new(EliminateGroupByConstant::new()),
        // This rule would move a repeated window function into a projection.
        GuardedRule::unless(repeats_window_call, CommonSubexprEliminate::new()),
    ]
}

/// Whether a node is a filter of an aggregate that has no keys, or has grouping sets.
fn filters_total(node: &LogicalPlan) -> bool {
    let LogicalPlan::Filter(filter) = node else {
        return false;
    };
    match &*filter.input {
        LogicalPlan::Aggregate(aggregate) => {
            matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_), ..])
        }
        // The rule merges two filters, and goes on to what is beneath them.
        input => filters_total(input),
    }
}

fn sorts_with_dependencies(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Sort(sort)
        if !sort.input.schema().functional_dependencies().is_empty())
}

fn matches_null_keys(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull)
}

fn has_inner_join_on_nulls(plan: &LogicalPlan) -> bool {
    has_node(plan, |node| {
        matches!(node, LogicalPlan::Join(join) if join.join_type == JoinType::Inner)
            && matches_null_keys(node)
    })
}

/// Whether some windows, one directly above the other, have the same call twice.
fn repeats_window_call(plan: &LogicalPlan) -> bool {
    has_node(plan, |mut node| {
        let mut calls = Vec::new();
        while let LogicalPlan::Window(window) = node {
            calls.extend(window.window_expr.iter().map(|call| match call {
                Expr::Alias(alias) => &*alias.expr,
                _ => call,
            }));
            node = &window.input;
        }
        calls
            .split_first()
            .is_some_and(|(top, lower)| lower.contains(top))
    })
}

fn has_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> bool {
    let search = plan.apply_with_subqueries(|node| {
        Ok(if test(node) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    matches!(search, Ok(TreeNodeRecursion::Stop))
}
