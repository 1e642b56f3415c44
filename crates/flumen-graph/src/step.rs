//! The steps that a pipe can apply, and their one-line form for plans and messages.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::Serialize;

use crate::python::PythonStep;
use crate::{
    Command, Expr, FieldType, Join, MemoryRows, Missing, Op, Parse, PersistCache, Query, Sink,
    SortKey, Source, Split, SqlText, Trap, Unpivot,
};

/// How much of a step's arguments a message shows.
const BRIEF_CHARS: usize = 80;
/// The start of a query says little about it, so a message shows even less.
const BRIEF_QUERY_CHARS: usize = 40;

/// What a pipe does to its inputs. Each variant links to the method that makes it.
///
/// A step serialises to its meaning, without its location or the spacing of its SQL. Two steps that
/// serialise alike therefore compute the same rows from the same inputs.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    /// Reads files: [`Pipe::read`](crate::Pipe::read).
    Read(Box<Source>),
    /// Reads rows from memory: [`Pipe::from_rows`](crate::Pipe::from_rows).
    Rows(MemoryRows),
    /// Keeps some rows: [`Pipe::filter`](crate::Pipe::filter).
    Filter(Expr),
    /// Computes fields, each of which sees the earlier ones: [`Pipe::derive`](crate::Pipe::derive).
    Derive(Vec<(String, Expr)>),
    /// Keeps some fields: [`Pipe::select`](crate::Pipe::select).
    Select(Vec<String>),
    /// Removes fields: [`Pipe::drop`](crate::Pipe::drop).
    Drop(Vec<String>),
    /// Renames fields, as pairs of old and new: [`Pipe::rename`](crate::Pipe::rename).
    Rename(Vec<(String, String)>),
    /// Converts fields: [`Pipe::cast`](crate::Pipe::cast).
    Cast(Vec<(String, FieldType)>),
    /// Extracts fields from text: [`Pipe::parse`](crate::Pipe::parse).
    Parse(Parse),
    /// Makes a row of each token: [`Pipe::split`](crate::Pipe::split).
    Split(Split),
    /// Makes a row of each element of a list: [`Pipe::explode`](crate::Pipe::explode).
    Explode(String),
    /// Turns fields into rows: [`Pipe::unpivot`](crate::Pipe::unpivot).
    Unpivot(Unpivot),
    /// Applies the user's code to each row: [`Pipe::each`](crate::Pipe::each).
    Each(Op),
    /// Aggregates groups: [`GroupBy::every`](crate::GroupBy::every).
    Group {
        /// The group keys.
        by: Vec<String>,
        /// The name and definition of each new field.
        aggregates: Vec<(String, Aggregate)>,
    },
    /// Applies the user's code to each group: [`GroupBy::buffer`](crate::GroupBy::buffer).
    Buffer {
        /// The group keys.
        by: Vec<String>,
        /// The order of the rows within a group.
        order: Vec<SortKey>,
        /// The code, which is a [`Buffer`](crate::Buffer).
        op: Op,
    },
    /// Keeps the first rows of each group: [`GroupBy::top`](crate::GroupBy::top).
    Top {
        /// The number of rows to keep of each group.
        count: usize,
        /// The group keys.
        by: Vec<String>,
        /// The order of the rows within a group.
        order: Vec<SortKey>,
    },
    /// Removes duplicates: [`Pipe::distinct`](crate::Pipe::distinct).
    Distinct(Vec<String>),
    /// Pivots rows into fields: [`GroupBy::crosstab`](crate::GroupBy::crosstab).
    Crosstab {
        /// The group keys.
        by: Vec<String>,
        /// The field whose values name the new fields.
        column: String,
        /// The aggregate in each cell.
        value: Expr,
    },
    /// Joins two inputs: [`Pipe::join`](crate::Pipe::join).
    Join(Join),
    /// Concatenates the inputs: [`Pipe::merge`](crate::Pipe::merge).
    Merge(Missing),
    /// Sorts the rows: [`Pipe::sort`](crate::Pipe::sort).
    Sort(Vec<SortKey>),
    /// Keeps the first rows: [`Pipe::limit`](crate::Pipe::limit).
    Limit(usize),
    /// Keeps a random sample: [`Pipe::sample`](crate::Pipe::sample).
    Sample {
        /// The share of the rows to keep, from 0 to 1.
        fraction: f64,
        /// The seed, which decides which rows are kept.
        seed: u64,
    },
    /// Repartitions the rows: [`Pipe::partition`](crate::Pipe::partition).
    Partition {
        /// The partition keys. With none, the rows are spread evenly.
        by: Vec<String>,
        /// The number of partitions, or `None` for the engine's parallelism.
        count: Option<usize>,
    },
    /// Runs a query: [`Pipe::query`](crate::Pipe::query).
    Sql {
        /// The `SELECT`.
        query: Query,
        /// The name that the query uses for each input, in order.
        tables: Vec<String>,
    },
    /// Streams the rows through a program: [`Pipe::command`](crate::Pipe::command).
    Command(Command),
    /// Calls a Python function. A pipeline file or the Python package makes this step.
    Python(Box<PythonStep>),
    /// Checks a condition: [`Pipe::assert`](crate::Pipe::assert).
    Assert(Expr),
    /// Checks that a key is unique: [`Pipe::assert_unique`](crate::Pipe::assert_unique).
    Unique(Vec<String>),
    /// Checks that each key of the first input is among those of the second, as pairs of a field
    /// of each: [`Pipe::assert_in`](crate::Pipe::assert_in).
    References(Vec<(String, String)>),
    /// Catches bad rows: [`Pipe::trap`](crate::Pipe::trap).
    Trap(Trap),
    /// Writes the rows: [`Pipe::write`](crate::Pipe::write).
    Write(Sink),
    /// Caches the rows: [`Pipe::persist`](crate::Pipe::persist).
    Persist(PersistCache),
}

/// The definition of one field that is computed for each group.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aggregate {
    /// An expression over aggregate functions and the keys.
    Expr(Expr),
    /// An [`Aggregator`](crate::Aggregator).
    Op(Op),
}

impl Step {
    /// The step's expressions and queries.
    pub fn sql(&self) -> Vec<SqlText> {
        let mut texts = Vec::new();
        self.clone().visit_sql(&mut |text| texts.push(text.clone()));
        texts
    }

    /// The step's user-defined operations.
    pub fn ops(&self) -> Vec<Op> {
        let mut ops = Vec::new();
        self.clone().visit_ops(&mut |op| ops.push(op.clone()));
        ops
    }

    /// Calls `visit` on each of the step's expressions and queries.
    pub fn visit_sql(&mut self, visit: &mut dyn FnMut(&mut SqlText)) {
        match self {
            Self::Filter(expr) | Self::Assert(expr) | Self::Crosstab { value: expr, .. } => {
                visit(&mut expr.0)
            }
            Self::Derive(fields) => {
                for (_, expr) in fields {
                    visit(&mut expr.0);
                }
            }
            Self::Sql { query, .. } => visit(&mut query.0),
            Self::Group { aggregates, .. } => {
                for (_, aggregate) in aggregates {
                    if let Aggregate::Expr(expr) = aggregate {
                        visit(&mut expr.0);
                    }
                }
            }
            Self::Read(_)
            | Self::Rows(_)
            | Self::Select(_)
            | Self::Drop(_)
            | Self::Rename(_)
            | Self::Cast(_)
            | Self::Parse(_)
            | Self::Split(_)
            | Self::Explode(_)
            | Self::Unpivot(_)
            | Self::Each(_)
            | Self::Buffer { .. }
            | Self::Top { .. }
            | Self::Distinct(_)
            | Self::Join(_)
            | Self::Merge(_)
            | Self::Sort(_)
            | Self::Limit(_)
            | Self::Sample { .. }
            | Self::Partition { .. }
            | Self::Command(_)
            | Self::Python(_)
            | Self::Unique(_)
            | Self::References(_)
            | Self::Trap(_)
            | Self::Write(_)
            | Self::Persist(_) => {}
        }
    }

    pub(crate) fn visit_ops(&mut self, visit: &mut dyn FnMut(&mut Op)) {
        match self {
            Self::Each(op) | Self::Buffer { op, .. } => visit(op),
            Self::Group { aggregates, .. } => {
                for (_, aggregate) in aggregates {
                    if let Aggregate::Op(op) = aggregate {
                        visit(op);
                    }
                }
            }
            Self::Read(_)
            | Self::Rows(_)
            | Self::Filter(_)
            | Self::Derive(_)
            | Self::Select(_)
            | Self::Drop(_)
            | Self::Rename(_)
            | Self::Cast(_)
            | Self::Parse(_)
            | Self::Split(_)
            | Self::Explode(_)
            | Self::Unpivot(_)
            | Self::Top { .. }
            | Self::Distinct(_)
            | Self::Crosstab { .. }
            | Self::Join(_)
            | Self::Merge(_)
            | Self::Sort(_)
            | Self::Limit(_)
            | Self::Sample { .. }
            | Self::Partition { .. }
            | Self::Sql { .. }
            | Self::Command(_)
            | Self::Python(_)
            | Self::Assert(_)
            | Self::Unique(_)
            | Self::References(_)
            | Self::Trap(_)
            | Self::Write(_)
            | Self::Persist(_) => {}
        }
    }
}

impl Step {
    /// The step's name in a pipeline file.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Rows(_) => "rows",
            Self::Filter(_) => "filter",
            Self::Derive(_) => "derive",
            Self::Select(_) => "select",
            Self::Drop(_) => "drop",
            Self::Rename(_) => "rename",
            Self::Cast(_) => "cast",
            Self::Parse(_) => "parse",
            Self::Split(_) => "split",
            Self::Explode(_) => "explode",
            Self::Unpivot(_) => "unpivot",
            Self::Each(_) | Self::Buffer { .. } => "apply",
            Self::Group { .. } => "group",
            Self::Top { .. } => "top",
            Self::Distinct(_) => "distinct",
            Self::Crosstab { .. } => "crosstab",
            Self::Join(_) => "join",
            Self::Merge(_) => "merge",
            Self::Sort(_) => "sort",
            Self::Limit(_) => "limit",
            Self::Sample { .. } => "sample",
            Self::Partition { .. } => "partition",
            Self::Sql { .. } => "sql",
            Self::Command(_) => "command",
            Self::Assert(_) | Self::Unique(_) | Self::References(_) => "assert",
            Self::Python(_) => "python",
            Self::Trap(_) => "trap",
            Self::Write(_) => "write",
            Self::Persist(_) => "persist",
        }
    }

    /// Whether the step is one of the forms of `assert`.
    pub fn is_assertion(&self) -> bool {
        matches!(
            self,
            Self::Assert(_) | Self::Unique(_) | Self::References(_)
        )
    }

    /// The step's arguments in a few words, and then the parameters that those leave out.
    fn brief_details(&self) -> String {
        let mut brief = match self {
            Self::Sql { query, .. } => match query.file() {
                Some(file) => file.to_owned(),
                None => shortened(self.details(), BRIEF_QUERY_CHARS),
            },
            _ => shortened(self.details(), BRIEF_CHARS),
        };
        let texts = self.sql();
        let params = texts.iter().flat_map(SqlText::placeholders);
        let mut left_out: BTreeSet<String> = params.map(|name| format!("${name}")).collect();
        left_out.retain(|param| !brief.contains(param));
        if !left_out.is_empty() {
            brief += &format!(" with {}", comma_separated(left_out));
        }
        brief
    }

    /// The step's arguments, as they follow its name in a plan.
    fn details(&self) -> String {
        match self {
            Self::Read(source) => source.name(),
            Self::Rows(_) | Self::Merge(_) | Self::Persist(_) => String::new(),
            Self::Filter(expr) | Self::Assert(expr) => expr.to_string(),
            Self::Derive(fields) => format_pairs(fields, " = "),
            Self::Select(fields) | Self::Drop(fields) | Self::Distinct(fields) => {
                comma_separated(fields)
            }
            Self::Rename(names) => format_pairs(names, " to "),
            Self::Cast(types) => format_pairs(types, " to "),
            Self::Parse(parse) => parse.field.clone(),
            Self::Split(split) => format!("{} as {}", split.field, split.token),
            Self::Explode(field) => field.clone(),
            Self::Unpivot(unpivot) => match (&unpivot.fields, &unpivot.except) {
                (Some(fields), _) => comma_separated(fields),
                (None, except) => format!("all but {}", comma_separated(except.iter().flatten())),
            },
            Self::Each(op) => op.to_string(),
            Self::Group { by, aggregates } => {
                format!("{}{}", format_pairs(aggregates, " = "), by_clause(by))
            }
            Self::Buffer { by, op, .. } => format!("{op}{}", by_clause(by)),
            Self::Top { count, by, order } => format!(
                "{count} in order of {}{}",
                comma_separated(order),
                by_clause(by)
            ),
            Self::Crosstab { by, column, value } => {
                format!("{value} per {column}{}", by_clause(by))
            }
            Self::Join(join) => {
                let how = format!("{:?}", join.how).to_lowercase();
                if join.on.is_empty() {
                    how
                } else {
                    format!("{how} on {}", format_pairs(&join.on, " = "))
                }
            }
            Self::Sort(order) => comma_separated(order),
            Self::Limit(count) => count.to_string(),
            Self::Sample { fraction, .. } => fraction.to_string(),
            Self::Partition { by, count } => format!("{}{}", comma_separated(count), by_clause(by)),
            Self::Sql { query, .. } => query.text().to_string(),
            Self::Command(command) => command.run.join(" "),
            Self::Python(python) => {
                let keys = python.by.as_deref().unwrap_or_default();
                format!("{}{}", python.function.name, by_clause(keys))
            }
            Self::Unique(fields) => format!("unique {}", comma_separated(fields)),
            Self::References(keys) => format!("in, on {}", format_pairs(keys, " = ")),
            Self::Trap(trap) => trap.path.clone(),
            Self::Write(sink) => sink.name(),
        }
    }
}

/// Writes the step briefly, for messages. `{:#}` writes all of it, for plans.
impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details = if f.alternate() {
            self.details()
        } else {
            self.brief_details()
        };
        f.write_str(format!("{} {}", self.name(), details.trim()).trim_end())
    }
}

impl Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expr(expr) => expr.fmt(f),
            Self::Op(op) => op.fmt(f),
        }
    }
}

/// Cuts a text of over `max_chars` characters, between words if it can.
fn shortened(text: String, max_chars: usize) -> String {
    let Some((limit, _)) = text.char_indices().nth(max_chars) else {
        return text;
    };
    let end = text[..limit].rfind(' ').unwrap_or(limit);
    format!("{} …", &text[..end])
}

fn comma_separated(items: impl IntoIterator<Item: Display>) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(", ")
}

fn format_pairs(pairs: &[(String, impl Display)], separator: &str) -> String {
    let texts = pairs
        .iter()
        .map(|(left, right)| format!("{left}{separator}{right}"));
    comma_separated(texts)
}

fn by_clause(keys: &[String]) -> String {
    if keys.is_empty() {
        String::new()
    } else {
        format!(" by {}", comma_separated(keys))
    }
}
