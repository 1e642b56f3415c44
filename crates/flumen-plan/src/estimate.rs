//! Row estimates for logical nodes, by the same arithmetic as for physical ones.

use std::collections::BTreeMap;

use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, FetchType, JoinType, LogicalPlan};
use flumen_base::Result;
use flumen_exec::{IntoFlumenResult, RowEstimate, SharedId, selectivity};

use crate::context::{PlanContext, SharedPlan};
use crate::logical::{LeafRows, LeafTable};
use crate::scan::{SourceScan, expected_rows};

/// Estimates plans whose nodes are not numbered yet.
pub(crate) struct RowEstimator<'a> {
    context: &'a PlanContext<'a>,
    session: &'a SessionState,
    shared: BTreeMap<SharedId, RowEstimate>,
}

impl<'a> RowEstimator<'a> {
    pub(crate) fn new(context: &'a PlanContext<'a>, session: &'a SessionState) -> Self {
        Self {
            context,
            session,
            shared: BTreeMap::new(),
        }
    }

    pub(crate) fn rows(&mut self, plan: &LogicalPlan) -> Result<RowEstimate> {
        if let Some((leaf, _)) = LeafTable::of(plan)
            && let LeafRows::Shared(id) = leaf.rows
            && let SharedPlan::Pending(shared) = &self.context.shared[id]
        {
            if !self.shared.contains_key(&id) {
                let rows = self.rows(shared)?;
                self.shared.insert(id, rows);
            }
            return Ok(self.shared[&id]);
        }
        let inputs = plan.inputs().into_iter().map(|input| self.rows(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        estimate_node(plan, &inputs, self.context, self.session)
    }
}

/// The rows of the root of `plan`, given those of its `inputs`.
pub(crate) fn estimate_node(
    plan: &LogicalPlan,
    inputs: &[RowEstimate],
    context: &PlanContext<'_>,
    session: &SessionState,
) -> Result<RowEstimate> {
    match inputs {
        [] => estimate_leaf(plan, context, session),
        _ => estimate_operator(plan, inputs, session),
    }
}

fn estimate_leaf(
    leaf: &LogicalPlan,
    context: &PlanContext<'_>,
    session: &SessionState,
) -> Result<RowEstimate> {
    if let Some(scan) = SourceScan::of(leaf, context)? {
        let mut rows = RowEstimate::whole(expected_rows(&context.catalog[scan.source]) as f64);
        for filter in &scan.node.filters {
            rows = filtered(rows, filter, &scan.qualified_filter_schema()?, session)?;
        }
        return Ok(rows);
    }
    Ok(match LeafTable::of(leaf).map(|(leaf, _)| &leaf.rows) {
        Some(LeafRows::Spooled(spooled)) => spooled.properties.estimate,
        Some(LeafRows::Shared(id)) if let SharedPlan::Spooled(spooled) = &context.shared[*id] => {
            spooled.properties.estimate
        }
        // Literal rows are too few to matter.
        _ => RowEstimate::whole(0.0),
    })
}

fn estimate_operator(
    plan: &LogicalPlan,
    inputs: &[RowEstimate],
    session: &SessionState,
) -> Result<RowEstimate> {
    let input = inputs[0];
    Ok(match plan {
        LogicalPlan::Filter(filter) => {
            filtered(input, &filter.predicate, filter.input.schema(), session)?
        }
        LogicalPlan::Aggregate(aggregate) => input.grouped(aggregate.group_expr.len()),
        LogicalPlan::Sort(sort) if let Some(fetch) = sort.fetch => input.limited(fetch),
        LogicalPlan::Limit(limit)
            if let Ok(FetchType::Literal(Some(fetch))) = limit.get_fetch_type() =>
        {
            input.limited(fetch)
        }
        LogicalPlan::Join(join) if join.on.is_empty() && join.join_type == JoinType::Inner => {
            RowEstimate::whole(input.rows() * inputs[1].rows())
        }
        LogicalPlan::Join(join) => input.joined(inputs[1], join.join_type),
        LogicalPlan::Union(_) => RowEstimate::whole(inputs.iter().map(|input| input.rows()).sum()),
        _ => input,
    })
}

fn filtered(
    rows: RowEstimate,
    condition: &Expr,
    schema: &DFSchema,
    session: &SessionState,
) -> Result<RowEstimate> {
    let condition = session
        .create_physical_expr(condition.clone(), schema)
        .into_flumen()?;
    Ok(rows.filtered(selectivity(&condition)))
}
