//! The steps that name no other pipe.

use flumen_graph::{Aggregate, Code, Operations, Result, Sink, Source, Step, Trap, unknown_name};

use crate::grammar::{self, STEPS};
use crate::scope::{Scope, expr, named_exprs};
use crate::yaml::{Entry, Node};

pub(crate) fn plain_step(
    Entry {
        name,
        key,
        value: node,
    }: &Entry,
    scope: &Scope<'_>,
    operations: &Operations,
) -> Result<Step> {
    Ok(match name.as_str() {
        "read" => {
            let (path, options) = path_and_options(node)?;
            Step::Read(Box::new(Source {
                paths: scope.decode(path)?,
                options: scope.decode_or_default(options.as_ref())?,
            }))
        }
        "write" => {
            let (path, options) = path_and_options(node)?;
            Step::Write(Sink {
                path: scope.text(path)?,
                options: scope.decode_or_default(options.as_ref())?,
            })
        }
        "trap" if node.is_map() => Step::Trap(scope.decode(node)?),
        "trap" => Step::Trap(Trap::from(scope.text(path_and_options(node)?.0)?)),
        "filter" => Step::Filter(expr(node)?),
        "derive" => Step::Derive(named_exprs(node)?),
        "select" => Step::Select(scope.decode(node)?),
        "drop" => Step::Drop(scope.decode(node)?),
        "rename" => Step::Rename(pairs(node, scope, |value| scope.text(value))?),
        "cast" => Step::Cast(pairs(node, scope, |value| scope.field_type(value))?),
        "parse" => Step::Parse(scope.decode(node)?),
        "split" => Step::Split(scope.decode(node)?),
        "explode" => Step::Explode(scope.text(node)?),
        "unpivot" => Step::Unpivot(scope.decode(node)?),
        "distinct" => Step::Distinct(scope.decode(node)?),
        "sort" => Step::Sort(scope.decode(node)?),
        "limit" => Step::Limit(scope.decode(node)?),
        "command" => Step::Command(scope.decode(node)?),
        "assert" if node.is_map() => Step::Unique(scope.decode(grammar::Unique::of(node)?.unique)?),
        "assert" => Step::Assert(expr(node)?),
        "group" => {
            let grammar::Group { by, aggregate } = grammar::Group::of(node)?;
            let aggregates = aggregate.map(named_exprs).transpose()?.unwrap_or_default();
            let aggregates = aggregates
                .into_iter()
                .map(|(name, expr)| (name, Aggregate::Expr(expr)))
                .collect();
            Step::Group {
                by: scope.decode_or_default(by)?,
                aggregates,
            }
        }
        "top" => {
            let grammar::Top { count, by, order } = grammar::Top::of(node)?;
            let count = scope.decode(count)?;
            Step::Top {
                count,
                by: scope.decode_or_default(by)?,
                order: scope.decode_or_default(order)?,
            }
        }
        "crosstab" => {
            let grammar::Crosstab { by, column, value } = grammar::Crosstab::of(node)?;
            Step::Crosstab {
                by: scope.decode_or_default(by)?,
                column: scope.text(column)?,
                value: expr(value)?,
            }
        }
        "sample" => {
            let grammar::Sample { fraction, seed } = grammar::Sample::of(node)?;
            Step::Sample {
                fraction: scope.decode(fraction)?,
                seed: scope.decode_or_default(seed)?,
            }
        }
        "partition" => {
            let grammar::Partition { by, count } = grammar::Partition::of(node)?;
            Step::Partition {
                by: scope.decode_or_default(by)?,
                count: scope.decode_or_default(count)?,
            }
        }
        "apply" => apply(node, scope, operations)?,
        _ => return Err(unknown_name("step", name, STEPS.iter().copied()).at(&key.location)),
    })
}

/// `PATH`, or `{path, …}`.
fn path_and_options(node: &Node) -> Result<(&Node, Option<Node>)> {
    let (path, options) = if node.is_map() {
        let ([path], options) = node.split_off(["path"])?;
        (node.require("path", path)?, Some(options))
    } else {
        (node, None)
    };
    if path.items().is_empty() {
        Err(path.mistake("a path is missing here"))
    } else {
        Ok((path, options))
    }
}

pub(crate) fn pairs<T>(
    node: &Node,
    scope: &Scope<'_>,
    value: impl Fn(&Node) -> Result<T>,
) -> Result<Vec<(String, T)>> {
    let pair = |entry: &Entry| {
        if entry.value.is_null() {
            let cut = entry.name.contains(')');
            return Err(if cut {
                entry.unknown_key(&[])
            } else {
                entry.key.mistake(format!("`{}` has no value", entry.name))
            });
        }
        Ok((scope.text(&entry.key)?, value(&entry.value)?))
    };
    // A cut value is reported as that, and not as whatever its first half fails to be.
    node.entries()?
        .iter()
        .filter(|entry| entry.value.is_null())
        .try_for_each(|entry| pair(entry).map(drop))?;
    node.entries()?.iter().map(pair).collect()
}

/// `NAME`, or `{op, …}` with the operation's options; `by` and `order` make the groups of a Buffer.
fn apply(node: &Node, scope: &Scope<'_>, operations: &Operations) -> Result<Step> {
    if !node.is_map() {
        return Ok(Step::Each(
            operations
                .get(&scope.text(node)?, serde_json::json!({}))
                .map_err(|error| error.at(&node.location))?,
        ));
    }
    let ([name, by, order], options) = node.split_off(["op", "by", "order"])?;
    let name = node.require("op", name)?;
    let op = operations
        .get(&scope.text(name)?, scope.decode(&options)?)
        .map_err(|error| error.at(&name.location))?;
    match (op.code(), by.or(order)) {
        (Code::Buffer(_), _) => Ok(Step::Buffer {
            by: scope.decode_or_default(by)?,
            order: scope.decode_or_default(order)?,
            op,
        }),
        (_, Some(grouping)) => Err(grouping.mistake(format!(
            "`{op}` is no Buffer, so it takes neither `by` nor `order`"
        ))),
        (_, None) => Ok(Step::Each(op)),
    }
}
