//! Reading the steps that refer to no other pipe.

use flumen_graph::{
    Aggregate, Code, Command, Operations, ReadOptions, Result, Sink, Source, Step, Trap,
    unknown_name,
};

use crate::decode::{decode, decode_field_type, decode_or_default, decode_pairs};
use crate::expressions::{read_expr, read_named_exprs};
use crate::grammar::{
    CrosstabKeys, GroupKeys, PartitionKeys, STEP_NAMES, SampleKeys, TopKeys, UniqueKeys,
};
use crate::scope::ParamScope;
use crate::yaml::{YamlEntry, YamlNode};

pub(crate) fn read_simple_step(
    entry: &YamlEntry,
    scope: &ParamScope<'_>,
    operations: &Operations,
) -> Result<Step> {
    let YamlEntry {
        name,
        key,
        value: node,
    } = entry;
    Ok(match name.as_str() {
        "read" => {
            let (path, options) = path_and_options(node)?;
            Step::Read(Box::new(Source {
                paths: decode(scope, path)?,
                options: read_options(options.as_ref(), scope)?,
            }))
        }
        "write" => Step::Write(read_sink(node, scope)?),
        "trap" if node.is_map() => Step::Trap(decode(scope, node)?),
        "trap" => {
            let (path, _) = path_and_options(node)?;
            Step::Trap(Trap::from(scope.text(path)?))
        }
        "filter" => Step::Filter(read_expr(node)?),
        "derive" => Step::Derive(read_named_exprs(node)?),
        "select" => Step::Select(decode(scope, node)?),
        "drop" => Step::Drop(decode(scope, node)?),
        "rename" => Step::Rename(decode_pairs(scope, node, |value| scope.text(value))?),
        "cast" => Step::Cast(decode_pairs(scope, node, |value| {
            decode_field_type(scope, value)
        })?),
        "parse" => Step::Parse(decode(scope, node)?),
        "split" => Step::Split(decode(scope, node)?),
        "explode" => Step::Explode(scope.text(node)?),
        "unpivot" => Step::Unpivot(decode(scope, node)?),
        "distinct" => Step::Distinct(decode(scope, node)?),
        "sort" => Step::Sort(decode(scope, node)?),
        "limit" => Step::Limit(decode(scope, node)?),
        "command" => {
            let command: Command = decode(scope, node)?;
            scope.check_no_secret_in(&command.run, node)?;
            Step::Command(command)
        }
        "assert" if node.is_map() => Step::Unique(decode(scope, UniqueKeys::read(node)?.unique)?),
        "assert" => Step::Assert(read_expr(node)?),
        "group" => {
            let GroupKeys { by, aggregate } = GroupKeys::read(node)?;
            let aggregates = aggregate
                .map(read_named_exprs)
                .transpose()?
                .unwrap_or_default();
            let aggregates = aggregates
                .into_iter()
                .map(|(name, expr)| (name, Aggregate::Expr(expr)))
                .collect();
            Step::Group {
                by: decode_or_default(scope, by)?,
                aggregates,
            }
        }
        "top" => {
            let TopKeys { count, by, order } = TopKeys::read(node)?;
            let count = decode(scope, count)?;
            Step::Top {
                count,
                by: decode_or_default(scope, by)?,
                order: decode_or_default(scope, order)?,
            }
        }
        "crosstab" => {
            let CrosstabKeys { by, column, value } = CrosstabKeys::read(node)?;
            Step::Crosstab {
                by: decode_or_default(scope, by)?,
                column: scope.text(column)?,
                value: read_expr(value)?,
            }
        }
        "sample" => {
            let SampleKeys { fraction, seed } = SampleKeys::read(node)?;
            Step::Sample {
                fraction: decode(scope, fraction)?,
                seed: decode_or_default(scope, seed)?,
            }
        }
        "partition" => {
            let PartitionKeys { by, count } = PartitionKeys::read(node)?;
            Step::Partition {
                by: decode_or_default(scope, by)?,
                count: decode_or_default(scope, count)?,
            }
        }
        "apply" => read_apply(node, scope, operations)?,
        _ => {
            let known = STEP_NAMES.iter().copied();
            return Err(unknown_name("step", name, known).at(&key.location));
        }
    })
}

pub(crate) fn read_sink(node: &YamlNode, scope: &ParamScope<'_>) -> Result<Sink> {
    let (path, options) = path_and_options(node)?;
    Ok(Sink {
        path: scope.text(path)?,
        options: decode_or_default(scope, options.as_ref())?,
    })
}

/// Splits `PATH` or `{path, …}` into the path and the other options.
fn path_and_options(node: &YamlNode) -> Result<(&YamlNode, Option<YamlNode>)> {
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

/// Reads the options of `read`. A parameter in its `query` is a value, and not more of its text.
fn read_options(node: Option<&YamlNode>, scope: &ParamScope<'_>) -> Result<ReadOptions> {
    let Some(node) = node else {
        return Ok(ReadOptions::default());
    };
    let ([query], others) = node.split_off(["query"])?;
    Ok(ReadOptions {
        query: query.map(|query| scope.database_query(query)).transpose()?,
        ..decode(scope, &others)?
    })
}

/// Reads `NAME`, or `{op, …}` with the operation's options. For a Buffer, the keys `by` and `order`
/// define the groups.
fn read_apply(node: &YamlNode, scope: &ParamScope<'_>, operations: &Operations) -> Result<Step> {
    if !node.is_map() {
        let op = operations
            .get(&scope.text(node)?, serde_json::json!({}))
            .map_err(|error| error.at(&node.location))?;
        return Ok(Step::Each(op));
    }
    let ([name, by, order], options) = node.split_off(["op", "by", "order"])?;
    let name = node.require("op", name)?;
    let op = operations
        .get(&scope.text(name)?, decode(scope, &options)?)
        .map_err(|error| error.at(&name.location))?;
    if let Code::Buffer(_) = op.code() {
        return Ok(Step::Buffer {
            by: decode_or_default(scope, by)?,
            order: decode_or_default(scope, order)?,
            op,
        });
    }
    if let Some(grouping) = by.or(order) {
        return Err(grouping.mistake(format!(
            "`{op}` is no Buffer, so it takes neither `by` nor `order`"
        )));
    }
    Ok(Step::Each(op))
}
