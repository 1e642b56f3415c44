//! What a name in `use`, `with`, `merge`, `in` or `FROM` means: a pipe, or else a flow's last sink.

use std::collections::BTreeSet;

use flumen_graph::{Result, Sink, find_name};

use crate::grammar::UseKeys;
use crate::scope::ParamScope;
use crate::steps::read_sink;
use crate::yaml::{YamlEntry, YamlNode, optional_entries};

/// The named pipes and flows of all files, still as YAML.
#[derive(Default)]
pub(crate) struct PipelineDefinitions {
    pub pipes: Vec<YamlEntry>,
    pub flows: Vec<YamlEntry>,
}

pub(crate) enum NamedDefinition<'a> {
    Pipe(&'a YamlEntry),
    Flow(&'a YamlEntry),
}

impl PipelineDefinitions {
    /// Looks a name up. A pipe hides a flow of the same name.
    pub fn find(&self, name: &str) -> Result<NamedDefinition<'_>> {
        let pipes = self.pipes.iter().map(|entry| entry.name.as_str());
        match find_name("pipe", name, pipes.clone()) {
            Ok(position) => return Ok(NamedDefinition::Pipe(&self.pipes[position])),
            Err(ambiguous) if ambiguous.unknown_name().is_none() => return Err(ambiguous),
            Err(_) => {}
        }
        // The pipes are listed again so that the error can suggest one.
        let names = pipes.chain(self.flows.iter().map(|entry| entry.name.as_str()));
        let position = find_name("pipe or flow", name, names)?;
        Ok(NamedDefinition::Flow(
            &self.flows[position - self.pipes.len()],
        ))
    }

    /// The sink that a flow ends in, or `None` if it ends in no `write`.
    ///
    /// Only the last steps are read. Building the whole flow would build the flows that it names in
    /// turn, as deep as the project is.
    pub fn last_sink(&self, flow: &YamlEntry, scope: &ParamScope<'_>) -> Result<Option<Sink>> {
        // What `with` has bound for the reader means nothing to the flow.
        let scope = ParamScope::new(scope.params, scope.used);
        let mut pending: Vec<_> = with_scope(&flow.value, &scope).collect();
        let mut entered = BTreeSet::new();
        while let Some((step, mut scope)) = pending.pop() {
            let [step] = step.entries()? else {
                return Ok(None);
            };
            let mut reference = &step.value;
            match step.name.as_str() {
                "write" => return read_sink(&step.value, &scope).map(Some),
                "trap" => continue,
                "use" if reference.is_map() => {
                    let UseKeys { pipe, with } = UseKeys::read(reference)?;
                    scope = scope.with(optional_entries(with)?)?;
                    reference = pipe;
                }
                "use" => {}
                _ => return Ok(None),
            }
            match self.find(&scope.text(reference)?) {
                // A `use` that is reached twice is in a cycle, which building the flow reports.
                Ok(NamedDefinition::Pipe(pipe)) if entered.insert(&reference.location) => {
                    pending.extend(with_scope(&pipe.value, &scope));
                }
                _ => return Ok(None),
            }
        }
        Ok(None)
    }
}

fn with_scope<'a, 's>(
    steps: &'a YamlNode,
    scope: &ParamScope<'s>,
) -> impl Iterator<Item = (&'a YamlNode, ParamScope<'s>)> {
    steps.items().iter().map(|step| (step, scope.clone()))
}
