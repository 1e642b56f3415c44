//! The pipelines that `flumen init` writes: a fixed sample, or one made for the user's own data.

use std::collections::HashSet;

use flumen_engine::Engine;
use flumen_graph::{Error, ReadOptions, Result, sql_name};
use flumen_spec::{read_step, yaml_text, yaml_value};
use flumen_taps::Address;

use super::preview::PathPreview;
use super::project::DEFAULT_FILE;
use super::table::TextTableColumn;
use crate::format::printable;

pub(super) const SAMPLE_PIPELINE: &str = include_str!("starter/flumen.yaml");
/// The path and the content of each file that the sample pipeline reads.
pub(super) const SAMPLE_DATA: [(&str, &str); 2] = [
    ("sales/2025-01.csv", include_str!("starter/2025-01.csv")),
    ("sales/2025-02.csv", include_str!("starter/2025-02.csv")),
];

/// Enough rows to see which fields have repeated values.
const SAMPLED_ROWS: usize = 200;
const MAX_LISTED_FIELDS: usize = 50;
const MAX_AVERAGES: usize = 3;

/// A pipeline with a pipe that reads `path`, a flow that copies the rows to Parquet, and a flow
/// that summarises them.
pub(super) fn pipeline_for(path: &str, engine: &Engine) -> Result<String> {
    let resolve = |path: &str| Address::parse(path, &engine.settings().folder);
    let pattern = resolve(path)?;
    let would_read = |file: &str| Ok::<_, Error>(pattern.covers(&resolve(file)?, false));
    if path == "-" || would_read(DEFAULT_FILE)? {
        return Err(Error::mistake(format!(
            "`{path}` cannot be the source of a project in this folder"
        ))
        .with_hint("name a file, a subfolder, or a glob such as '*.csv'"));
    }
    let preview = PathPreview::new(path, SAMPLED_ROWS, engine)?.preview;
    let columns = preview.table.columns;
    if columns.is_empty() {
        return Err(Error::data(format!("`{path}` has no fields"))
            .with_hint("start from a file with a header or some rows"));
    }
    // The source must not read the outputs. Globs and folders skip a name that starts with `_`.
    let out = if would_read("out/rows.parquet")? || would_read("out/summary.csv")? {
        "_out"
    } else {
        "out"
    };
    let read = read_step(path, &ReadOptions::default())?;
    let fields = field_comments(&columns);
    let group = group_options(&columns);
    Ok(format!(
        "\
pipes:
  # Its fields, as far as its first rows show:
{fields}  data:
    - {read}

flows:
  rows:
    - use: data
    - write: {out}/rows.parquet

  summary:
    - use: data
    - group:
{group}    - write: {out}/summary.csv
"
    ))
}

/// Comment lines that list the fields and their types.
fn field_comments(columns: &[TextTableColumn]) -> String {
    let mut lines = String::new();
    for column in columns.iter().take(MAX_LISTED_FIELDS) {
        // Some YAML parsers would end the comment at one of Unicode's line separators.
        let name = printable(&column.name).replace(['\u{2028}', '\u{2029}'], " ");
        lines += &format!("  #   {name}: {}\n", column.type_name);
    }
    if columns.len() > MAX_LISTED_FIELDS {
        lines += &format!("  #   and {} more\n", columns.len() - MAX_LISTED_FIELDS);
    }
    lines
}

/// The options of a plausible `group` step. The key is the first text field whose values repeat.
/// The aggregates are a count, and the averages of the first few numbers that are not ids.
fn group_options(columns: &[TextTableColumn]) -> String {
    let key = columns
        .iter()
        .find(|column| column.type_name == "text" && has_repeats(&column.values));
    let aggregate_line = |mut name: String, expression: &str| {
        if key.is_some_and(|key| key.name == name) {
            name.push_str("_2");
        }
        let name = yaml_value(&name);
        format!("          {name}: {}\n", yaml_value(expression))
    };

    let mut lines = String::new();
    if let Some(key) = key {
        lines += &format!("        by: [{}]\n", yaml_text(&key.name));
    }
    lines += "        aggregate:\n";
    lines += &aggregate_line("rows".into(), "count(*)");
    let measures = columns
        .iter()
        .filter(|column| column.is_number && !looks_like_id(&column.name));
    for column in measures.take(MAX_AVERAGES) {
        let average = format!("avg({})", sql_name(&column.name));
        lines += &aggregate_line(format!("mean_{}", column.name), &average);
    }
    lines
}

fn has_repeats(values: &[String]) -> bool {
    values.iter().collect::<HashSet<_>>().len() < values.len()
}

/// Whether the last word of a name is `id`, as in `order_id` or `Order ID`.
fn looks_like_id(name: &str) -> bool {
    name.to_lowercase().rsplit([' ', '_']).next() == Some("id")
}
