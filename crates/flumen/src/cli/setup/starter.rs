//! The pipelines that a project starts with.

use std::collections::HashSet;

use flumen_engine::Engine;
use flumen_graph::{Error, ReadOptions, Result, sql_name};
use flumen_spec::{read_step, yaml_text, yaml_value};
use flumen_taps::Address;

use crate::cli::look::{Field, look_at};
use crate::cli::project::DEFAULT_FILE;
use crate::words::printable;

pub(super) const SAMPLE: &str = include_str!("starter/flumen.yaml");
pub(super) const SAMPLE_DATA: [(&str, &str); 2] = [
    ("sales/2025-01.csv", include_str!("starter/2025-01.csv")),
    ("sales/2025-02.csv", include_str!("starter/2025-02.csv")),
];

/// Enough to see which fields repeat.
const ROWS_SEEN: usize = 200;
const MAX_LISTED: usize = 50;
const MAX_AVERAGES: usize = 3;

/// A pipe that reads `path`, a flow that copies it to Parquet, and one that sums it up.
pub(super) fn for_path(path: &str, engine: &Engine) -> Result<String> {
    let address = |path: &str| Address::parse(path, &engine.settings().folder);
    let pattern = address(path)?;
    if path == "-" || pattern.covers(&address(DEFAULT_FILE)?, false) {
        return Err(Error::mistake(format!(
            "`{path}` cannot be the source of a project in this folder"
        ))
        .with_hint("name a file, a subfolder, or a glob such as '*.csv'"));
    }
    let fields = look_at(path, ROWS_SEEN, engine)?.0.rows.fields;
    if fields.is_empty() {
        return Err(Error::data(format!("`{path}` has no fields"))
            .with_hint("start from a file with a header or some rows"));
    }
    // Globs and folders skip a name that starts with `_`.
    let reads_out = [address("out/rows.parquet")?, address("out/summary.csv")?]
        .iter()
        .any(|sink| pattern.covers(sink, false));
    let out = if reads_out { "_out" } else { "out" };
    let (read, listed, group) = (
        read_step(path, &ReadOptions::default())?,
        listed(&fields),
        group(&fields),
    );
    Ok(format!(
        "\
pipes:
  # Its fields, as far as its first rows show:
{listed}  data:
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

fn listed(fields: &[Field]) -> String {
    let line = |field: &Field| {
        format!(
            "  #   {}: {}\n",
            printable(&field.name).replace(['\u{2028}', '\u{2029}'], " "),
            field.type_name
        )
    };
    let more = (fields.len() > MAX_LISTED)
        .then(|| format!("  #   and {} more\n", fields.len() - MAX_LISTED));
    fields
        .iter()
        .take(MAX_LISTED)
        .map(line)
        .chain(more)
        .collect()
}

/// By the first text field whose values repeat, with the averages of the first numbers that are not ids.
fn group(fields: &[Field]) -> String {
    let repeats =
        |field: &&Field| field.values.iter().collect::<HashSet<_>>().len() < field.values.len();
    let key = fields
        .iter()
        .filter(|field| field.type_name == "text")
        .find(repeats);
    let by = key
        .map(|key| format!("        by: [{}]\n", yaml_text(&key.name)))
        .unwrap_or_default();
    let is_id = |field: &Field| field.name.to_lowercase().rsplit([' ', '_']).next() == Some("id");
    let averages = fields
        .iter()
        .filter(|field| field.is_number && !is_id(field))
        .take(MAX_AVERAGES);
    let averages = averages.map(|field| {
        (
            format!("mean_{}", field.name),
            format!("avg({})", sql_name(&field.name)),
        )
    });
    let aggregates = [("rows".into(), "count(*)".into())]
        .into_iter()
        .chain(averages)
        .map(|(mut name, value): (String, String)| {
            if key.is_some_and(|key| key.name == name) {
                name.push_str("_2");
            }
            format!("          {}: {}\n", yaml_value(&name), yaml_value(&value))
        });
    format!("{by}        aggregate:\n{}", aggregates.collect::<String>())
}
