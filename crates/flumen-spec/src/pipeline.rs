//! Loading a pipeline file, with the files that it includes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use flumen_graph::{Error, Flow, Operations, Params, Pipe, Result, Value, unknown_name};
use flumen_taps::{Address, Taps};

use crate::builder::PipeBuilder;
use crate::chain::StepChain;
use crate::decode::decode_or_default;
use crate::grammar::FileKeys;
use crate::scope::{ParamScope, guess_value};
use crate::yaml::{YamlEntry, YamlNode, optional_entries};
use crate::yaml_parser::parse_yaml;

const MAX_BYTES: u64 = 16 << 20;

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

/// The named pipes and flows of all files, still as YAML.
#[derive(Default)]
struct PipelineDefinitions {
    pipes: Vec<YamlEntry>,
    flows: Vec<YamlEntry>,
    /// The real paths of the files that have been read. Each is included only once.
    files: HashSet<PathBuf>,
}

impl Pipeline {
    /// Loads the file at `path`. `overrides` replace the defaults of its parameters.
    ///
    /// Loading never fails: check [`mistakes`](Self::mistakes).
    pub fn load(path: &Path, overrides: &[(String, String)], operations: &Operations) -> Self {
        let mut pipeline = Self::default();
        if let Err(mistake) = pipeline.try_load(path, overrides, operations) {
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
    ) -> Result<()> {
        let root = self.parse_file(path)?;
        let mut folder = std::path::absolute(path)?;
        folder.pop();
        self.folder = folder.canonicalize()?;

        let file = FileKeys::read(&root)?;
        let params = read_params(file.params, overrides)?;
        let used = RefCell::default();
        let scope = ParamScope {
            params: &params,
            bound: Params::new(),
            used: &used,
        };
        self.timezone = decode_or_default(&scope, file.timezone)?;
        self.state = decode_or_default(&scope, file.state)?;

        let mut definitions = PipelineDefinitions::default();
        definitions.files.insert(path.canonicalize()?);
        let given_folder = path.parent().unwrap_or(path);
        self.collect_definitions(&mut definitions, &file, given_folder, &scope)?;
        if definitions.flows.is_empty() {
            let mistake = root
                .mistake("this file has no flows")
                .with_hint("put named lists of steps under `flows:`");
            self.mistakes.push(mistake);
        }

        let mut builder = PipeBuilder::new(&definitions.pipes, operations);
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

    /// Reads and parses a file, and keeps its text so that mistakes can quote it.
    fn parse_file(&mut self, path: &Path) -> Result<YamlNode> {
        let name = path.display().to_string();
        let text = read_text(path, &name)?;
        let text = self.texts.entry(name.clone()).or_insert(text);
        parse_yaml(&name, text)
    }

    /// Adds the pipes and flows of one file, and of the files that it includes.
    ///
    /// `given_folder` is the main file's folder as the user wrote it, so that locations in included
    /// files are relative in the same way.
    fn collect_definitions(
        &mut self,
        definitions: &mut PipelineDefinitions,
        file: &FileKeys<'_>,
        given_folder: &Path,
        scope: &ParamScope<'_>,
    ) -> Result<()> {
        add_definitions("pipe", &mut definitions.pipes, file.pipes)?;
        add_definitions("flow", &mut definitions.flows, file.flows)?;
        for pattern in file.include.map(YamlNode::items).unwrap_or_default() {
            let text = scope.text(pattern)?;
            let listed = Address::parse(&text, &self.folder)
                .and_then(|address| Taps::default().list(&address))
                .map_err(|error| error.at(&pattern.location))?;
            if listed.is_empty() {
                return Err(pattern.mistake(format!("no file matches `{text}`")));
            }
            for included in listed {
                let path = given_folder.join(included.address.display_relative(&self.folder));
                if !definitions.files.insert(path.canonicalize()?) {
                    continue;
                }
                let root = self.parse_file(&path)?;
                let file = FileKeys::read(&root)?;
                if let Some(setting) = file.params.or(file.timezone).or(file.state) {
                    let message = "only the main file may set `params`, `timezone` and `state`";
                    return Err(setting.mistake(message));
                }
                self.collect_definitions(definitions, &file, given_folder, scope)?;
            }
        }
        Ok(())
    }
}

/// Reads a file as UTF-8, without any byte order mark. `name` is for messages.
fn read_text(path: &Path, name: &str) -> Result<String> {
    let unreadable = |error: io::Error| {
        let mistake = if error.kind() == io::ErrorKind::NotFound {
            Error::mistake(format!("there is no `{name}`")).with_hint(
                "start a project with `flumen init`, or name the pipeline file with `-f`",
            )
        } else {
            Error::mistake(format!("cannot read `{name}`: {error}"))
                .with_hint("name the pipeline file with `-f`")
        };
        mistake.with_cause(error)
    };
    if path.metadata().map_err(unreadable)?.len() > MAX_BYTES {
        return Err(Error::mistake(format!(
            "`{name}` is over 16 MiB, too large for a pipeline file"
        )));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Error::mistake(format!("`{name}` is not UTF-8 text"))
            .with_hint("save it with that encoding"));
    }
    Ok(text.into_owned())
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
fn build_flow(
    builder: &mut PipeBuilder<'_>,
    definition: &YamlEntry,
    scope: &ParamScope<'_>,
) -> Option<Flow> {
    let YamlEntry { name, key, value } = definition;
    scope.used.borrow_mut().clear();
    let mut chain = StepChain::default();
    builder.add_steps(&mut chain, value, scope);
    if chain.has_mistake {
        return None;
    }
    if !chain.ends_in_write() {
        let message = format!("the flow `{name}` does not end in a `write`");
        builder.mistakes.push(key.mistake(message));
        return None;
    }
    let mut flow = Flow::new(name);
    for tail in chain.finished.iter().chain(&chain.current) {
        flow = flow.tail(tail);
    }
    // A flow gets only the parameters that it uses, so that changing another does not rebuild it.
    for param in scope.used.take() {
        flow = flow.param(&param, scope.params[&param].clone());
    }
    Some(flow)
}

/// Reads the defaults under `params:` and applies the overrides, each of which must have its
/// default's type.
fn read_params(defaults: Option<&YamlNode>, overrides: &[(String, String)]) -> Result<Params> {
    let mut params = Params::new();
    for YamlEntry { name, value, .. } in optional_entries(defaults)? {
        if value.is_null() {
            return Err(value
                .mistake(format!("the parameter `{name}` has no default"))
                .with_hint("for empty text, write `''`"));
        }
        params.insert(name.clone(), guess_value(value, value.text()?));
    }
    for (name, text) in overrides {
        let default = params
            .get(name)
            .ok_or_else(|| unknown_name("parameter", name, params.keys().map(String::as_str)))?;
        let value = Value::parse(text, default.field_type())
            .map_err(|error| error.context(format!("the parameter `{name}`")))?;
        params.insert(name.clone(), value);
    }
    Ok(params)
}
