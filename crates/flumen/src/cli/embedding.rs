//! Parts of the command line, for a binding to another language such as the Python package.

use askama::Template;
use clap::{Args, Command, FromArgMatches};
use flumen_cascade::Cascade;
use flumen_engine::Engine;
use flumen_exec::{Explanation, Settings};
use flumen_graph::{Error, Pipe, Result};

use super::args::EngineArgs;
use super::commands::last_run_page;
use super::preview::Preview;
use super::project::OpenProject;
use super::table::TextTableColumn;
use crate::picture::{Diagram, SvgImage};

/// Changes `settings` by flags such as `--memory=2GiB` and `--cluster=local:2`.
pub fn apply_flags(flags: &[String], settings: &mut Settings) -> Result<()> {
    let command = EngineArgs::augment_args(Command::new("flumen").no_binary_name(true));
    let matches = command.try_get_matches_from(flags);
    let args = matches.and_then(|matches| EngineArgs::from_arg_matches(&matches));
    let args = args.map_err(|error| {
        // The lines after the first point to `--help`.
        let text = error.to_string();
        let first_line = text.lines().next().unwrap_or_default();
        Error::mistake(first_line.trim_start_matches("error: "))
    })?;
    args.apply(settings)
}

/// One field of some rows, for people to read.
pub struct TextColumn {
    /// The field's name.
    pub name: String,
    /// The field's type, as the manual spells it.
    pub type_name: String,
    /// Whether the values are numbers.
    pub is_number: bool,
    /// The values.
    pub values: Vec<String>,
}

/// Up to `count` rows of a pipe as `flumen show` gets them, and the number of all its rows if all
/// of its input was read.
pub fn first_rows(
    pipe: &Pipe,
    count: usize,
    engine: &Engine,
) -> Result<(Vec<TextColumn>, Option<usize>)> {
    let preview = Preview::new(pipe, count, &|| Ok(engine.start()))?;
    let total_rows = preview.is_complete.then_some(preview.table.total_rows);
    let convert = |column: TextTableColumn| TextColumn {
        name: column.name,
        type_name: column.type_name,
        is_number: column.is_number,
        values: column.values,
    };
    let columns = preview.table.columns.into_iter().map(convert);
    Ok((columns.collect(), total_rows))
}

/// A flow's steps beside its stages, as SVG.
pub fn plan_picture(flow: &Explanation) -> Result<String> {
    let diagrams = vec![
        Diagram::of_steps(&flow.name, &flow.steps),
        Diagram::of_stages(&flow.name, &flow.stages),
    ];
    let svg = SvgImage::standalone(&[diagrams]).render();
    svg.map_err(Error::internal)
}

/// The last run of a cascade, as the page that `flumen report` writes.
pub fn report_page(cascade: Cascade, engine: Engine) -> Result<String> {
    last_run_page(&OpenProject { engine, cascade })
}
