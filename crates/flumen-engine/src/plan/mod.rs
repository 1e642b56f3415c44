//! Logical plans into jobs.
//!
//! A plan is a tree, so DataFusion would compute a split pipe once for each reader. Instead such a pipe is planned
//! once, under a [`Fanout`], and each reader's narrow operators move there as a branch. A branch that is not a whole
//! sink ends in a spool, which the rest of its reader's plan reads in a later job.

mod leaf;
mod node;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use flumen_graph::Result;
pub(crate) use leaf::{Leaf, PlannedScan, Rows, Spooled};
pub(crate) use node::Node;

use crate::error::{Ours, to_datafusion};
use crate::exec::{Arrangement, Fanout, Operator, OperatorExec, Plan, Shape, Spool};
use crate::functions::Refused;
use crate::run::Attempt;

/// A pipe with several readers.
#[derive(Clone)]
pub(crate) enum Shared {
    Pending(LogicalPlan),
    /// An earlier job of this attempt needed it, and kept it.
    Spooled(Arc<Spooled>),
}

pub(crate) struct Jobs {
    /// The jobs of one wave need only those of earlier waves.
    pub(crate) waves: Vec<Vec<Plan>>,
    /// For each sink, the shape of the rows that reach it.
    pub(crate) shapes: Vec<Shape>,
}

/// A physical plan, and where it runs.
struct Placed {
    plan: Plan,
    /// The shared pipe that it is a branch of, unless it is a job.
    branch_of: Option<usize>,
    wave: usize,
}

struct Trunk {
    /// The columns that any of its readers needs.
    columns: Vec<usize>,
    placed: Placed,
    branches: Vec<Plan>,
}

pub(crate) struct Planner<'a, 'r> {
    attempt: &'a mut Attempt<'r>,
    trunks: BTreeMap<usize, Trunk>,
}

impl<'a, 'r> Planner<'a, 'r> {
    pub(crate) fn plan(attempt: &'a mut Attempt<'r>, sinks: &[LogicalPlan]) -> Result<Jobs> {
        let mut planner = Self {
            attempt,
            trunks: BTreeMap::new(),
        };
        // Readers come first, since they decide which columns a shared pipe needs.
        let mut needed = BTreeMap::new();
        let sinks = sinks
            .iter()
            .map(|sink| planner.optimise(sink, &mut needed))
            .collect::<Result<Vec<_>>>()?;
        let mut shared = Vec::new();
        while let Some((id, columns)) = needed.pop_last() {
            let Shared::Pending(plan) = &planner.attempt.shared[id] else {
                continue;
            };
            let exprs = columns
                .iter()
                .map(|&column| Expr::from(plan.schema().qualified_field(column)))
                .collect();
            let pruned =
                LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(plan.clone())).ours()?);
            shared.push((
                id,
                Vec::from_iter(columns),
                planner.optimise(&pruned, &mut needed)?,
            ));
        }
        for (id, columns, plan) in shared.into_iter().rev() {
            let placed = planner.place(plan)?;
            planner.trunks.insert(
                id,
                Trunk {
                    columns,
                    placed,
                    branches: Vec::new(),
                },
            );
        }

        let mut jobs = Jobs {
            waves: Vec::new(),
            shapes: Vec::new(),
        };
        for sink in sinks {
            let placed = planner.place(sink)?;
            jobs.shapes
                .extend(placed.plan.children().first().map(|input| Shape::of(input)));
            planner.file(placed, &mut jobs);
        }
        while let Some((
            _,
            Trunk {
                placed, branches, ..
            },
        )) = planner.trunks.pop_last()
        {
            let plan = OperatorExec::build(Fanout, vec![placed.plan], Vec::new(), branches)?;
            planner.file(Placed { plan, ..placed }, &mut jobs);
        }
        Ok(jobs)
    }

    /// Optimises a plan, and adds the columns that it reads of shared pipes to `needed`.
    fn optimise(
        &self,
        plan: &LogicalPlan,
        needed: &mut BTreeMap<usize, BTreeSet<usize>>,
    ) -> Result<LogicalPlan> {
        let plan = self.attempt.session.optimize(plan).ours()?;
        plan.apply_with_subqueries(|node| {
            if let Some((
                Leaf {
                    rows: Rows::Shared(id),
                    ..
                },
                columns,
            )) = Leaf::of(node)
            {
                needed.entry(*id).or_default().extend(columns);
            }
            node.apply_expressions(|expr| {
                expr.apply(|expr| match expr {
                    Expr::ScalarFunction(call)
                        if let Some(refused) = call.func.inner().downcast_ref::<Refused>() =>
                    {
                        Err(to_datafusion(refused.error.clone()))
                    }
                    _ => Ok(TreeNodeRecursion::Continue),
                })
            })
        })
        .ours()?;
        Ok(plan)
    }

    fn place(&mut self, plan: LogicalPlan) -> Result<Placed> {
        let resolved = plan.transform_up_with_subqueries(|node| {
            match self.resolve(&node).map_err(to_datafusion)? {
                Some(ready) => Ok(Transformed::yes(ready)),
                None => Ok(Transformed::no(node)),
            }
        });
        let planner =
            DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(node::NodePlanner)]);
        let (engine, session) = (&self.attempt.engine, &self.attempt.session);
        let plan = engine
            .block_on(planner.create_physical_plan(&resolved.ours()?.data, session))
            .ours()?;
        let placed = self.cut(plan)?;
        Ok(Placed {
            plan: self.arrange(placed.plan)?,
            ..placed
        })
    }

    /// Moves the narrow operators above each shared pipe into a branch of it, unless they are the whole plan.
    fn cut(&mut self, plan: Plan) -> Result<Placed> {
        if let Some(Operator::Feed(feed)) = OperatorExec::operator_of(&plan) {
            return Ok(Placed {
                branch_of: Some(feed.shared),
                wave: self.trunks[&feed.shared].placed.wave,
                plan,
            });
        }
        let inputs = plan
            .children()
            .into_iter()
            .map(|input| self.cut(Arc::clone(input)))
            .collect::<Result<Vec<_>>>()?;
        if let [
            Placed {
                branch_of: branch_of @ Some(_),
                wave,
                ..
            },
        ] = inputs[..]
            && is_narrow(&plan)
        {
            return Ok(Placed {
                plan,
                branch_of,
                wave,
            });
        }
        let frugal = self.attempt.mode.frugal;
        let inputs = inputs.into_iter().map(|input| {
            if frugal {
                input
            } else {
                narrowed_for(&plan, input)
            }
        });
        let inputs = inputs
            .map(|input| self.close(input))
            .collect::<Result<Vec<_>>>()?;
        let wave = inputs
            .iter()
            .map(|input| input.wave)
            .max()
            .unwrap_or_default();
        let plan = replace_children_if_necessary(
            plan,
            inputs.into_iter().map(|input| input.plan).collect(),
        )
        .ours()?;
        Ok(Placed {
            plan,
            branch_of: None,
            wave,
        })
    }

    /// Ends a branch in a spool, and returns what reads that.
    fn close(&mut self, input: Placed) -> Result<Placed> {
        let Some(trunk) = input.branch_of else {
            return Ok(input);
        };
        let spooled = Spooled {
            folder: self.attempt.spool_folder(),
            shape: Shape::of(&input.plan),
            _scratch: None,
        };
        let spool = Spool {
            folder: spooled.folder.clone(),
            arrangement: Arrangement::default(),
        };
        let branch = self.arrange(OperatorExec::over(spool, input.plan)?)?;
        self.trunks
            .entry(trunk)
            .and_modify(|trunk| trunk.branches.push(branch));
        let plan = spooled.read((0..spooled.shape.schema.fields().len()).collect())?;
        Ok(Placed {
            plan,
            branch_of: None,
            wave: input.wave + 1,
        })
    }

    fn arrange(&self, plan: Plan) -> Result<Plan> {
        rules::arrange(
            plan,
            self.attempt.session.config_options(),
            self.attempt.mode.frugal,
        )
        .ours()
    }

    fn file(
        &mut self,
        Placed {
            plan,
            branch_of,
            wave,
        }: Placed,
        jobs: &mut Jobs,
    ) {
        if let Some(trunk) = branch_of.and_then(|trunk| self.trunks.get_mut(&trunk)) {
            trunk.branches.push(plan);
        } else {
            jobs.waves
                .resize(jobs.waves.len().max(wave + 1), Vec::new());
            jobs.waves[wave].push(plan);
        }
    }
}

/// A branch that only the first few rows are wanted of spools no more than those.
fn narrowed_for(reader: &Plan, input: Placed) -> Placed {
    match reader.downcast_ref::<SortExec>() {
        Some(sort) if sort.fetch().is_some() && input.branch_of.is_some() => {
            let each_partition =
                SortExec::new(sort.expr().clone(), input.plan).with_preserve_partitioning(true);
            Placed {
                plan: Arc::new(each_partition.with_fetch(sort.fetch())),
                ..input
            }
        }
        _ => input,
    }
}

/// Whether an operator takes each partition as it comes.
fn is_narrow(plan: &Plan) -> bool {
    match OperatorExec::operator_of(plan) {
        Some(Operator::Partition(_) | Operator::CoGroup(_)) => false,
        Some(Operator::Write(write)) if write.makes_parts() => true,
        Some(operator) => operator.arrangement(0).is_free(),
        None if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() => {
            *aggregate.mode() == AggregateMode::Partial
                && plan.required_input_ordering().iter().all(Option::is_none)
        }
        None => plan.is::<ProjectionExec>() || plan.is::<FilterExec>(),
    }
}
