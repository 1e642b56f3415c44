//! Flows: pipes bound to sinks.

use crate::{Params, Pipe, Sink, Value};

/// Named pipes that are planned, run and published together.
///
/// ```
/// use flumen_graph::{Flow, Pipe, Value};
///
/// let recent = Pipe::read("orders.csv").filter("day >= $from");
/// let flow = Flow::new("recent").sink(&recent, "out/recent.csv").param("from", Value::guess("2024-01-01"));
/// assert_eq!(flow.pipes().len(), 3);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Flow {
    name: String,
    tails: Vec<Pipe>,
    params: Params,
}

impl Flow {
    /// A flow with no pipes yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            tails: Vec::new(),
            params: Params::new(),
        }
    }

    /// Adds a pipe, and writes it to `sink`.
    #[track_caller]
    pub fn sink(self, pipe: &Pipe, sink: impl Into<Sink>) -> Self {
        self.tail(&pipe.write(sink))
    }

    /// Adds a pipe for the sake of the `write` steps in it.
    pub fn tail(mut self, pipe: &Pipe) -> Self {
        self.tails.push(
            self.params
                .iter()
                .fold(pipe.clone(), |pipe, (name, value)| {
                    pipe.bind(name, value.clone())
                }),
        );
        self
    }

    /// Gives `$name` a value in all of its expressions.
    pub fn param(mut self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.tails = self
            .tails
            .iter()
            .map(|tail| tail.bind(name, value.clone()))
            .collect();
        self.params.entry(name.into()).or_insert(value);
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The pipes that were added to it.
    pub fn tails(&self) -> &[Pipe] {
        &self.tails
    }

    /// All of its pipes, inputs first.
    pub fn pipes(&self) -> Vec<&Pipe> {
        Pipe::upstream(&self.tails, |_| false)
    }

    /// Its parameters.
    pub fn params(&self) -> &Params {
        &self.params
    }
}
