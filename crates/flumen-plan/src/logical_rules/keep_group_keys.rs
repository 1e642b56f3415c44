//! Keeps DataFusion from dropping a key of a group that nothing reads.
//!
//! `OptimizeProjections` drops such a key if the schema's functional dependencies say that the other
//! keys decide its value. DataFusion gets those wrong: after `GROUP BY k` it holds that `k` decides
//! every column, even once an unnest has made several rows of one, or a join has and they have been
//! grouped again. Groups that differ would become one.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{
    DFSchema, FunctionalDependencies, Result, get_required_group_by_exprs_indices,
};
use datafusion::logical_expr::{Aggregate, LogicalPlan, Projection};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

/// Puts a projection whose schema has no dependencies beneath each aggregate that could lose a key.
/// It must run just before `OptimizeProjections`, since other rules work the dependencies out anew.
#[derive(Debug)]
pub(super) struct KeepGroupKeys;

impl OptimizerRule for KeepGroupKeys {
    fn name(&self) -> &str {
        "keep_group_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match plan {
            LogicalPlan::Aggregate(mut aggregate) if could_lose_key(&aggregate) => {
                let schema = DFSchema::clone(aggregate.input.schema())
                    .with_functional_dependencies(FunctionalDependencies::empty())?;
                let input = Arc::clone(&aggregate.input);
                let projection = Projection::new_from_schema(input, Arc::new(schema));
                aggregate.input = Arc::new(LogicalPlan::Projection(projection));
                Ok(Transformed::yes(LogicalPlan::Aggregate(aggregate)))
            }
            other => Ok(Transformed::no(other)),
        }
    }
}

fn could_lose_key(aggregate: &Aggregate) -> bool {
    let schema = aggregate.input.schema();
    if schema.functional_dependencies().is_empty() {
        return false;
    }
    let keys = aggregate.group_expr.iter();
    let names: Vec<String> = keys.map(|key| key.schema_name().to_string()).collect();
    get_required_group_by_exprs_indices(schema, &names)
        .is_some_and(|required| required.len() < names.len())
}
