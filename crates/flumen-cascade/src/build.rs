//! A run: builds the stale flows in rounds, publishes them, and records them.

use std::collections::{BTreeMap, HashMap};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use flumen_engine::{Built, Content, Meter, Seen, Staged};
use flumen_graph::{ErrorKind, Flow, Result};
use flumen_taps::{Address, ContentHash, Lock, Prepared};

use crate::cascade::Selection;
use crate::record::{Output, Record};
use crate::staleness::{Assessment, Judge};
use crate::{Event, FlowReport, Report, State, inputs};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

struct Build<'a> {
    selection: &'a Selection<'a>,
    lock: &'a Lock,
    listener: &'a mut dyn FnMut(Event<'_>),
    judge: Judge<'a>,
    meter: Meter,
    ended: HashMap<usize, State>,
    /// The outputs that are up to date. Flows that share one must agree on its bytes, or each would rebuild the other.
    settled: HashMap<Address, Output>,
    report: Report,
}

/// A sink that is ready to be committed.
struct Ready {
    prepared: Prepared,
    address: Address,
    /// With no files yet.
    output: Output,
    /// Of the files that the run has written for it.
    hashes: HashMap<Address, ContentHash>,
}

pub(crate) fn build<'a>(
    selection: &'a Selection<'a>,
    lock: &'a Lock,
    listener: &'a mut dyn FnMut(Event<'_>),
) -> Result<Report> {
    let Selection {
        cascade,
        engine,
        store,
        ..
    } = selection;
    if store.clear_scratch()? {
        tidy_sinks(selection);
    }
    let saved_work = store.saved_work(cascade)?;
    let meter = Meter::start();
    let run = store
        .start(engine)
        .with_saved_work(saved_work.clone())
        .with_meter(meter.clone());
    let judge = Judge::new(run, store, engine.settings())?;
    let (ended, settled, report) = (HashMap::new(), HashMap::new(), Report::default());
    let mut build = Build {
        selection,
        lock,
        listener,
        judge,
        meter,
        ended,
        settled,
        report,
    };

    let mut stale = build.next_round();
    if build.stops_at_mistake(&stale) {
        stale.clear();
    }
    while !stale.is_empty() {
        build.build(stale);
        stale = build.next_round();
    }
    // What cannot be dropped now is in nobody's way, and a later run tries again.
    let _ = store.sweep(
        cascade,
        &saved_work,
        build.ended.values().any(|state| *state == State::Built),
    );
    Ok(Report {
        bytes_read: build.judge.bytes_read(),
        ..build.report
    })
}

/// Staging a sink removes what a killed run staged for it, even if no flow is to be built now.
fn tidy_sinks(Selection { engine, order, .. }: &Selection<'_>) {
    order
        .sinks
        .iter()
        .for_each(|sink| drop(engine.settings().services.taps.stage(sink)));
}

impl<'a> Build<'a> {
    fn end(&mut self, flow: usize, report: FlowReport) {
        (self.listener)(Event::Ended(&report));
        self.ended.insert(flow, report.state);
        self.report.flows.push(report);
    }

    fn block(&mut self, flow: usize, cause: usize, why: &str) {
        let reason = format!("`{}` {why}", self.selection.flow(cause).name());
        self.end(
            flow,
            FlowReport::new(
                self.selection.flow(flow).name(),
                State::Blocked,
                vec![reason],
            ),
        );
    }

    /// Ends the flows that need no building, and returns the stale ones that can be built now.
    fn next_round(&mut self) -> Vec<(usize, Assessment<'a>)> {
        let (selection, mut stale) = (self.selection, Vec::new());
        for &number in &selection.flows {
            let (flow, needs) = (selection.flow(number), selection.order.needs(number));
            if self.ended.contains_key(&number)
                || needs.iter().any(|need| !self.ended.contains_key(need))
            {
                continue;
            }
            if let Some(&cause) = needs
                .iter()
                .find(|need| matches!(self.ended[need], State::Failed | State::Blocked))
            {
                self.block(number, cause, "was not built");
                continue;
            }
            match self.judge.assess(flow, selection.cascade.is_forced) {
                Ok(assessment) if !assessment.reasons.is_empty() => {
                    stale.push((number, assessment))
                }
                assessed => {
                    let skipped = assessed.and_then(|assessment| self.skip(flow, assessment));
                    self.end(
                        number,
                        skipped.unwrap_or_else(|error| FlowReport::failed(flow.name(), error)),
                    );
                }
            }
        }
        stale
    }

    fn skip(&mut self, flow: &Flow, assessment: Assessment<'_>) -> Result<FlowReport> {
        if let Some(record) = assessment.record {
            if assessment.is_refreshed {
                // The record that is there stays true.
                let _ = self.judge.store.write(&record);
            }
            self.settle(record.outputs)?;
        }
        Ok(FlowReport::new(flow.name(), State::Skipped, Vec::new()))
    }

    fn settle(&mut self, outputs: Vec<Output>) -> Result<()> {
        self.judge.expect(&outputs)?;
        for output in outputs {
            self.settled
                .insert(self.judge.address(&output.path)?, output);
        }
        Ok(())
    }

    /// A mistake in the file stops everything, before any data is processed. A flow that is up to date has none.
    fn stops_at_mistake(&mut self, stale: &[(usize, Assessment<'_>)]) -> bool {
        let selection = self.selection;
        for &(number, _) in stale {
            match self.judge.run.check(selection.flow(number)) {
                Err(error) if error.kind() == ErrorKind::Mistake => {
                    self.end(
                        number,
                        FlowReport::failed(selection.flow(number).name(), error),
                    );
                }
                _ => {}
            }
        }
        let mistaken = self.report.flows.iter().find(|flow| {
            flow.error
                .as_ref()
                .is_some_and(|error| error.kind() == ErrorKind::Mistake)
        });
        let cause = mistaken.and_then(|mistaken| {
            selection
                .cascade
                .flows
                .iter()
                .position(|flow| flow.name() == mistaken.name)
        });
        let Some(cause) = cause else { return false };
        for &number in &selection.flows {
            if !self.ended.contains_key(&number) {
                self.block(number, cause, "has a mistake, so nothing was built");
            }
        }
        true
    }

    fn build(&mut self, stale: Vec<(usize, Assessment<'_>)>) {
        let flows: Vec<&Flow> = stale
            .iter()
            .map(|(number, _)| self.selection.flow(*number))
            .collect();
        let mut commands = Vec::new();
        for (flow, (_, assessment)) in flows.iter().zip(&stale) {
            (self.listener)(Event::Started {
                name: flow.name(),
                reasons: &assessment.reasons,
            });
            commands.push(self.seen_by_commands(assessment));
        }
        let (started, built) = (Instant::now(), self.run(&flows));
        for (((number, assessment), flow), (built, seen)) in stale
            .into_iter()
            .zip(flows)
            .zip(built.into_iter().zip(commands))
        {
            let report = built.and_then(|built| self.publish(flow, assessment, built, seen?));
            let report = report.unwrap_or_else(|error| FlowReport::failed(flow.name(), error));
            self.end(
                number,
                FlowReport {
                    elapsed: started.elapsed(),
                    metrics: self.meter.metrics(flow),
                    ..report
                },
            );
        }
    }

    /// Runs flows on another thread, so that this one can tell the listener how far they have got.
    fn run(&mut self, flows: &[&Flow]) -> Vec<Result<Built>> {
        let (run, (sender, ended)) = (&mut self.judge.run, channel());
        std::thread::scope(|scope| {
            scope.spawn(move || drop(sender.send(run.build(flows))));
            loop {
                match ended.recv_timeout(PROGRESS_INTERVAL) {
                    Err(RecvTimeoutError::Timeout) => {}
                    // If that thread has panicked, the scope passes it on.
                    built => return built.unwrap_or_default(),
                }
                let progress = flows
                    .iter()
                    .filter_map(|flow| Some((flow.name(), self.meter.progress(flow)?)));
                (self.listener)(Event::Progress(&progress.collect::<Vec<_>>()));
            }
        })
    }

    /// These are hashed before a program reads them, so that an edit meanwhile makes the flow stale.
    fn seen_by_commands(
        &mut self,
        assessment: &Assessment<'_>,
    ) -> Result<BTreeMap<ContentHash, Vec<Seen>>> {
        let named = assessment
            .inputs
            .iter()
            .filter(|(_, input)| input.source.is_none());
        named
            .map(|(key, input)| Ok((*key, self.judge.seen(&input.files)?)))
            .collect()
    }

    fn publish(
        &mut self,
        flow: &Flow,
        assessment: Assessment<'_>,
        built: Built,
        mut inputs: BTreeMap<ContentHash, Vec<Seen>>,
    ) -> Result<FlowReport> {
        let (
            Assessment {
                reasons,
                plan,
                record,
                ..
            },
            Built {
                sinks,
                mut summary,
                mut workload,
            },
        ) = (&assessment, built);
        for (key, input) in &assessment.inputs {
            inputs.extend(
                input
                    .source
                    .map(|source| self.judge.run.seen(source))
                    .transpose()?
                    .map(|seen| (*key, seen)),
            );
        }
        let (mut outputs, mut ready) = (Vec::new(), Vec::new());
        for sink in sinks {
            match self.settled.get(&sink.address) {
                Some(output) => outputs.push(output.clone()),
                None => ready.push(self.prepare(sink, record.as_ref())?),
            }
        }
        self.lock.check()?;
        for sink in ready {
            outputs.push(self.commit(sink, &mut summary.notes)?);
        }
        // On a first run there is nothing that could have been spared.
        workload
            .obstacle
            .take_if(|_| record.is_none() || self.selection.cascade.is_forced);

        let input_types = inputs::types_of(&assessment.inputs)?;
        let record = Record {
            flow: flow.name().into(),
            plan: plan.clone(),
            inputs,
            input_types,
            outputs,
        };
        if let Err(error) = self.judge.store.write(&record) {
            summary.notes.push(format!(
                "`{}` will be built again: {}",
                flow.name(),
                error.message()
            ));
        }
        self.settle(record.outputs)?;
        Ok(FlowReport::built(
            flow.name(),
            reasons.clone(),
            summary,
            workload,
        ))
    }

    fn prepare(&self, sink: Staged, record: Option<&Record>) -> Result<Ready> {
        let (address, path) = (sink.address.clone(), sink.sink.path.clone());
        let (written, hashes) = match &sink.content {
            Content::File(file) => (
                Some(sink.written.clone()),
                [(address.clone(), file.hash)].into(),
            ),
            Content::Folder(folder) => (
                None,
                folder
                    .staged
                    .iter()
                    .map(|(name, part)| (address.join(name), part.hash))
                    .collect(),
            ),
        };
        let earlier = record.iter().flat_map(|record| &record.outputs);
        let earlier = earlier.filter(|output| {
            self.judge
                .address(&output.path)
                .is_ok_and(|other| other == address)
        });
        let ours: Vec<ContentHash> = earlier
            .flat_map(|output| &output.files)
            .map(|file| file.hash)
            .collect();
        Ok(Ready {
            prepared: sink.prepare(&ours)?,
            address,
            output: Output {
                path,
                written,
                files: Vec::new(),
            },
            hashes,
        })
    }

    fn commit(
        &mut self,
        Ready {
            prepared,
            address,
            output,
            hashes,
        }: Ready,
        notes: &mut Vec<String>,
    ) -> Result<Output> {
        let published = prepared.commit()?;
        notes.extend(published.notes);
        let files =
            self.judge
                .with_manifest(&address, output.written.is_none(), published.files)?;
        let contents = self.judge.run.contents();
        for file in &files {
            let hash = hashes
                .get(&file.address)
                .copied()
                .or_else(|| contents.get_relinked(file));
            hash.into_iter()
                .for_each(|hash| contents.insert(file, hash));
        }
        Ok(Output {
            files: self.judge.seen(&files)?,
            ..output
        })
    }
}
