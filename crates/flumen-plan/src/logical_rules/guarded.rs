//! Keeps one of DataFusion's rules away from the plans that it gets wrong.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(super) struct GuardedRule<R> {
    rule: R,
    is_exempt: fn(&LogicalPlan) -> bool,
}

impl<R> GuardedRule<R> {
    /// `is_exempt` is asked of whatever the rule is given: each node, or the whole plan if the rule
    /// goes through it by itself.
    pub(super) fn unless(is_exempt: fn(&LogicalPlan) -> bool, rule: R) -> Arc<Self> {
        Arc::new(Self { rule, is_exempt })
    }
}

impl<R: OptimizerRule> OptimizerRule for GuardedRule<R> {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        if (self.is_exempt)(&plan) {
            Ok(Transformed::no(plan))
        } else {
            self.rule.rewrite(plan, config)
        }
    }
}
