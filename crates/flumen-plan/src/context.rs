//! What the plans of one attempt refer to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use flumen_exec::SharedId;
use flumen_interpreter::PythonCall;
use flumen_tables::{BadRowPolicy, Catalog, OperatorId, ReportDir, SourceId};
use flumen_taps::Address;
use index_vec::IndexVec;

use crate::graph::StepId;
use crate::logical::Spooled;

/// What the binder, the evaluator and the physical planner all add to during one attempt.
pub struct PlanContext<'a> {
    /// The run's sources. The evaluator adds one for what each program prints.
    pub catalog: &'a mut Catalog,
    /// Names the places for reports and spools.
    pub scratch: ScratchAllocator,
    /// The subplans that have several readers. Each reads only those with lower ids.
    pub shared: IndexVec<SharedId, SharedPlan>,
    /// The plans whose rows have been spooled while binding, by the folders of their spools.
    pub spooled_plans: BTreeMap<Address, LogicalPlan>,
    /// The positions of each source's text fields that are ordered by. Scans must count whether
    /// their values are mostly numbers or dates.
    pub ordered_fields: BTreeMap<SourceId, BTreeSet<usize>>,
    /// The operators whose reports may hold bad rows or counters, in the order of their binding.
    pub reporting_operators: Vec<ReportingOperator>,
    /// The Python functions that tasks call, each with its step.
    pub functions: Vec<(StepId, Arc<PythonCall>)>,
}

/// Rows that have several readers, and must be computed only once.
#[derive(Clone)]
pub enum SharedPlan {
    /// The rows are still to be computed, by this plan.
    Pending(LogicalPlan),
    /// An earlier job of this attempt needed the rows, and kept them.
    Spooled(Arc<Spooled>),
}

/// An operator whose reports may hold bad rows or counters.
#[derive(Clone, Debug)]
pub struct ReportingOperator {
    /// The step that the operator is a part of.
    pub step: StepId,
    /// Where its tasks write their reports.
    pub report_dir: ReportDir,
    /// What it does with a bad row.
    pub policy: BadRowPolicy,
}

impl<'a> PlanContext<'a> {
    /// The context of a new attempt, whose tasks will write their own files under `scratch`.
    pub fn new(catalog: &'a mut Catalog, scratch: Address) -> Self {
        Self {
            catalog,
            scratch: ScratchAllocator {
                folder: scratch,
                allocated: 0,
            },
            shared: IndexVec::new(),
            spooled_plans: BTreeMap::new(),
            ordered_fields: BTreeMap::new(),
            reporting_operators: Vec::new(),
            functions: Vec::new(),
        }
    }

    /// Adds a [`ReportingOperator`], and returns the place for its reports.
    pub fn add_reporting_operator(&mut self, step: StepId, policy: BadRowPolicy) -> ReportDir {
        let report_dir = self.scratch.report_dir();
        self.reporting_operators.push(ReportingOperator {
            step,
            report_dir: report_dir.clone(),
            policy,
        });
        report_dir
    }

    /// The [`ordered_fields`](Self::ordered_fields) of one source, in ascending order.
    pub fn ordered_fields_of(&self, source: SourceId) -> Vec<usize> {
        self.ordered_fields
            .get(&source)
            .into_iter()
            .flatten()
            .copied()
            .collect()
    }
}

/// Hands out unique places in an attempt's scratch folder. It only names them, and creates nothing.
pub struct ScratchAllocator {
    folder: Address,
    allocated: usize,
}

impl ScratchAllocator {
    /// The scratch folder itself.
    pub fn folder(&self) -> &Address {
        &self.folder
    }

    /// A place for one operator's reports.
    pub fn report_dir(&mut self) -> ReportDir {
        self.allocated += 1;
        ReportDir {
            folder: self.folder.clone(),
            operator: OperatorId::new(self.allocated),
        }
    }

    /// A folder for one spool.
    pub fn spool_folder(&mut self) -> Address {
        self.allocated += 1;
        self.folder.join(&format!("spool-{}", self.allocated))
    }
}
