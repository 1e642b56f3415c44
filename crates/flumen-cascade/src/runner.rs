//! Runs a cascade: skips the flows that are up to date, and builds the others in rounds.
//!
//! A flow can only be checked once its dependencies have ended, since their outputs are its inputs.
//! Each round takes all the stale flows whose dependencies have ended, and gives them to the engine
//! together, so that they can share a scan of the same source.

use std::collections::HashMap;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use flumen_base::{Error, ErrorKind, Result};
use flumen_engine::Built;
use flumen_exec::Meter;
use flumen_graph::Flow;
use flumen_taps::Lock;

use crate::definition::FlowId;
use crate::publish::OutputPublisher;
use crate::record::RecordedInputs;
use crate::report::{Event, FlowReport, Report, State};
use crate::selection::SelectedFlows;
use crate::staleness::{FlowCheck, StalenessChecker};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// Brings the selected flows up to date. The failure of a flow is in the report, not an `Err`.
pub(crate) fn run<'a>(
    selected: &'a SelectedFlows<'a>,
    lock: &'a Lock,
    listener: &'a mut dyn FnMut(Event<'_>),
) -> Result<Report> {
    let state = &selected.state;
    let was_last_run_killed = state.clear_scratch()?;
    if was_last_run_killed {
        remove_abandoned_staging(selected);
    }
    let saved_work = state.saved_work(selected.definition)?;
    let meter = Meter::start();
    let run = state
        .start_run(selected.engine)
        .with_saved_work(saved_work.clone())
        .with_meter(meter.clone());
    let mut runner = CascadeRunner {
        selected,
        listener,
        checker: StalenessChecker::new(run, state, selected.engine.settings())?,
        publisher: OutputPublisher::new(lock, selected.definition.is_forced),
        meter,
        states: HashMap::new(),
        reports: Vec::new(),
    };
    runner.run_rounds();

    // Garbage is in nobody's way, so if it cannot be deleted now, a later run tries again.
    let has_built = runner.states.values().any(|state| *state == State::Built);
    let _ = state.collect_garbage(selected.definition, &saved_work, has_built);
    Ok(Report {
        bytes_read: runner.checker.bytes_read(),
        flows: runner.reports,
    })
}

/// Removes the files that a killed run staged beside the sinks.
///
/// Staging a sink does that as a side effect, but a sink whose flow is up to date would not be
/// staged by this run. So every sink is staged here, and the empty staging is dropped at once.
fn remove_abandoned_staging(selected: &SelectedFlows<'_>) {
    let taps = &selected.engine.settings().services.taps;
    for output in selected.graph.outputs() {
        let _ = taps.stage(output);
    }
}

/// The state of one run of a cascade.
struct CascadeRunner<'a> {
    selected: &'a SelectedFlows<'a>,
    listener: &'a mut dyn FnMut(Event<'_>),
    checker: StalenessChecker<'a>,
    publisher: OutputPublisher<'a>,
    meter: Meter,
    /// How each flow ended. A flow that has not ended has no entry.
    states: HashMap<FlowId, State>,
    /// The reports of the flows, in the order in which they ended.
    reports: Vec<FlowReport>,
}

/// A flow that is to be built in the next round.
struct StaleFlow<'a> {
    id: FlowId,
    flow: &'a Flow,
    check: FlowCheck<'a>,
}

impl<'a> CascadeRunner<'a> {
    fn run_rounds(&mut self) {
        let mut round = self.next_round();
        // A mistake in a flow that can be checked now stops everything, before any data is
        // processed. A flow that waits for a stale one is only checked when it is built.
        if let Some(mistaken) = self.find_mistake(&round) {
            for &id in &self.selected.ids {
                if !self.states.contains_key(&id) {
                    self.block(id, mistaken, "has a mistake, so nothing was built");
                }
            }
            return;
        }
        while !round.is_empty() {
            self.build_round(round);
            round = self.next_round();
        }
    }

    /// Checks every flow whose dependencies have ended, and returns the stale ones. The rest end
    /// here as skipped, blocked or failed, which lets their dependents be checked in the same pass.
    fn next_round(&mut self) -> Vec<StaleFlow<'a>> {
        let selected = self.selected;
        let mut round = Vec::new();
        for &id in &selected.ids {
            let dependencies = selected.graph.dependencies(id);
            let has_ended = |id: &FlowId| self.states.contains_key(id);
            if has_ended(&id) || !dependencies.iter().all(has_ended) {
                continue;
            }
            let was_not_built =
                |id: &&FlowId| matches!(self.states[*id], State::Failed | State::Blocked);
            if let Some(&cause) = dependencies.iter().find(was_not_built) {
                let why = if selected.flow(cause).is_check() {
                    "did not pass"
                } else {
                    "was not built"
                };
                self.block(id, cause, why);
                continue;
            }
            let flow = selected.flow(id);
            match self.checker.check(flow, selected.definition.is_forced) {
                Ok(check) if check.is_stale() => match self.checker.check_settled(flow, &check) {
                    Ok(()) => round.push(StaleFlow { id, flow, check }),
                    Err(error) => self.fail(id, error),
                },
                Ok(check) => self.skip(id, check),
                Err(error) => self.fail(id, error),
            }
        }
        round
    }

    /// Has the engine check the flows of the first round, and fails those that have a mistake.
    /// Returns the first flow of the run that has failed with one. A flow that is up to date needs
    /// no check, since it has been built as it is.
    fn find_mistake(&mut self, round: &[StaleFlow<'_>]) -> Option<FlowId> {
        let is_mistake = |error: &Error| error.kind() == ErrorKind::Mistake;
        for stale in round {
            if let Err(error) = self.checker.run.check(stale.flow)
                && is_mistake(&error)
            {
                self.fail(stale.id, error);
            }
        }
        let mut reports = self.reports.iter();
        let mistaken = reports.find(|report| report.error.as_ref().is_some_and(is_mistake))?;
        let flows = &self.selected.definition.flows;
        flows.position(|flow| flow.name() == mistaken.name)
    }

    /// Builds flows together, and then publishes each in turn.
    fn build_round(&mut self, round: Vec<StaleFlow<'_>>) {
        let mut command_inputs = Vec::new();
        for stale in &round {
            (self.listener)(Event::Started {
                name: stale.flow.name(),
                reasons: &stale.check.reasons,
            });
            command_inputs.push(self.fingerprint_command_inputs(&stale.check));
        }

        let started = Instant::now();
        let flows: Vec<&Flow> = round.iter().map(|stale| stale.flow).collect();
        let results = self.build_with_progress(&flows);

        for ((stale, built), command_inputs) in round.into_iter().zip(results).zip(command_inputs) {
            let StaleFlow { id, flow, check } = stale;
            let published = built.and_then(|built| {
                self.publisher
                    .publish(&mut self.checker, flow, check, built, command_inputs?)
            });
            let mut report =
                published.unwrap_or_else(|error| FlowReport::failed(flow.name(), error));
            report.elapsed = started.elapsed();
            report.metrics = self.meter.metrics(flow);
            self.end(id, report);
        }
    }

    /// Makes the fingerprints of the files that a flow's commands name. This is done before the
    /// programs run, so that an edit during the build leaves the flow stale.
    fn fingerprint_command_inputs(&mut self, check: &FlowCheck<'_>) -> Result<RecordedInputs> {
        let mut fingerprints = RecordedInputs::new();
        for (key, input) in &check.inputs {
            if input.source.is_none() {
                fingerprints.insert(*key, self.checker.fingerprint_files(&input.files)?);
            }
        }
        Ok(fingerprints)
    }

    /// Builds flows on another thread, so that this one can send their progress to the listener.
    fn build_with_progress(&mut self, flows: &[&Flow]) -> Vec<Result<Built>> {
        let run = &mut self.checker.run;
        let (sender, receiver) = channel();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let _ = sender.send(run.build(flows));
            });
            loop {
                match receiver.recv_timeout(PROGRESS_INTERVAL) {
                    Ok(results) => return results,
                    // The other thread has panicked, and the scope passes its panic on.
                    Err(RecvTimeoutError::Disconnected) => return Vec::new(),
                    Err(RecvTimeoutError::Timeout) => {}
                }
                let progress: Vec<_> = flows
                    .iter()
                    .filter_map(|flow| Some((flow.name(), self.meter.progress(flow)?)))
                    .collect();
                (self.listener)(Event::Progress(&progress));
            }
        })
    }

    /// Ends a flow that is up to date.
    fn skip(&mut self, id: FlowId, check: FlowCheck<'_>) {
        if let Some(record) = check.record {
            if check.is_refreshed {
                // If this fails, the old record is still true, and only slower to check.
                let _ = self.selected.state.write_record(&record);
            }
            let checker = &mut self.checker;
            if let Err(error) = self.publisher.mark_current(checker, record.outputs) {
                self.fail(id, error);
                return;
            }
        }
        let name = self.selected.flow(id).name();
        self.end(id, FlowReport::new(name, State::Skipped, Vec::new()));
    }

    /// Ends a flow that cannot run because of the flow `cause`.
    fn block(&mut self, id: FlowId, cause: FlowId, why: &str) {
        let reason = format!("`{}` {why}", self.selected.flow(cause).name());
        let name = self.selected.flow(id).name();
        self.end(id, FlowReport::new(name, State::Blocked, vec![reason]));
    }

    fn fail(&mut self, id: FlowId, error: Error) {
        let name = self.selected.flow(id).name();
        self.end(id, FlowReport::failed(name, error));
    }

    fn end(&mut self, id: FlowId, mut report: FlowReport) {
        report.is_check = self.selected.flow(id).is_check();
        (self.listener)(Event::Ended(&report));
        self.states.insert(id, report.state);
        self.reports.push(report);
    }
}
