//! The state of a list of steps while it is being turned into pipes.

use flumen_graph::{Pipe, Result, Step};

use crate::yaml::YamlEntry;

/// The pipes that a list of steps has produced so far.
#[derive(Clone, Default)]
pub(crate) struct StepChain {
    /// The pipe that the next step reads.
    pub current: Option<Pipe>,
    /// Earlier pipes, each of which ended in a `write` before another source began.
    pub finished: Vec<Pipe>,
    /// Whether an earlier step had a mistake. Later steps are still read for their own mistakes,
    /// but are not blamed for missing input.
    pub has_mistake: bool,
}

impl StepChain {
    /// Whether no step has been added.
    pub fn is_empty(&self) -> bool {
        self.current.is_none() && self.finished.is_empty() && !self.has_mistake
    }

    /// The input of `step`: the current pipe, which may be missing only after a mistake.
    pub fn input_for(&self, step: &YamlEntry) -> Result<Vec<Pipe>> {
        if self.current.is_none() && !self.has_mistake {
            let message = format!("`{}` has no rows to work on", step.name);
            let error = step.key.mistake(message);
            return Err(error.with_hint("start with `read`, or `use` a pipe that does"));
        }
        Ok(Vec::from_iter(self.current.clone()))
    }

    /// Finishes the current pipe, because `step` starts a new one. Fails if the current pipe's rows
    /// were never written.
    pub fn finish_before(&mut self, step: &YamlEntry) -> Result<()> {
        if !self.has_mistake && self.current.is_some() && !self.ends_in_write() {
            let error = step.key.mistake(format!(
                "this `{}` would drop the rows of the steps above it",
                step.name
            ));
            return Err(error.with_hint(
                "`write` them first, or combine the two with `merge`, `join` or `FROM input`",
            ));
        }
        self.finished.extend(self.current.take());
        Ok(())
    }

    /// Whether the last step, apart from any traps, is a `write`.
    pub fn ends_in_write(&self) -> bool {
        let mut last = self.current.as_ref();
        while let Some(pipe) = last {
            match pipe.step() {
                Step::Trap(_) => last = pipe.inputs().first(),
                Step::Write(_) => return true,
                _ => return false,
            }
        }
        false
    }
}
