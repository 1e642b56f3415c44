//! The reports of one attempt's tasks, together with those of the work that it reuses.

use std::collections::{BTreeMap, HashMap, HashSet};

use flumen_base::{ContentHash, Error, Result};
use flumen_exec::{ExecutionPlanRef, OperatorExec, walk};
use flumen_graph::FunctionFields;
use flumen_incremental::{PipelineRun, UnitSplits, WorkUnit};
use flumen_plan::{PlanContext, StepId};
use flumen_tables::{
    BadRowPolicy, Catalog, OperatorId, RejectedRow, ReportDir, SegmentId, SourceId, SplitId,
    TaskId, TaskReport,
};
use flumen_taps::Taps;

/// One operator's reports, in input order.
type OperatorReports = Vec<(TaskId, TaskReport)>;

pub(crate) struct Reports {
    taps: Taps,
    /// The reports of cached units, until the rest of their operator's are read.
    saved: HashMap<OperatorId, OperatorReports>,
    /// All the reports of the scans, and of the operators that may have bad rows or counters.
    collected: HashMap<OperatorId, OperatorReports>,
    /// The scans of steps, in the order in which they ran.
    scans: Vec<ReportingScan>,
    /// Where the validated splits lie: the first of each run, and how many it has. The others are
    /// the whole of the next segments.
    splits: BTreeMap<SplitId, (SplitPlace, usize)>,
    /// The sources that are a program's output. Their lines are no lines of the user's files.
    program_outputs: HashSet<SourceId>,
}

struct ReportingScan {
    step: StepId,
    operator: OperatorId,
    policy: BadRowPolicy,
}

pub(super) struct SplitPlace {
    pub(super) source: SourceId,
    pub(super) segment: SegmentId,
    /// What to add to the lines that the split's task counted.
    pub(super) line_offset: u64,
}

/// The reports of one operator of a step.
pub(crate) struct StepReports<'a> {
    pub(crate) step: StepId,
    policy: BadRowPolicy,
    reports: &'a [(TaskId, TaskReport)],
}

impl<'a> StepReports<'a> {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &'a TaskReport> + use<'a> {
        self.reports.iter().map(|(_, report)| report)
    }

    pub(crate) fn first_bad_row(&self) -> Option<&'a RejectedRow> {
        self.iter().find_map(|report| report.first_bad.as_ref())
    }
}

impl Reports {
    pub(super) fn new(taps: Taps) -> Self {
        Self {
            taps,
            saved: HashMap::new(),
            collected: HashMap::new(),
            scans: Vec::new(),
            splits: BTreeMap::new(),
            program_outputs: HashSet::new(),
        }
    }

    /// Takes in the reports of a cached unit, as if its operators had just written them.
    pub(super) fn add_saved(&mut self, unit: &WorkUnit, run: &PipelineRun) {
        if let UnitSplits::Validated { first, .. } = unit.splits {
            let place = SplitPlace {
                source: run.source,
                segment: unit.first_segment(),
                line_offset: 0,
            };
            self.splits.insert(first, (place, unit.split_count()));
        }
        // Every output's entry has a copy of the reports of the operators that the outputs share.
        let mut seen = HashSet::new();
        for (output, entry) in run.outputs.iter().zip(&unit.entries) {
            for (dir, report) in output.reports.iter().zip(unit.saved_reports(entry)) {
                if seen.insert(dir.operator) {
                    self.saved
                        .entry(dir.operator)
                        .or_default()
                        .push((unit.task, report));
                }
            }
        }
    }

    /// Takes in the reports that a scan's tasks have written.
    pub(super) fn add_scan(
        &mut self,
        operator: OperatorId,
        step: Option<StepId>,
        policy: BadRowPolicy,
        written: BTreeMap<TaskId, TaskReport>,
    ) {
        self.keep(operator, written);
        if let Some(step) = step {
            self.scans.push(ReportingScan {
                step,
                operator,
                policy,
            });
        }
    }

    /// Reads the reports of the operators in `plans` that may have bad rows or counters.
    pub(super) fn collect_operators(
        &mut self,
        plans: &[ExecutionPlanRef],
        context: &PlanContext<'_>,
    ) -> Result<()> {
        let nodes = plans
            .iter()
            .flat_map(walk)
            .filter_map(|node| node.downcast_ref::<OperatorExec>());
        let ran: HashSet<OperatorId> = nodes
            .filter_map(|node| Some(node.operator().reports()?.operator))
            .collect();
        for reporting in &context.reporting_operators {
            let dir = &reporting.report_dir;
            if ran.contains(&dir.operator) {
                self.keep(dir.operator, dir.collect(&self.taps)?);
            }
        }
        Ok(())
    }

    /// Adds what an operator counted in earlier runs, and has not counted again in this one.
    pub(super) fn add_counters(&mut self, operator: OperatorId, counters: BTreeMap<String, u64>) {
        let report = TaskReport {
            counters,
            ..TaskReport::default()
        };
        let reports = self.collected.entry(operator).or_default();
        reports.push((TaskId::new(reports.len()), report));
    }

    fn keep(&mut self, operator: OperatorId, written: BTreeMap<TaskId, TaskReport>) {
        let saved = self.saved.remove(&operator).unwrap_or_default();
        self.collected
            .insert(operator, in_input_order(written, saved));
    }

    /// The reports that have been collected of an operator.
    pub(super) fn collected(&self, operator: OperatorId) -> &[(TaskId, TaskReport)] {
        self.collected.get(&operator).map_or(&[], Vec::as_slice)
    }

    /// All the reports of any operator that has run.
    pub(super) fn read(&self, dir: &ReportDir) -> Result<OperatorReports> {
        if let Some(collected) = self.collected.get(&dir.operator) {
            return Ok(collected.clone());
        }
        let saved = self.saved.get(&dir.operator).cloned().unwrap_or_default();
        Ok(in_input_order(dir.collect(&self.taps)?, saved))
    }

    /// The reports that may hold bad rows or counters: of the steps' operators in the order of
    /// their binding, and then of the scans.
    pub(crate) fn of_steps<'a>(
        &'a self,
        context: &'a PlanContext<'_>,
    ) -> impl Iterator<Item = StepReports<'a>> {
        let operators = context
            .reporting_operators
            .iter()
            .map(|reporting| StepReports {
                step: reporting.step,
                policy: reporting.policy,
                reports: self.collected(reporting.report_dir.operator),
            });
        let scans = self.scans.iter().map(|scan| StepReports {
            step: scan.step,
            policy: scan.policy,
            reports: self.collected(scan.operator),
        });
        operators.chain(scans)
    }

    /// The error for a bad row that has stopped a task. A step that stops starves those below it,
    /// so the earliest step has the cause.
    pub(super) fn first_stopping_row(&self, context: &PlanContext<'_>) -> Option<Error> {
        let mut stopping = self
            .of_steps(context)
            .filter(|reports| reports.policy == BadRowPolicy::Stop);
        let row = stopping.find_map(|reports| reports.first_bad_row())?;
        Some(self.error_for(row, context.catalog))
    }

    /// The first Python function whose results did not fit their fields, with fields that would.
    pub(super) fn wider_fields(
        &self,
        context: &PlanContext<'_>,
    ) -> Option<(ContentHash, FunctionFields)> {
        let mut reports = self.of_steps(context).flat_map(|reports| reports.iter());
        reports.find_map(|report| report.wider_fields.clone())
    }

    pub(super) fn add_split(&mut self, id: SplitId, place: SplitPlace) {
        self.splits.insert(id, (place, 1));
    }

    fn place_of(&self, split: SplitId) -> Option<SplitPlace> {
        let (first, (place, count)) = self.splits.range(..=split).next_back()?;
        let offset = split.index() - first.index();
        (offset < *count).then(|| SplitPlace {
            segment: place.segment + offset,
            ..*place
        })
    }

    pub(super) fn add_program_output(&mut self, source: SourceId) {
        self.program_outputs.insert(source);
    }

    /// The file and the true line of a bad row, if it comes from one of the user's files.
    pub(crate) fn user_line_of<'c>(
        &self,
        row: &RejectedRow,
        catalog: &'c Catalog,
    ) -> Option<(&'c str, u64)> {
        let source = self.place_of(row.origin?.split)?.source;
        if self.program_outputs.contains(&source) {
            None
        } else {
            self.line_of(row, catalog)
        }
    }

    fn line_of<'c>(&self, row: &RejectedRow, catalog: &'c Catalog) -> Option<(&'c str, u64)> {
        let origin = row.origin?;
        let place = self.place_of(origin.split)?;
        let name = catalog[place.source].segment(place.segment).name;
        Some((name, place.line_offset + origin.line))
    }

    /// The error with which a bad row fails its flow.
    pub(crate) fn error_for(&self, row: &RejectedRow, catalog: &Catalog) -> Error {
        let mut error = row.error.clone();
        if let Some((file, line)) = self.line_of(row, catalog) {
            error = error.context(format_args!("{file}, line {line}"));
        }
        if error.hint().is_none() {
            error = error.with_hint("a `trap` below this step would set such rows aside");
        }
        error
    }
}

fn in_input_order(
    written: BTreeMap<TaskId, TaskReport>,
    saved: OperatorReports,
) -> OperatorReports {
    let mut reports: OperatorReports = written.into_iter().chain(saved).collect();
    reports.sort_by_key(|(task, _)| *task);
    reports
}
