//! `flumen show`.

use std::path::Path;

use flumen_cascade::Cascade;
use flumen_engine::{Engine, Settings};
use flumen_graph::{
    Error, ErrorKind, Flow, Location, Pipe, ReadOptions, Result, Source, Step, unknown_name,
};
use flumen_spec::read_step;

use super::preview::Preview;
use crate::cli::console::Console;
use crate::cli::project::Definition;
use crate::cli::{App, arguments};
use crate::words::{number, plural};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A flow, a pipe, or a file, folder, glob or URL
    #[arg(value_name = "FLOW|PIPE|FILE", value_hint = clap::ValueHint::AnyPath)]
    what: String,
    /// How many rows to show
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    rows: usize,
    #[command(flatten)]
    project: arguments::Project,
}

pub(super) fn show(app: App, arguments: &Arguments, console: &mut Console) -> Result<()> {
    let Arguments {
        what,
        rows,
        project,
    } = arguments;
    let Definition {
        settings,
        cascade,
        mut pipes,
        mistakes,
        texts,
    } = Definition::read(app.clone(), project);
    console.texts = texts;
    let flow = cascade.flows().iter().find(|flow| flow.name() == what);
    let pipe = match flow
        .and_then(|flow| flow.tails().last().cloned().map(Ok))
        .or_else(|| pipes.remove(what))
    {
        Some(pipe) => pipe?,
        // A pipeline file that is missing or broken is no reason not to look at a file.
        None if what == "-" || what.contains(['/', '.', '*']) || Path::new(what).exists() => {
            return show_file(app, arguments, console);
        }
        None => {
            console.fail_with(mistakes)?;
            let names = cascade
                .flows()
                .iter()
                .map(Flow::name)
                .chain(pipes.keys().map(String::as_str));
            return Err(unknown_name("flow, pipe or file", what, names));
        }
    };
    let engine = project.resources.engine(settings)?;
    let preview = Preview::of(&pipe, *rows, &|| cascade.start(&engine));
    print(
        preview.map_err(|error| with_writers(error, &pipe, &cascade, &engine))?,
        console,
    )
}

/// The path is relative to where the user stands, and not to the pipeline file.
fn show_file(app: App, arguments: &Arguments, console: &mut Console) -> Result<()> {
    let engine = arguments.project.resources.engine(Settings {
        services: app.services,
        ..Settings::default()
    })?;
    let (preview, layouts) = look_at(&arguments.what, arguments.rows, &engine)?;
    print(preview, console)?;
    for (file, options) in &layouts {
        let heading = if layouts.len() == 1 {
            "to read it this way:".into()
        } else {
            format!("as in {file}:")
        };
        console.say(format_args!(
            "{heading}\n  - {}",
            read_step(&arguments.what, options)?
        ));
    }
    Ok(())
}

/// The first rows at a path that the user typed, and each layout of its files with the first file that has it.
pub(in crate::cli) fn look_at(
    path: &str,
    rows: usize,
    engine: &Engine,
) -> Result<(Preview, Vec<(String, ReadOptions)>)> {
    let (source, location) = (
        Source::from(path),
        Location {
            file: "the command line".into(),
            line: 1,
            column: 1,
        },
    );
    let pipe = Pipe::new(Step::Read(Box::new(source.clone())), Vec::new(), location);
    let preview =
        Preview::of(&pipe, rows, &|| Ok(engine.start())).map_err(Error::without_location)?;
    let mut layouts: Vec<(String, ReadOptions)> = Vec::new();
    if !flumen_engine::is_standard_input(&source) {
        for (file, options) in engine.start().describe(&source)? {
            if layouts.iter().all(|(_, known)| *known != options) {
                layouts.push((file, options));
            }
        }
    }
    Ok((preview, layouts))
}

fn print(
    Preview {
        rows,
        is_whole,
        rows_trapped,
        notes,
    }: Preview,
    console: &Console,
) -> Result<()> {
    let count = match (is_whole, rows.shown as u64, rows.total as u64) {
        (false, shown, _) => format!(
            "the first {}; the rest was not read, and may widen a type",
            plural(shown, "row")
        ),
        (true, shown, total) if shown < total => {
            format!("the first {} of {}", number(shown), plural(total, "row"))
        }
        (true, _, total) => plural(total, "row"),
    };
    rows.print(console)?;
    console.say(count);
    console.notes(&notes);
    console.notes(
        (rows_trapped > 0)
            .then(|| format!("{} went to a trap", plural(rows_trapped, "bad row")))
            .as_slice(),
    );
    Ok(())
}

/// Says which flows would write the input that a pipe has failed to read.
fn with_writers(error: Error, pipe: &Pipe, cascade: &Cascade, engine: &Engine) -> Error {
    let reads = Pipe::upstream([pipe], |_| false)
        .into_iter()
        .filter(|read| Some(read.location()) == error.location());
    let reader = reads
        .filter(|read| matches!(read.step(), Step::Read(_)))
        .fold(Flow::new(""), Flow::tail);
    let with_reader = Cascade::new(cascade.flows().iter().cloned().chain([reader]));
    match with_reader
        .links(engine)
        .unwrap_or_default()
        .into_iter()
        .find(|(flow, _)| flow.name().is_empty())
    {
        Some((_, links)) if error.kind() == ErrorKind::Io && !links.needs.is_empty() => error
            .with_hint(format!(
                "build it first, with `flumen run {}`",
                links.needs.join(" ")
            )),
        _ => error,
    }
}
