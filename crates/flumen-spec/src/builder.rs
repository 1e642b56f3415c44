//! Lists of steps into pipes.

use std::collections::{BTreeSet, HashMap};

use flumen_graph::{
    Error, How, Join, Operations, Pipe, Query, Result, Step, Table, find_name, unknown_name,
};

use crate::grammar;
use crate::scope::{Scope, references};
use crate::steps::{pairs, plain_step};
use crate::yaml::{Entry, Kind, Node};

/// Pipes that use pipes can double at each level.
const MAX_STEPS: usize = 100_000;
const MAX_NESTING: usize = 100;

pub(crate) struct Builder<'a> {
    definitions: &'a [Entry],
    operations: &'a Operations,
    /// Each `$name` in the named pipes.
    mentioned: BTreeSet<&'a str>,
    /// Named pipes that start at a source, by name and bound values, with the parameters that they use.
    built: HashMap<(&'a str, String), (Chain, BTreeSet<String>)>,
    /// The named pipes being built, outermost first.
    open: Vec<&'a str>,
    steps: usize,
    /// Every step is read even after a mistake, so that all of them are found at once.
    pub(crate) mistakes: Vec<Error>,
}

/// Where a list of steps has got to.
#[derive(Clone, Default)]
pub(crate) struct Chain {
    pub(crate) rows: Option<Pipe>,
    /// Earlier pipes, which ended in a write before another source began.
    pub(crate) ended: Vec<Pipe>,
    /// A step above had a mistake, so the rows are not known.
    pub(crate) broken: bool,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(definitions: &'a [Entry], operations: &'a Operations) -> Self {
        let texts = definitions
            .iter()
            .flat_map(|definition| definition.value.texts());
        let mentioned = texts.flat_map(references).collect();
        Self {
            definitions,
            operations,
            mentioned,
            built: HashMap::new(),
            open: Vec::new(),
            steps: 0,
            mistakes: Vec::new(),
        }
    }

    pub(crate) fn extend(&mut self, chain: &mut Chain, steps: &Node, scope: &Scope<'_>) {
        for step in steps.items() {
            self.steps += 1;
            let done = match &step.kind {
                _ if self.steps > MAX_STEPS => Err(Error::mistake(format!(
                    "the flows have over {MAX_STEPS} steps in all"
                ))),
                Kind::Map(entries) if entries.len() == 1 => self.step(chain, &entries[0], scope),
                Kind::Map(entries) if entries.len() > 1 => Err(entries[1]
                    .key
                    .mistake(format!(
                        "`{}` stands beside the step `{}`",
                        entries[1].name, entries[0].name
                    ))
                    .with_hint(
                        "start each step with `- `, and indent a step's options under its name",
                    )),
                _ => Err(step.mistake("expected a step, such as `- read: data.csv`")),
            };
            if let Err(mistake) = done {
                chain.broken = true;
                if !self.mistakes.contains(&mistake) {
                    self.mistakes.push(mistake);
                }
            }
            if self.steps > MAX_STEPS {
                return;
            }
        }
    }

    fn step(&mut self, chain: &mut Chain, entry: &Entry, scope: &Scope<'_>) -> Result<()> {
        let node = &entry.value;
        let (mut step, inputs) = match entry.name.as_str() {
            "use" => return self.use_pipe(chain, node, scope),
            "join" => self.join(chain, entry, scope)?,
            "merge" => self.merge(chain, node, scope)?,
            "sql" => self.sql(chain, entry, scope)?,
            "read" => {
                let step = plain_step(entry, scope, self.operations)?;
                chain.start_over(entry)?;
                (step, Vec::new())
            }
            _ => (
                plain_step(entry, scope, self.operations)?,
                chain.input(entry)?,
            ),
        };
        scope.bind(&mut step)?;
        chain.rows = Some(Pipe::new(step, inputs, entry.key.location.clone()));
        Ok(())
    }

    /// `PIPE`, or `{pipe, with}`.
    fn use_pipe(&mut self, chain: &mut Chain, node: &Node, scope: &Scope<'_>) -> Result<()> {
        if !node.is_map() {
            return self.named(chain, &scope.text(node)?, node, scope);
        }
        let (grammar::Use { pipe, with }, mut inner) = (grammar::Use::of(node)?, scope.clone());
        for entry in with.map(Node::entries).transpose()?.unwrap_or_default() {
            if !self.mentioned.contains(entry.name.as_str()) {
                let unknown =
                    unknown_name("parameter", &entry.name, self.mentioned.iter().copied());
                return Err(unknown.at(&entry.key.location));
            }
            inner
                .bound
                .insert(entry.name.clone(), scope.value(&entry.name, &entry.value)?);
        }
        self.named(chain, &scope.text(pipe)?, pipe, &inner)
    }

    /// The rows of a named pipe with no steps above it. What is wrong with that need not be wrong where it is used.
    pub(crate) fn alone(&mut self, pipe: &Entry, scope: &Scope<'_>) -> Result<Pipe> {
        // A broken pipe is built again, for its mistake.
        self.built.retain(|_, (chain, _)| !chain.broken);
        let rows = self.other(&mut Chain::default(), &pipe.key, Some(&pipe.name), scope)?;
        match (self.mistakes.drain(..).next(), rows) {
            (None, Some(rows)) => Ok(rows),
            (mistake, _) => {
                Err(mistake.unwrap_or_else(|| pipe.key.mistake("this pipe has no rows")))
            }
        }
    }

    fn named(&mut self, chain: &mut Chain, name: &str, at: &Node, scope: &Scope<'_>) -> Result<()> {
        let found = find_name(
            "pipe",
            name,
            self.definitions.iter().map(|entry| entry.name.as_str()),
        );
        let definition = &self.definitions[found.map_err(|error| error.at(&at.location))?];
        let name = definition.name.as_str();
        if let Some(start) = self.open.iter().position(|open| *open == name) {
            return Err(at.mistake(format!(
                "pipes use each other in a cycle: {} → {name}",
                self.open[start..].join(" → ")
            )));
        }
        if self.open.len() >= MAX_NESTING {
            return Err(at.mistake(format!("pipes may use each other {MAX_NESTING} deep")));
        }
        let key = (name, format!("{:?}", scope.bound));
        let is_start = chain.rows.is_none() && chain.ended.is_empty() && !chain.broken;
        if let Some((built, used)) = self.built.get(&key).filter(|_| is_start) {
            *chain = built.clone();
            scope.used.borrow_mut().extend(used.iter().cloned());
            return Ok(());
        }
        let used_before = scope.used.take();
        self.open.push(name);
        self.extend(chain, &definition.value, scope);
        self.open.pop();
        if is_start {
            self.built
                .insert(key, (chain.clone(), scope.used.borrow().clone()));
        }
        scope.used.borrow_mut().extend(used_before);
        Ok(())
    }

    /// The rows of another pipe, given by name or as a list of steps; none after a mistake in it.
    fn other(
        &mut self,
        chain: &mut Chain,
        node: &Node,
        name: Option<&str>,
        scope: &Scope<'_>,
    ) -> Result<Option<Pipe>> {
        let mut other = Chain::default();
        match (name, &node.kind) {
            (Some(name), _) => self.named(&mut other, name, node, scope)?,
            (None, Kind::List(_)) => self.extend(&mut other, node, scope),
            (None, _) => self.use_pipe(&mut other, node, scope)?,
        }
        if other.rows.is_none() && !other.broken {
            return Err(node.mistake("this pipe has no steps"));
        }
        chain.broken |= other.broken;
        chain.ended.extend(other.ended);
        Ok(other.rows)
    }

    fn join(
        &mut self,
        chain: &mut Chain,
        entry: &Entry,
        scope: &Scope<'_>,
    ) -> Result<(Step, Vec<Pipe>)> {
        let grammar::Join {
            with,
            on,
            how,
            nulls,
            suffix,
        } = grammar::Join::of(&entry.value)?;
        let how: How = scope.decode_or_default(how)?;
        let mut join = match on {
            Some(on) if on.is_map() => Join::on_pairs(pairs(on, scope, |right| scope.text(right))?),
            _ => Join::on(scope.decode_or_default::<Vec<String>>(on)?),
        };
        (join.how, join.nulls) = (how, scope.decode_or_default(nulls)?);
        if let Some(suffix) = suffix {
            join.suffix = scope.text(suffix)?;
        }
        let mut inputs = chain.input(entry)?;
        inputs.extend(self.other(chain, with, None, scope)?);
        Ok((Step::Join(join), inputs))
    }

    /// `[PIPE…]`, or `{pipes, missing}`.
    fn merge(
        &mut self,
        chain: &mut Chain,
        node: &Node,
        scope: &Scope<'_>,
    ) -> Result<(Step, Vec<Pipe>)> {
        let grammar::Merge { pipes, missing } = if node.is_map() {
            grammar::Merge::of(node)?
        } else {
            grammar::Merge {
                pipes: node,
                missing: None,
            }
        };
        let pipes = pipes.items();
        if pipes.is_empty() {
            return Err(node.mistake("`merge` needs a list of pipes"));
        }
        let mut inputs = Vec::from_iter(chain.rows.clone());
        for pipe in pipes {
            inputs.extend(self.other(chain, pipe, None, scope)?);
        }
        Ok((Step::Merge(scope.decode_or_default(missing)?), inputs))
    }

    fn sql(
        &mut self,
        chain: &mut Chain,
        entry: &Entry,
        scope: &Scope<'_>,
    ) -> Result<(Step, Vec<Pipe>)> {
        let node = &entry.value;
        let query = Query::at(node.text()?, node.location.clone());
        let (mut tables, mut inputs, mut reads_input) = (Vec::new(), Vec::new(), false);
        for table in query.tables()? {
            let (Table::Named(name) | Table::Path(name)) = table.clone();
            let at = Node {
                kind: Kind::Scalar {
                    text: name.clone(),
                    quoted: true,
                },
                location: query.text().locate(&name),
            };
            match table {
                Table::Path(_) => inputs.push(Pipe::new(
                    Step::Read(Box::new(scope.text(&at)?.into())),
                    Vec::new(),
                    at.location,
                )),
                Table::Named(_) if name.eq_ignore_ascii_case("input") => {
                    reads_input = true;
                    inputs.extend(chain.input(entry)?);
                }
                Table::Named(_) => inputs.extend(self.other(chain, &at, Some(&name), scope)?),
            }
            tables.push(name);
        }
        if !reads_input {
            chain.start_over(entry)?;
        }
        Ok((Step::Sql { query, tables }, inputs))
    }
}

impl Chain {
    /// The rows that a step works on; none after a mistake above it.
    fn input(&self, step: &Entry) -> Result<Vec<Pipe>> {
        if self.rows.is_none() && !self.broken {
            let error = step
                .key
                .mistake(format!("`{}` has no rows to work on", step.name));
            return Err(error.with_hint("start with `read`, or `use` a pipe that does"));
        }
        Ok(Vec::from_iter(self.rows.clone()))
    }

    /// Makes way for a step that reads no rows from above, which must not be left unused.
    fn start_over(&mut self, step: &Entry) -> Result<()> {
        if !self.broken && self.rows.is_some() && !self.is_written() {
            let error = step.key.mistake(format!(
                "this `{}` would drop the rows of the steps above it",
                step.name
            ));
            return Err(error.with_hint(
                "`write` them first, or combine the two with `merge`, `join` or `FROM input`",
            ));
        }
        self.ended.extend(self.rows.take());
        Ok(())
    }

    /// Whether the last step is a write, or a trap below one.
    pub(crate) fn is_written(&self) -> bool {
        let mut upwards = std::iter::successors(self.rows.as_ref(), |pipe| pipe.inputs().first());
        upwards
            .find(|pipe| !matches!(pipe.step(), Step::Trap(_)))
            .is_some_and(|pipe| matches!(pipe.step(), Step::Write(_)))
    }
}
