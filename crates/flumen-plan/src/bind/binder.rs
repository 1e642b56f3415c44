//! The state that the lowering functions share.

use std::collections::HashSet;

use flumen_exec::hidden::HiddenNames;
use flumen_graph::{Operations, Pipe};
use flumen_tables::{BadRowPolicy, ReportDir};

use crate::bound::{PersistedRows, WideOperator};
use crate::context::PlanContext;
use crate::evaluator::Evaluator;
use crate::graph::{StepGraph, StepId, StepNode};
use crate::inputs::BindInputs;

pub(crate) struct Binder<'a, 'c> {
    pub(crate) graph: &'a StepGraph,
    pub(crate) inputs: BindInputs<'a>,
    pub(crate) context: &'a mut PlanContext<'c>,
    pub(crate) evaluator: &'a mut dyn Evaluator,
    pub(crate) current: CurrentStep,
    pub(crate) persisted: Vec<PersistedRows>,
    pub(crate) hidden_names: HiddenNames,
    /// The columns that mark the windows, aggregates and unions which only serve a sample, an
    /// assertion, a subquery or an as-of join. Their keys and inputs are not the user's.
    pub(crate) auxiliary_columns: HashSet<String>,
}

/// The part of the state that starts afresh with each step.
pub(crate) struct CurrentStep {
    pub(crate) id: StepId,
    pub(crate) bad_row_policy: BadRowPolicy,
    /// The wide operators that the step has been lowered to so far.
    pub(crate) wide_operators: Vec<WideOperator>,
    /// What the run should tell the user about the step.
    pub(crate) notes: Vec<String>,
}

impl CurrentStep {
    pub(crate) fn new(id: StepId, bad_row_policy: BadRowPolicy) -> Self {
        Self {
            id,
            bad_row_policy,
            wide_operators: Vec::new(),
            notes: Vec::new(),
        }
    }
}

impl<'a> Binder<'a, '_> {
    /// The step that is being bound.
    pub(crate) fn step(&self) -> &'a StepNode {
        &self.graph.steps[self.current.id]
    }

    pub(crate) fn pipe(&self) -> &'a Pipe {
        &self.step().pipe
    }

    pub(crate) fn operations(&self) -> &'a Operations {
        &self.inputs.services.operations
    }

    /// Whether a row that fails must be found, to be trapped or to be named in the error. If not,
    /// an expression may simply fail its job, and the optimiser is free to move it.
    pub(crate) fn finds_bad_rows(&self) -> bool {
        self.current.bad_row_policy != BadRowPolicy::Fail
    }

    /// Where an operator of the current step is to report its bad rows and counters.
    pub(crate) fn new_report_dir(&mut self, policy: BadRowPolicy) -> ReportDir {
        self.context.add_reporting_operator(self.current.id, policy)
    }

    pub(crate) fn record(&mut self, operator: WideOperator) {
        self.current.wide_operators.push(operator);
    }

    /// Runs a lowering whose rows only answer a question about the step's fields. Its operators
    /// are not on the way of the step's own rows, so they are not recorded.
    pub(crate) fn without_recording<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let recorded = self.current.wide_operators.len();
        let lowered = lower(self);
        self.current.wide_operators.truncate(recorded);
        lowered
    }
}
