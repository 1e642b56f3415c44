//! `flumen sql`.

use std::io::IsTerminal;

use flumen_engine::{Batches, Settings};
use flumen_graph::{Location, Pipe, Query, Result, Sink, Value, WriteOptions};
use flumen_schemes::Piece;

use super::table::Rows;
use crate::Actions;
use crate::cli::App;
use crate::cli::arguments::{Resources, parameter};
use crate::cli::console::Console;
use crate::cli::output::print;
use crate::words::{number, plural};

/// A terminal gets no more rows than this.
const MAX_SHOWN: usize = 1000;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A SELECT; FROM '-' reads standard input
    query: String,
    /// The file or folder to write [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<String>,
    /// The format to write, such as jsonl or csv.gz [default: by the path; a table on a terminal; else csv]
    #[arg(long)]
    format: Option<String>,
    /// Gives $NAME a value, whose type is guessed
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = parameter)]
    params: Vec<(String, String)>,
    #[command(flatten)]
    resources: Resources,
}

pub(super) fn sql(app: App, arguments: Arguments, console: &mut Console) -> Result<()> {
    let location = Location {
        file: "query".into(),
        line: 1,
        column: 1,
    };
    console
        .texts
        .insert(location.file.to_string(), arguments.query.clone());
    let engine = arguments.resources.engine(Settings {
        services: app.services,
        ..Settings::default()
    })?;
    let rows = Pipe::query(Query::at(&arguments.query, location.clone()), []);
    let rows = arguments.params.iter().fold(rows, |rows, (name, text)| {
        rows.bind(name, Value::guess(text))
    });
    let options = WriteOptions {
        format: arguments.format,
        ..WriteOptions::default()
    };

    if let Some(path) = arguments.output.filter(|path| path != "-") {
        let written = Pipe::new(
            flumen_graph::Step::Write(Sink::new(path, options)),
            vec![rows],
            location,
        );
        console.notes(&written.run(&engine)?.notes);
        return Ok(());
    }
    let schemes = &engine.settings().services.schemes;
    let format = schemes.format(
        if options.format.is_some() {
            "-"
        } else {
            "-.csv"
        },
        &options,
    )?;
    let (built, mut batches) = engine.start().collect(&rows)?;
    console.notes(&built.summary.notes);
    if options.format.is_none() && std::io::stdout().is_terminal() {
        return show_table(batches, console);
    }
    schemes.check_schema(&format, batches.schema())?;
    print(|output| {
        let mut writer = schemes.writer(
            &format,
            batches.schema().clone(),
            Piece::Whole,
            Box::new(output.clone()),
        )?;
        batches.try_for_each(|rows| writer.write(&rows?))?;
        writer.finish()
    })
}

fn show_table(batches: Batches, console: &Console) -> Result<()> {
    let rows = Rows::first(MAX_SHOWN, batches)?;
    let (shown, total) = (rows.shown as u64, rows.total as u64);
    rows.print(console)?;
    if total > shown {
        console.say(format_args!(
            "the first {} of {}; `-o` or a pipe gets them all",
            number(shown),
            plural(total, "row")
        ));
    }
    Ok(())
}
