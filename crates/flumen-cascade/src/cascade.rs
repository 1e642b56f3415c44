//! Runs flows in order.

use std::collections::BTreeSet;

use flumen_engine::{Built, Content, Engine, Run, Summary};
use flumen_graph::{Error, ErrorKind, Flow, Result};
use flumen_taps::Address;

use crate::order::Order;
use crate::{Event, FlowReport, Report, State};

/// Flows, ordered by the taps that they write and read.
#[derive(Clone, Debug)]
#[must_use]
pub struct Cascade {
    flows: Vec<Flow>,
    wanted: Vec<String>,
}

impl Cascade {
    /// These flows, in any order.
    pub fn new(flows: impl IntoIterator<Item = Flow>) -> Self {
        Self { flows: flows.into_iter().collect(), wanted: Vec::new() }
    }

    /// Only the flows whose names match these globs, and those that they need.
    pub fn only(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { wanted: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Builds the flows. It fails with the first flow that does, once all the others have had their turn.
    pub fn run(&self, engine: &Engine) -> Result<Report> {
        self.run_with(engine, &mut |_| {})?.into_result()
    }

    /// Builds the flows, and tells `listener` how it goes. A flow's failure is in the report.
    pub fn run_with(&self, engine: &Engine, listener: &mut dyn FnMut(Event<'_>)) -> Result<Report> {
        let folder = &engine.settings().folder;
        let order = Order::of(&self.flows, folder)?;
        let levels = order.levels(order.select(&self.flows, &self.wanted)?);
        let mut run = engine.start().with_scratch(Address::parse(".flumen/scratch", folder)?);
        let (mut report, mut stopped) = (Report::default(), BTreeSet::new());
        let mut end = |flow: FlowReport| {
            listener(Event::Ended(&flow));
            report.flows.push(flow);
        };

        // A mistake in the file stops everything, before any data is processed.
        let checked =
            levels.iter().take(1).flatten().filter_map(|&flow| Some((flow, run.check(&self.flows[flow]).err()?)));
        let mistakes: Vec<(usize, Error)> = checked.filter(|(_, error)| error.kind() == ErrorKind::Mistake).collect();
        for (flow, mistake) in &mistakes {
            stopped.insert(*flow);
            end(FlowReport::failed(self.flows[*flow].name(), mistake.clone()));
        }
        for level in &levels {
            let mut ready = Vec::new();
            for &flow in level.iter().filter(|flow| mistakes.iter().all(|(mistaken, _)| mistaken != *flow)) {
                match order.needs(flow).intersection(&stopped).next().or(mistakes.first().map(|(flow, _)| flow)) {
                    None => ready.push(flow),
                    Some(&cause) => {
                        let reason = format!("`{}` was not built", self.flows[cause].name());
                        end(FlowReport::new(self.flows[flow].name(), State::Blocked, vec![reason], Summary::default()));
                        stopped.insert(flow);
                    }
                }
            }
            let flows: Vec<&Flow> = ready.iter().map(|&flow| &self.flows[flow]).collect();
            for (flow, built) in ready.into_iter().zip(run.build(&flows)) {
                let name = self.flows[flow].name();
                end(match built.and_then(|built| publish(&mut run, built)) {
                    Ok(summary) => FlowReport::new(name, State::Built, Vec::new(), summary),
                    Err(error) => {
                        stopped.insert(flow);
                        FlowReport::failed(name, error)
                    }
                });
            }
        }
        report.bytes_read = run.bytes_read();
        Ok(report)
    }
}

fn publish(run: &mut Run, built: Built) -> Result<Summary> {
    for sink in built.sinks.iter().filter(|sink| matches!(sink.content, Content::File(_))) {
        run.expect(sink.address.clone(), sink.written.clone());
    }
    built.publish()
}
