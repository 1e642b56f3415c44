//! The graph itself.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::{Location, Step, Value};

/// A lazy, immutable stream of rows. Using one pipe twice splits it, and the split is computed once.
///
/// ```
/// use flumen_graph::Pipe;
///
/// let days = Pipe::read("weather.csv").derive("difference", "temp_max - temp_min");
/// let widest = days.group_by(["location"]).every("widest", "max(difference)");
/// assert_eq!(widest.step().to_string(), "group widest = max(difference) by location");
/// ```
///
/// Pipes are equal when they are clones of each other.
#[derive(Clone)]
#[must_use = "a pipe does nothing until an action or a flow runs it"]
pub struct Pipe(Arc<Node>);

struct Node {
    step: Step,
    inputs: Vec<Pipe>,
    location: Location,
}

impl Pipe {
    /// A step over `inputs`, written at `location`. Programs use the method named after the step.
    pub fn new(step: Step, inputs: Vec<Pipe>, location: Location) -> Self {
        Self(Arc::new(Node {
            step,
            inputs,
            location,
        }))
    }

    /// What it does.
    pub fn step(&self) -> &Step {
        &self.0.step
    }

    /// The pipes that it reads.
    pub fn inputs(&self) -> &[Pipe] {
        &self.0.inputs
    }

    /// Where it was written.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// These pipes and all that they read, each once, inputs first. The inputs of a pipe for which `is_leaf` holds
    /// are left out.
    pub fn upstream<'a>(
        tails: impl IntoIterator<Item = &'a Pipe>,
        is_leaf: impl Fn(&Pipe) -> bool,
    ) -> Vec<&'a Pipe> {
        let mut pending: Vec<(&Pipe, bool)> = tails.into_iter().map(|tail| (tail, false)).collect();
        pending.reverse();
        let (mut seen, mut ordered) = (HashSet::new(), Vec::new());
        while let Some((pipe, inputs_done)) = pending.pop() {
            if inputs_done {
                ordered.push(pipe);
            } else if seen.insert(Arc::as_ptr(&pipe.0)) {
                pending.push((pipe, true));
                if !is_leaf(pipe) {
                    pending.extend(pipe.inputs().iter().rev().map(|input| (input, false)));
                }
            }
        }
        ordered
    }

    /// The same step over these inputs; itself, if they are its own.
    pub fn over(&self, inputs: Vec<Pipe>) -> Self {
        if inputs == self.inputs() {
            return self.clone();
        }
        let step = match self.step() {
            // Rows that were kept of other inputs are not these.
            Step::Persist(_) => Step::Persist(Default::default()),
            step => step.clone(),
        };
        Self::new(step, inputs, self.location().clone())
    }

    /// These pipes, with each pipe in them replaced by what `change` makes of it and of its changed inputs.
    pub fn rewrite(tails: &[Pipe], mut change: impl FnMut(&Pipe, Vec<Pipe>) -> Pipe) -> Vec<Pipe> {
        let mut changed: HashMap<*const Node, Pipe> = HashMap::new();
        for pipe in Self::upstream(tails, |_| false) {
            let inputs = pipe
                .inputs()
                .iter()
                .map(|input| changed[&Arc::as_ptr(&input.0)].clone())
                .collect();
            changed.insert(Arc::as_ptr(&pipe.0), change(pipe, inputs));
        }
        tails
            .iter()
            .map(|tail| changed[&Arc::as_ptr(&tail.0)].clone())
            .collect()
    }

    /// Gives `$name` a value in every expression above that has none for it.
    pub fn bind(&self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let bind = |pipe: &Pipe, inputs| {
            let (mut step, mut is_used) = (pipe.step().clone(), false);
            step.visit_sql(&mut |text| {
                is_used |= text.placeholders().any(|used| used == name);
                text.bind(name, &value);
            });
            if is_used {
                Self::new(step, inputs, pipe.location().clone())
            } else {
                pipe.over(inputs)
            }
        };
        Self::rewrite(std::slice::from_ref(self), bind).remove(0)
    }

    /// Names the version of the last step's code. A cascade then rebuilds when this changes, and not whenever the
    /// executable does. It must cover the values that the code holds, too.
    pub fn version(&self, version: &str) -> Self {
        let mut step = self.step().clone();
        step.visit_ops(&mut |op| op.set_version(version));
        Self::new(step, self.inputs().to_vec(), self.location().clone())
    }
}

// A loop makes chains that would overflow the stack if each link dropped the next.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.inputs);
        while let Some(pipe) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(pipe.0) {
                pending.append(&mut node.inputs);
            }
        }
    }
}

impl PartialEq for Pipe {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Pipe {}

impl Hash for Pipe {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipe({} at {})", self.step(), self.location())
    }
}
