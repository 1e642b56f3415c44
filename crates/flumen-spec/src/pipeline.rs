//! A pipeline file as a whole, with the files that it includes.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use flumen_graph::{Error, Flow, Operations, Params, Pipe, Result, Value, unknown_name};
use flumen_taps::{Address, Taps};

use crate::builder::{Builder, Chain};
use crate::grammar::File;
use crate::scope::{Scope, guess};
use crate::yaml::{Entry, Node};

const MAX_BYTES: u64 = 16 << 20;

/// What a pipeline file says.
#[derive(Debug, Default)]
pub struct Pipeline {
    /// The folder that its paths are relative to.
    pub folder: PathBuf,
    /// Its flows, but for those with a mistake.
    pub flows: Vec<Flow>,
    /// The rows of each named pipe, or why it has none by itself.
    pub pipes: BTreeMap<String, Result<Pipe>>,
    /// The zone whose days instants fall on, if not UTC.
    pub timezone: Option<String>,
    /// Where records and saved work live, if not in `.flumen/`.
    pub state: Option<String>,
    /// All its mistakes that can be found without looking at data.
    pub mistakes: Vec<Error>,
    /// The text of each file that was read, by the name that locations give it.
    pub texts: BTreeMap<String, String>,
}

#[derive(Default)]
struct Definitions {
    pipes: Vec<Entry>,
    flows: Vec<Entry>,
    files: HashSet<PathBuf>,
}

impl Pipeline {
    /// Reads the file at `path`, with `overrides` in place of its parameters' defaults.
    pub fn load(path: &Path, overrides: &[(String, String)], operations: &Operations) -> Self {
        let mut pipeline = Self::default();
        if let Err(mistake) = pipeline.fill(path, overrides, operations) {
            pipeline.mistakes.push(mistake);
        }
        pipeline
    }

    fn fill(
        &mut self,
        path: &Path,
        overrides: &[(String, String)],
        operations: &Operations,
    ) -> Result<()> {
        let root = self.parse(path)?;
        let mut folder = std::path::absolute(path)?;
        folder.pop();
        self.folder = folder.canonicalize()?;
        let file = File::of(&root)?;
        let (params, used) = (read_params(file.params, overrides)?, RefCell::default());
        let scope = Scope {
            params: &params,
            bound: Params::new(),
            used: &used,
        };
        self.timezone = scope.decode_or_default(file.timezone)?;
        self.state = scope.decode_or_default(file.state)?;

        let mut definitions = Definitions {
            files: [path.canonicalize()?].into(),
            ..Definitions::default()
        };
        self.define(
            &mut definitions,
            &file,
            path.parent().unwrap_or(path),
            &scope,
        )?;
        if definitions.flows.is_empty() {
            let mistake = root
                .mistake("this file has no flows")
                .with_hint("put named lists of steps under `flows:`");
            self.mistakes.push(mistake);
        }

        let mut builder = Builder::new(&definitions.pipes, operations);
        for Entry { name, key, value } in &definitions.flows {
            let mut chain = Chain::default();
            used.take();
            builder.extend(&mut chain, value, &scope);
            if chain.broken {
                continue;
            }
            if !chain.is_written() {
                builder
                    .mistakes
                    .push(key.mistake(format!("the flow `{name}` does not end in a `write`")));
                continue;
            }
            let flow = chain
                .ended
                .iter()
                .chain(&chain.rows)
                .fold(Flow::new(name), Flow::tail);
            self.flows.push(
                used.take()
                    .iter()
                    .fold(flow, |flow, name| flow.param(name, params[name].clone())),
            );
        }
        self.mistakes.append(&mut builder.mistakes);
        for pipe in &definitions.pipes {
            self.pipes
                .insert(pipe.name.clone(), builder.alone(pipe, &scope));
        }
        Ok(())
    }

    fn parse(&mut self, path: &Path) -> Result<Node> {
        let name = path.display().to_string();
        let unreadable = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::NotFound => Error::mistake(format!("there is no `{name}`"))
                .with_hint(
                    "start a project with `flumen init`, or name the pipeline file with `-f`",
                ),
            _ => Error::mistake(format!("cannot read `{name}`: {error}"))
                .with_hint("name the pipeline file with `-f`"),
        };
        if path.metadata().map_err(unreadable)?.len() > MAX_BYTES {
            return Err(Error::mistake(format!(
                "`{name}` is over 16 MiB, too large for a pipeline file"
            )));
        }
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        if malformed {
            return Err(Error::mistake(format!("`{name}` is not UTF-8 text"))
                .with_hint("save it with that encoding"));
        }
        Node::parse(
            &name,
            self.texts.entry(name.clone()).or_insert(text.into_owned()),
        )
    }

    /// Adds the pipes and flows of one file, and of those that it includes. `shown` is the folder as the user named it.
    fn define(
        &mut self,
        definitions: &mut Definitions,
        file: &File<'_>,
        shown: &Path,
        scope: &Scope<'_>,
    ) -> Result<()> {
        let File {
            include,
            pipes,
            flows,
            ..
        } = *file;
        for (noun, defined, node) in [
            ("pipe", &mut definitions.pipes, pipes),
            ("flow", &mut definitions.flows, flows),
        ] {
            let earlier = defined.len();
            for entry in node.map(Node::entries).transpose()?.unwrap_or_default() {
                if let Some(first) = defined[..earlier]
                    .iter()
                    .find(|first| first.name == entry.name)
                {
                    return Err(entry.key.mistake(format!(
                        "the {noun} `{}` is also defined at {}",
                        entry.name, first.key.location
                    )));
                }
                defined.push(entry.clone());
            }
        }
        for pattern in include.map(Node::items).unwrap_or_default() {
            let text = scope.text(pattern)?;
            let listed = Address::parse(&text, &self.folder)
                .and_then(|address| Taps::default().list(&address));
            let listed = listed.map_err(|error| error.at(&pattern.location))?;
            if listed.is_empty() {
                return Err(pattern.mistake(format!("no file matches `{text}`")));
            }
            for included in listed {
                let path = shown.join(included.address.shown(&self.folder));
                if definitions.files.insert(path.canonicalize()?) {
                    let root = self.parse(&path)?;
                    let file = File::of(&root)?;
                    if let Some(setting) = file.params.or(file.timezone).or(file.state) {
                        return Err(setting.mistake(
                            "only the main file may set `params`, `timezone` and `state`",
                        ));
                    }
                    self.define(definitions, &file, shown, scope)?;
                }
            }
        }
        Ok(())
    }
}

fn read_params(defaults: Option<&Node>, overrides: &[(String, String)]) -> Result<Params> {
    let mut params = Params::new();
    for Entry { name, value, .. } in defaults.map(Node::entries).transpose()?.unwrap_or_default() {
        if value.is_null() {
            return Err(value
                .mistake(format!("the parameter `{name}` has no default"))
                .with_hint("for empty text, write `''`"));
        }
        params.insert(name.clone(), guess(value, value.text()?));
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
