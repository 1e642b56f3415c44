//! Jobs as stages of operators. `explain` shows the outline of jobs that would run, and metrics that of those that did.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};
use flumen_graph::Result;
use flumen_taps::Address;

use super::Stage;
use super::describe::{describe, exchange};
use crate::error::Ours;
use crate::exec::{Operator, OperatorExec, Plan, Probe};

#[derive(Default)]
pub(crate) struct Outline {
    /// Inputs first.
    pub(crate) operators: Vec<Outlined>,
    /// How many tasks each stage has, in the order in which they were met, which is downstream first.
    tasks: Vec<usize>,
    /// The operator that writes each spool.
    spools: HashMap<Address, usize>,
}

pub(crate) struct Outlined {
    pub(crate) stage: usize,
    pub(crate) text: String,
    pub(crate) role: Role,
    /// The operators whose rows it takes.
    pub(crate) inputs: Vec<usize>,
}

#[derive(PartialEq, Eq)]
pub(crate) enum Role {
    /// Of the source with these paths, reporting to the desk with this number.
    Scan(String, usize),
    /// Of the sink with this path.
    Write(String),
    /// It ends its stage by sending rows between partitions.
    Exchange,
    /// It hands all its rows on, where no probe counts them: to a spool, to branches or to a merge.
    Handover,
    Other,
}

/// Where a node stands in its job.
#[derive(Clone, Copy)]
struct Place {
    stage: usize,
    /// The operator that feeds it, in a branch.
    fanout: Option<usize>,
    /// Whether a sort here runs as one with the merge above it, once tuned. A probe between would keep them apart.
    is_fused: bool,
}

impl Outline {
    /// Adds a job. Returns it with a probe over each operator, which measures it under its number here.
    pub(crate) fn add(&mut self, job: &Plan) -> Result<Plan> {
        let stage = self.open_stage(job);
        Ok(self
            .walk(
                job,
                Place {
                    stage,
                    fanout: None,
                    is_fused: false,
                },
            )?
            .0)
    }

    fn open_stage(&mut self, last: &Plan) -> usize {
        self.tasks
            .push(last.output_partitioning().partition_count());
        self.tasks.len() - 1
    }

    fn push(&mut self, stage: usize, text: String, role: Role, inputs: Vec<usize>) -> usize {
        self.operators.push(Outlined {
            stage,
            text,
            role,
            inputs,
        });
        self.operators.len() - 1
    }

    /// Returns the plan with probes, and the operators whose rows it yields.
    fn walk(&mut self, plan: &Plan, place: Place) -> Result<(Plan, Vec<usize>)> {
        let (mut children, stage) = (
            Vec::from_iter(plan.children().into_iter().cloned()),
            place.stage,
        );
        let probe = |operator, plan| OperatorExec::over(Probe { stage, operator }, plan);
        if let Some(text) = exchange(plan) {
            let (upstream, merges) = (
                self.open_stage(&children[0]),
                plan.is::<SortPreservingMergeExec>(),
            );
            let is_fused = merges && plan.fetch().is_none();
            let inputs = self.walk_each(
                &mut children,
                Place {
                    stage: upstream,
                    is_fused,
                    ..place
                },
            )?;
            let number = self.push(upstream, text, Role::Exchange, inputs);
            let plan = replace_children_if_necessary(Arc::clone(plan), children).ours()?;
            // The other exchanges work on tasks of their own, which no probe sees.
            return Ok((
                if merges { probe(number, plan)? } else { plan },
                vec![number],
            ));
        }
        let (ours, operator) = (
            plan.downcast_ref::<OperatorExec>(),
            OperatorExec::operator_of(plan),
        );
        let mut branches = ours
            .map(|ours| ours.branches().to_vec())
            .unwrap_or_default();
        let below = Place {
            is_fused: place.is_fused && plan.is::<ProjectionExec>(),
            ..place
        };
        // The child of an operator that reads files is only its list of them.
        let inputs = match operator {
            Some(Operator::Scan(_)) => Vec::new(),
            Some(Operator::Unspool(unspool)) => {
                Vec::from_iter(self.spools.get(&unspool.folder).copied())
            }
            Some(Operator::Feed(_)) => Vec::from_iter(place.fanout),
            Some(Operator::Piecewise(_)) => self.walk_each(&mut branches, below)?,
            _ => self.walk_each(&mut children, below)?,
        };
        let Some(text) = describe(plan) else {
            return Ok((
                replace_children_if_necessary(Arc::clone(plan), children).ours()?,
                inputs,
            ));
        };
        let is_fused = below.is_fused || place.is_fused && plan.is::<SortExec>();
        let number = self.push(
            stage,
            text,
            if is_fused {
                Role::Handover
            } else {
                Role::of(operator)
            },
            inputs,
        );
        match operator {
            Some(Operator::Spool(spool)) => self.spools.extend([(spool.folder.clone(), number)]),
            Some(Operator::Fanout(_)) => drop(self.walk_each(
                &mut branches,
                Place {
                    fanout: Some(number),
                    ..below
                },
            )?),
            _ => {}
        }
        let plan = match ours {
            Some(ours) => ours.with_plans(children, branches),
            None => replace_children_if_necessary(Arc::clone(plan), children).ours()?,
        };
        Ok((
            if is_fused { plan } else { probe(number, plan)? },
            vec![number],
        ))
    }

    fn walk_each(&mut self, plans: &mut [Plan], place: Place) -> Result<Vec<usize>> {
        let mut yielding = Vec::new();
        for plan in plans {
            let (probed, operators) = self.walk(plan, place)?;
            *plan = probed;
            yielding.extend(operators);
        }
        Ok(yielding)
    }

    /// These operators, and all whose rows reach them.
    pub(crate) fn upstream(&self, ends: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(ends));
        while let Some(operator) = waiting.pop() {
            if found.insert(operator) {
                waiting.extend(&self.operators[operator].inputs);
            }
        }
        found
    }

    /// The stages of some operators, upstream first, each with those of them that it has.
    pub(crate) fn stages(
        &self,
        operators: impl IntoIterator<Item = usize>,
    ) -> Vec<(Stage, Vec<usize>)> {
        let mut members: HashMap<usize, Vec<usize>> = HashMap::new();
        operators.into_iter().for_each(|number| {
            members
                .entry(self.operators[number].stage)
                .or_default()
                .push(number)
        });
        let mut members = Vec::from_iter(members);
        members.sort_by_key(|(_, operators)| operators.last().copied());
        let ids: HashMap<usize, usize> = members.iter().map(|(stage, _)| *stage).zip(1..).collect();
        let stages = members.into_iter().map(|(stage, numbers)| {
            let operators = || numbers.iter().map(|&number| &self.operators[number]);
            let read = operators()
                .flat_map(|operator| &operator.inputs)
                .map(|&input| self.operators[input].stage);
            let depends_on: BTreeSet<usize> = read
                .filter(|&read| read != stage)
                .map(|read| ids[&read])
                .collect();
            let stage = Stage {
                id: ids[&stage],
                tasks: self.tasks[stage],
                operators: operators().map(|operator| operator.text.clone()).collect(),
                depends_on: depends_on.into_iter().collect(),
                is_wide: operators().any(|operator| operator.role == Role::Exchange),
            };
            (stage, numbers)
        });
        stages.collect()
    }
}

impl Role {
    fn of(operator: Option<&Operator>) -> Self {
        match operator {
            Some(Operator::Scan(scan)) => Self::Scan(scan.shown.clone(), scan.desk.id),
            Some(Operator::Write(write)) => Self::Write(write.shown.clone()),
            Some(Operator::Spool(_) | Operator::Fanout(_) | Operator::Command(_)) => Self::Handover,
            _ => Self::Other,
        }
    }
}
