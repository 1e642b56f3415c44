//! What Ballista would do to a plan that was not sealed.

use std::sync::Arc;

use ballista_scheduler::planner::{DefaultDistributedPlanner, DistributedPlanner};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{Partitioning, displayable};

/// The plan groups the rows of `ORDER BY n LIMIT 5 OFFSET 2`. Without the merge, the limit would
/// keep whichever rows came first. If this test fails, fewer operators may need a seal.
#[test]
fn ballistas_planner_drops_the_merge_below_a_limit() {
    let schema = Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, false)]));
    let n = col("n", &schema).unwrap();
    let order = LexOrdering::from([PhysicalSortExpr::new_default(Arc::clone(&n))]);
    let table = MemorySourceConfig::try_new_exec(&[vec![], vec![]], schema, None).unwrap();
    let sorted = SortExec::new(order.clone(), table).with_preserve_partitioning(true);
    let merged = SortPreservingMergeExec::new(order, Arc::new(sorted));
    let first = GlobalLimitExec::new(Arc::new(merged), 2, Some(5));
    let plan = RepartitionExec::try_new(Arc::new(first), Partitioning::Hash(vec![n], 2)).unwrap();

    let stages = DefaultDistributedPlanner::new()
        .plan_query_stages(&"job".into(), Arc::new(plan), &ConfigOptions::new())
        .unwrap();
    let with_limit = displayable(stages[1].as_ref()).indent(false).to_string();
    assert!(with_limit.contains("GlobalLimitExec"), "{with_limit}");
    assert!(
        !with_limit.contains("SortPreservingMergeExec"),
        "{with_limit}"
    );
    assert!(!with_limit.contains("SortExec"), "{with_limit}");
}
