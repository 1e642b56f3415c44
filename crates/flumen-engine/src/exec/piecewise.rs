//! Runs the narrow operators above a scan once for each piece of the input, so that no result mixes pieces.

use std::sync::{Arc, Mutex};

use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{PhysicalExpr, replace_children_if_necessary};
use flumen_graph::Result;
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::assignments::assigned;
use super::task::Lane;
use super::write::leading;
use super::{
    Behaviour, Operator, OperatorExec, Plan, Rows, SavedRows, Shape, Split, Task, with_extension,
};
use crate::error::{Ours, from_datafusion};

/// Its tasks are assigned [`Errand`]s, and its one branch is the plan that runs for each [`Unit`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Piecewise {
    pub(crate) shape: Shape,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Errand {
    Read(Unit),
    /// What an earlier run made of a unit.
    Replay(SavedRows),
}

/// One split, or several small files. To the operators that run for it, it is a task of its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unit {
    /// Unique in an attempt, and rising in input order.
    pub(crate) number: usize,
    pub(crate) splits: Vec<Split>,
    /// The most bytes of results that are worth saving for it.
    pub(crate) allowance: u64,
}

impl Unit {
    /// The unit that a task runs for, if it runs piecewise.
    pub(super) fn of(task: &Task) -> Option<Arc<Self>> {
        task.context.session_config().get_extension()
    }

    fn run(self, task: &Task) -> Result<Rows> {
        let lane = Lane {
            number: self.number,
            feed: Mutex::default(),
        };
        let context = with_extension(
            &with_extension(&task.context, Arc::new(lane)),
            Arc::new(self),
        );
        Ok(renewed(&task.branches[0])?
            .execute(0, context)
            .ours()?
            .map_err(from_datafusion)
            .boxed())
    }
}

impl Behaviour for Piecewise {
    fn describe(&self, _: &[String]) -> String {
        "all the above, for each file".into()
    }

    fn shape(&self, _: &[Plan], _: &[Arc<dyn PhysicalExpr>]) -> Result<Shape> {
        Ok(self.shape.clone())
    }

    fn run(self: Arc<Self>, task: Task) -> Result<Rows> {
        let running = assigned(&task).map_ok(move |errands: Vec<Errand>| {
            let results = stream::iter(errands).map(move |errand| match errand {
                Errand::Read(unit) => unit.run(&task),
                Errand::Replay(saved) => saved.read(&task.services.taps, None),
            });
            results
                .try_flatten()
                .map(move |rows| leading(&self.shape.schema, &rows?))
        });
        Ok(running.try_flatten_stream().boxed())
    }
}

/// The plan without what it has learned of other units, such as the bar that a row must pass to be among the top ten.
/// A join keeps its table.
fn renewed(plan: &Plan) -> Result<Plan> {
    if plan.is::<HashJoinExec>()
        || matches!(OperatorExec::operator_of(plan), Some(Operator::Scan(_)))
    {
        return Ok(Arc::clone(plan));
    }
    let inputs = plan
        .children()
        .into_iter()
        .map(renewed)
        .collect::<Result<_>>()?;
    match plan.downcast_ref::<OperatorExec>() {
        Some(ours) => {
            let branches = ours.branches().iter().map(renewed).collect::<Result<_>>()?;
            OperatorExec::build(
                ours.operator().clone(),
                inputs,
                ours.exprs().to_vec(),
                branches,
            )
        }
        None => replace_children_if_necessary(Arc::clone(plan), inputs)
            .and_then(|plan| plan.reset_state())
            .ours(),
    }
}
