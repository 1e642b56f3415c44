//! Flows: pipes bound to sinks.

use crate::{Error, Params, Pipe, Result, Sink, Step, Value};

/// A named set of pipes that are planned, run and published together.
///
/// ```
/// use flumen_graph::{Flow, Pipe, Value};
///
/// let recent = Pipe::read("orders.csv").filter("day >= $from");
/// let flow = Flow::new("recent")
///     .sink(&recent, "out/recent.csv")
///     .param("from", Value::guess("2024-01-01"));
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
    /// Creates a flow with no pipes.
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

    /// Adds a pipe that has its own [`write`](Pipe::write) steps.
    pub fn tail(mut self, pipe: &Pipe) -> Self {
        let mut tail = pipe.clone();
        for (name, value) in &self.params {
            tail = tail.bind(name, value.clone());
        }
        self.tails.push(tail);
        self
    }

    /// Binds the parameter `$name` in all the flow's pipes, including pipes that are added later.
    /// The first value that a parameter is given wins.
    pub fn param(mut self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        for tail in &mut self.tails {
            *tail = tail.bind(name, value.clone());
        }
        self.params.entry(name.into()).or_insert(value);
        self
    }

    /// The flow's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The pipes that were added with [`sink`](Self::sink) or [`tail`](Self::tail).
    pub fn tails(&self) -> &[Pipe] {
        &self.tails
    }

    /// The tails and every pipe that they read, each after its inputs.
    pub fn pipes(&self) -> Vec<&Pipe> {
        Pipe::upstream(&self.tails, |_| false)
    }

    /// A pipe that reads what the flow's last `write` has written. A flow that uses the pipe is
    /// built after this one. Fails if the flow writes nothing.
    ///
    /// ```
    /// use flumen_graph::{Flow, Pipe, count};
    ///
    /// let orders = Flow::new("orders").sink(&Pipe::read("in/"), "work/orders.parquet");
    /// let per_day = orders.output()?.group_by(["day"]).every("orders", count());
    /// # Ok::<(), flumen_graph::Error>(())
    /// ```
    #[track_caller]
    pub fn output(&self) -> Result<Pipe> {
        match self.sinks().last() {
            Some(sink) => Ok(Pipe::read(sink.read_back())),
            None => Err(Error::mistake(format!(
                "the flow `{}` writes nothing that could be read",
                self.name
            ))),
        }
    }

    /// Whether the flow is a *check*: it has assertions, and no `write`.
    ///
    /// A check reports every assertion that fails. A cascade runs it before the other flows that
    /// read the same flows as it starts from, and blocks those if it fails.
    ///
    /// ```
    /// use flumen_graph::{Flow, Pipe};
    ///
    /// let orders = Pipe::read("work/orders.parquet");
    /// let sound = orders.assert("amount > 0").assert_unique(["id"]);
    /// assert!(Flow::new("orders_are_sound").tail(&sound).is_check());
    /// ```
    pub fn is_check(&self) -> bool {
        self.sinks().next().is_none() && self.pipes().iter().any(|pipe| pipe.step().is_assertion())
    }

    fn sinks(&self) -> impl Iterator<Item = &Sink> {
        let pipes = self.pipes().into_iter();
        pipes.filter_map(|pipe| match pipe.step() {
            Step::Write(sink) => Some(sink),
            _ => None,
        })
    }

    /// The parameters that were bound with [`param`](Self::param).
    pub fn params(&self) -> &Params {
        &self.params
    }
}
