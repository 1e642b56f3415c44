//! Loading a pipeline file, with the files that it includes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::error::Error as _;
use std::io;
use std::path::{Path, PathBuf};

use flumen_graph::{Error, Flow, Operations, Pipe, Result};
use flumen_taps::{Address, Taps};

use crate::builder::PipeBuilder;
use crate::chain::StepChain;
use crate::decode::decode_or_default;
use crate::files::ProjectFiles;
use crate::grammar::FileKeys;
use crate::names::PipelineDefinitions;
use crate::params::{ParamDefinitions, ParamEvaluator};
use crate::scope::ParamScope;
use crate::yaml::{YamlEntry, YamlNode, optional_entries};
use crate::yaml_parser::parse_yaml;

/// The content of a pipeline file and its includes.
#[derive(Debug, Default)]
pub struct Pipeline {
    /// The folder that the file's paths are relative to.
    pub folder: PathBuf,
    /// The flows, except those with a mistake.
    pub flows: Vec<Flow>,
    /// Each named pipe on its own, or the error that prevents that. A pipe that needs earlier steps
    /// or `with` has an error here, which is no mistake in the file.
    pub pipes: BTreeMap<String, Result<Pipe>>,
    /// The time zone in which instants are turned into dates, if not UTC.
    pub timezone: Option<String>,
    /// Where records and saved work are kept, if not in `.flumen/`.
    pub state: Option<String>,
    /// Every mistake that can be found without looking at data.
    pub mistakes: Vec<Error>,
    /// The text of each file that was read, by the name that locations give it.
    pub texts: BTreeMap<String, String>,
}

impl Pipeline {
    /// Loads a file that has no computed parameter. `overrides` replace the defaults of its
    /// parameters.
    ///
    /// Loading never fails: check [`mistakes`](Self::mistakes).
    pub fn load(path: &Path, overrides: &[(String, String)], operations: &Operations) -> Self {
        Self::load_with(path, overrides, operations, &|_, _| {
            Err(Error::mistake("computing it takes an engine")
                .with_hint("load the file with `Project::load`"))
        })
    }

    /// Like [`load`](Self::load), with a way to compute parameters.
    pub fn load_with(
        path: &Path,
        overrides: &[(String, String)],
        operations: &Operations,
        evaluate: &ParamEvaluator<'_>,
    ) -> Self {
        let mut pipeline = Self::default();
        if let Err(mistake) = pipeline.try_load(path, overrides, operations, evaluate) {
            pipeline.mistakes.push(mistake);
        }
        pipeline
    }

    /// Returns an error only for a mistake that stops all reading. Mistakes in steps are collected.
    fn try_load(
        &mut self,
        path: &Path,
        overrides: &[(String, String)],
        operations: &Operations,
        evaluate: &ParamEvaluator<'_>,
    ) -> Result<()> {
        let mut files = ProjectFiles::new(path, &mut self.texts);
        let main = files.read(path).map_err(with_hint_to_name_file)?;
        let root = parse_yaml(&main.name, main.text)?;
        let mut folder = std::path::absolute(path)?;
        folder.pop();
        self.folder = folder.canonicalize()?;

        let file = FileKeys::read(&root)?;
        let used = RefCell::default();
        let param_definitions = ParamDefinitions::new(optional_entries(file.params)?, overrides)?;
        let mut params = param_definitions.read_constants()?;
        self.timezone = decode_or_default(&ParamScope::new(&params, &used), file.timezone)?;
        param_definitions.compute(&mut params, self.timezone.as_deref(), evaluate)?;
        let scope = ParamScope::new(&params, &used);
        self.state = decode_or_default(&scope, file.state)?;

        let mut collector = DefinitionCollector {
            definitions: PipelineDefinitions::default(),
            included: HashSet::from([path.canonicalize()?]),
            folder: &self.folder,
            scope: &scope,
        };
        collector.add_file(&file, &mut files)?;
        let definitions = collector.definitions;
        if definitions.flows.is_empty() {
            let mistake = root
                .mistake("this file has no flows")
                .with_hint("put named lists of steps under `flows:`");
            self.mistakes.push(mistake);
        }

        let mut builder = PipeBuilder::new(&definitions, files, operations);
        for definition in &definitions.flows {
            if let Some(flow) = build_flow(&mut builder, definition, &scope) {
                self.flows.push(flow);
            }
        }
        self.mistakes.append(&mut builder.mistakes);
        for definition in &definitions.pipes {
            let pipe = builder.build_standalone(definition, &scope);
            self.pipes.insert(definition.name.clone(), pipe);
        }
        Ok(())
    }
}

/// Adds a hint to the error for a main file that cannot be read.
fn with_hint_to_name_file(error: Error) -> Error {
    let cause = error.source().and_then(|cause| cause.downcast_ref());
    match cause.map(io::Error::kind) {
        Some(io::ErrorKind::NotFound) => error
            .with_hint("start a project with `flumen init`, or name the pipeline file with `-f`"),
        Some(_) => error.with_hint("name the pipeline file with `-f`"),
        None => error,
    }
}

/// Gathers the pipes and flows of a file, and of the files that it includes.
struct DefinitionCollector<'a> {
    definitions: PipelineDefinitions,
    /// The real paths of the files that have been read. Each is included only once.
    included: HashSet<PathBuf>,
    folder: &'a Path,
    scope: &'a ParamScope<'a>,
}

impl DefinitionCollector<'_> {
    fn add_file(&mut self, file: &FileKeys<'_>, files: &mut ProjectFiles<'_>) -> Result<()> {
        add_definitions("pipe", &mut self.definitions.pipes, file.pipes)?;
        add_definitions("flow", &mut self.definitions.flows, file.flows)?;
        for pattern in file.include.map(YamlNode::items).unwrap_or_default() {
            let text = self.scope.text(pattern)?;
            let listed = Address::parse(&text, self.folder)
                .and_then(|address| Taps::default().list(&address))
                .map_err(|error| error.at(&pattern.location))?;
            if listed.is_empty() {
                return Err(pattern.mistake(format!("no file matches `{text}`")));
            }
            for included in listed {
                let path = files.path_of(included.address.display_relative(self.folder));
                if !self.included.insert(path.canonicalize()?) {
                    continue;
                }
                let included = files.read(&path)?;
                let root = parse_yaml(&included.name, included.text)?;
                let file = FileKeys::read(&root)?;
                if let Some(setting) = file.params.or(file.timezone).or(file.state) {
                    let message = "only the main file may set `params`, `timezone` and `state`";
                    return Err(setting.mistake(message));
                }
                self.add_file(&file, files)?;
            }
        }
        Ok(())
    }
}

/// Appends the entries of one file's `pipes:` or `flows:`, whose names no other file may have used.
fn add_definitions(noun: &str, defined: &mut Vec<YamlEntry>, map: Option<&YamlNode>) -> Result<()> {
    let entries = optional_entries(map)?;
    for entry in entries {
        if let Some(first) = defined.iter().find(|first| first.name == entry.name) {
            return Err(entry.key.mistake(format!(
                "the {noun} `{}` is also defined at {}",
                entry.name, first.key.location
            )));
        }
    }
    defined.extend_from_slice(entries);
    Ok(())
}

/// Builds one flow. If the flow has mistakes, they are left in the builder and `None` is returned.
fn build_flow<'a>(
    builder: &mut PipeBuilder<'a>,
    definition: &'a YamlEntry,
    scope: &ParamScope<'_>,
) -> Option<Flow> {
    let YamlEntry { name, key, value } = definition;
    scope.used.borrow_mut().clear();
    let mut chain = StepChain::default();
    builder.flow = Some(name);
    builder.add_steps(&mut chain, value, scope);
    builder.flow = None;
    if chain.has_mistake {
        return None;
    }
    let mut flow = Flow::new(name);
    for tail in chain.finished.iter().chain(&chain.current) {
        flow = flow.tail(tail);
    }
    let mistake = if flow.is_check() && chain.ends_in_assertion() {
        None
    } else if chain.ends_in_write() {
        chain.unwritten_rows
    } else {
        let mistake = key.mistake(format!("the flow `{name}` does not end in a `write`"));
        Some(if flow.is_check() {
            mistake.with_hint("if it is a check, end it in an `assert`")
        } else {
            mistake
        })
    };
    if let Some(mistake) = mistake {
        builder.mistakes.push(mistake);
        return None;
    }
    // A flow gets only the parameters that it uses, so that changing another does not rebuild it.
    for param in scope.used.take() {
        flow = flow.param(&param, scope.params[&param].clone());
    }
    Some(flow)
}
