//! Steps in a line each, for plans and messages.

use std::fmt::{self, Display};

use super::{Aggregate, Step};

impl Step {
    /// Its name in a pipeline file.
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
            Self::Assert(_) | Self::Unique(_) => "assert",
            Self::Trap(_) => "trap",
            Self::Write(_) => "write",
            Self::Persist(_) => "persist",
        }
    }

    fn details(&self) -> String {
        match self {
            Self::Read(source) => list(&source.paths),
            Self::Rows(_) | Self::Merge(_) | Self::Persist(_) => String::new(),
            Self::Filter(expr) | Self::Assert(expr) => expr.to_string(),
            Self::Derive(fields) => pairs(fields, " = "),
            Self::Select(fields) | Self::Drop(fields) | Self::Distinct(fields) => list(fields),
            Self::Rename(names) => pairs(names, " to "),
            Self::Cast(types) => pairs(types, " to "),
            Self::Parse(parse) => parse.field.clone(),
            Self::Split(split) => format!("{} as {}", split.field, split.token),
            Self::Explode(field) => field.clone(),
            Self::Unpivot(unpivot) => match (&unpivot.fields, &unpivot.except) {
                (Some(fields), _) => list(fields),
                (None, except) => format!("all but {}", list(except.iter().flatten())),
            },
            Self::Each(op) => op.to_string(),
            Self::Group {
                by: keys,
                aggregates,
            } => format!("{}{}", pairs(aggregates, " = "), by(keys)),
            Self::Buffer { by: keys, op, .. } => format!("{op}{}", by(keys)),
            Self::Top {
                count,
                by: keys,
                order,
            } => format!("{count} in order of {}{}", list(order), by(keys)),
            Self::Crosstab {
                by: keys,
                column,
                value,
            } => format!("{value} per {column}{}", by(keys)),
            Self::Join(join) => {
                let how = format!("{:?}", join.how).to_lowercase();
                if join.on.is_empty() {
                    how
                } else {
                    format!("{how} on {}", pairs(&join.on, " = "))
                }
            }
            Self::Sort(order) => list(order),
            Self::Limit(count) => count.to_string(),
            Self::Sample { fraction, .. } => fraction.to_string(),
            Self::Partition { by: keys, count } => format!("{}{}", list(count), by(keys)),
            Self::Sql { query, .. } => query.text().to_string(),
            Self::Command(command) => command.run.join(" "),
            Self::Unique(fields) => format!("unique {}", list(fields)),
            Self::Trap(trap) => trap.path.clone(),
            Self::Write(sink) => sink.path.clone(),
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.name(), self.details().trim()).trim_end())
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

fn list(items: impl IntoIterator<Item: Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

fn pairs(pairs: &[(String, impl Display)], between: &str) -> String {
    list(
        pairs
            .iter()
            .map(|(left, right)| format!("{left}{between}{right}")),
    )
}

fn by(keys: &[String]) -> String {
    if keys.is_empty() {
        String::new()
    } else {
        format!(" by {}", list(keys))
    }
}
