//! The graph's node type, [`Pipe`], and the walks over a graph. The methods that add steps are in
//! `verbs`.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::param_tokens::is_used_after_in;
use crate::{Location, Step, Value};

/// A lazy, immutable stream of rows: one [`Step`] and the pipes that it reads.
///
/// Start with [`read`](Self::read) or [`from_rows`](Self::from_rows), and chain steps. Several
/// steps may read the same pipe, and its rows are then computed once for all of them.
///
/// ```
/// use flumen_graph::Pipe;
///
/// let days = Pipe::read("weather.csv").derive("difference", "temp_max - temp_min");
/// let widest = days.group_by(["location"]).every("widest", "max(difference)");
/// assert_eq!(widest.step().to_string(), "group widest = max(difference) by location");
/// ```
///
/// Cloning a pipe is cheap. Equality is identity: a pipe equals its clones and no other pipe.
#[derive(Clone)]
#[must_use = "a pipe does nothing until an action or a flow runs it"]
pub struct Pipe(Arc<PipeNode>);

struct PipeNode {
    step: Step,
    inputs: Vec<Pipe>,
    location: Location,
}

/// One entry on the stack of [`Pipe::upstream`], which must not recurse as a graph may be deep.
enum Traversal<'a> {
    /// Schedule the pipe's inputs, unless the pipe has been seen.
    Enter(&'a Pipe),
    /// The inputs are in the result, so the pipe may follow them.
    Leave(&'a Pipe),
}

/// Inspecting and rewriting a graph.
impl Pipe {
    /// Creates a pipe from its parts. This is for tools that build graphs; programs call the method
    /// that is named after the step.
    pub fn new(step: Step, inputs: Vec<Pipe>, location: Location) -> Self {
        Self(Arc::new(PipeNode {
            step,
            inputs,
            location,
        }))
    }

    /// The step that makes this pipe's rows.
    pub fn step(&self) -> &Step {
        &self.0.step
    }

    /// The pipes that the step reads.
    pub fn inputs(&self) -> &[Pipe] {
        &self.0.inputs
    }

    /// Where the step was written.
    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// Returns `tails` and every pipe that they read, each once and after its inputs. The walk does
    /// not go past a pipe for which `is_leaf` is true.
    pub fn upstream<'a>(
        tails: impl IntoIterator<Item = &'a Pipe>,
        is_leaf: impl Fn(&Pipe) -> bool,
    ) -> Vec<&'a Pipe> {
        let mut stack: Vec<_> = tails.into_iter().map(Traversal::Enter).collect();
        stack.reverse();
        let mut seen = HashSet::new();
        let mut ordered = Vec::new();
        while let Some(next) = stack.pop() {
            match next {
                Traversal::Enter(pipe) => {
                    if !seen.insert(pipe.identity()) {
                        continue;
                    }
                    stack.push(Traversal::Leave(pipe));
                    if !is_leaf(pipe) {
                        stack.extend(pipe.inputs().iter().rev().map(Traversal::Enter));
                    }
                }
                Traversal::Leave(pipe) => ordered.push(pipe),
            }
        }
        ordered
    }

    /// Returns the same step over other inputs, or this very pipe if the inputs are unchanged.
    pub fn over(&self, inputs: Vec<Pipe>) -> Self {
        if inputs == self.inputs() {
            return self.clone();
        }
        let step = match self.step() {
            // The persisted rows came from the old inputs, so the new pipe must not share them.
            Step::Persist(_) => Step::Persist(Default::default()),
            step => step.clone(),
        };
        Self::new(step, inputs, self.location().clone())
    }

    /// Rewrites a graph from the sources down, and returns the new tails.
    ///
    /// `change` is called once for each pipe, with the pipe and its rewritten inputs, and returns
    /// the replacement. To leave a step as it is, return [`pipe.over(inputs)`](Self::over).
    pub fn rewrite(tails: &[Pipe], mut change: impl FnMut(&Pipe, Vec<Pipe>) -> Pipe) -> Vec<Pipe> {
        let mut replacements: HashMap<*const PipeNode, Pipe> = HashMap::new();
        for pipe in Self::upstream(tails, |_| false) {
            let inputs = pipe
                .inputs()
                .iter()
                .map(|input| replacements[&input.identity()].clone())
                .collect();
            replacements.insert(pipe.identity(), change(pipe, inputs));
        }
        tails
            .iter()
            .map(|tail| replacements[&tail.identity()].clone())
            .collect()
    }

    /// Binds the parameter `$name` in this step and all earlier ones. An expression that has a
    /// value for it already keeps that value.
    pub fn bind(&self, name: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let bind_step = |pipe: &Pipe, inputs| {
            let mut step = pipe.step().clone();
            let mut is_used = false;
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
        Self::rewrite(std::slice::from_ref(self), bind_step).remove(0)
    }

    /// Whether this step or an earlier one has `IN ($name)`, where a list would do.
    pub fn takes_list(&self, name: &str) -> bool {
        let pipes = Self::upstream([self], |_| false);
        let mut texts = pipes.iter().flat_map(|pipe| pipe.step().sql());
        texts.any(|text| is_used_after_in(text.tokens(), name))
    }

    /// Gives the user's code in the last step a version.
    ///
    /// Flumen cannot see inside your code, so by default a cascade rebuilds whenever the executable
    /// changes. With a version, it rebuilds only when the version changes. The version must
    /// therefore also cover any values that the code holds or captures.
    pub fn version(&self, version: &str) -> Self {
        let mut step = self.step().clone();
        step.visit_ops(&mut |op| op.set_version(version));
        Self::new(step, self.inputs().to_vec(), self.location().clone())
    }

    fn identity(&self) -> *const PipeNode {
        Arc::as_ptr(&self.0)
    }
}

// A program can build a very long chain in a loop. Dropping it recursively would overflow the
// stack.
impl Drop for PipeNode {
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
        self.identity().hash(state);
    }
}

impl fmt::Debug for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipe({} at {})", self.step(), self.location())
    }
}
