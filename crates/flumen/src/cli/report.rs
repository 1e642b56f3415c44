//! `flumen report`.

use std::io::Write;
use std::path::{Path, PathBuf};

use flumen_graph::{Error, Pipe, Result};
use flumen_taps::Address;

use super::console::{Console, Tone};
use super::look::Preview;
use super::output::print;
use super::project::Project;
use super::{App, arguments};
use crate::page;

const TRAPPED_ROWS: usize = 10;
/// A record can be megabytes long.
const MAX_COLUMNS: usize = 500;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The page to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "flumen-report.html")]
    output: PathBuf,
    #[command(flatten)]
    project: arguments::Project,
}

pub(super) fn report(app: App, arguments: &Arguments, console: &mut Console) -> Result<()> {
    let Project {
        engine, cascade, ..
    } = Project::open(app, &arguments.project, console)?;
    let none = || Error::io("there is no run to report on").with_hint("make one with `flumen run`");
    let run = cascade.last_run(&engine)?.ok_or_else(none)?;
    let read_trap = |path: &str| {
        let rows = Preview::of(&Pipe::read(path), TRAPPED_ROWS, &|| cascade.start(&engine))?.rows;
        let cut = |value: &String| console::truncate_str(value, MAX_COLUMNS, "…").into_owned();
        Ok((0..rows.shown)
            .map(|row| {
                rows.fields
                    .iter()
                    .map(|field| cut(&field.values[row]))
                    .collect()
            })
            .collect())
    };
    let title = engine
        .settings()
        .folder
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let page = page::render(&title, &run, &read_trap)?;
    if arguments.output == Path::new("-") {
        return print(|output| Ok(output.write_all(page.as_bytes())?));
    }

    let (taps, shown) = (
        &engine.settings().services.taps,
        arguments.output.display().to_string(),
    );
    let address = Address::parse(&shown, Path::new("."))?;
    if taps
        .stat(&address)?
        .is_some_and(|file| !taps.open(&file).is_ok_and(|old| page::is_ours(&*old)))
    {
        return Err(
            Error::mistake(format!("`{shown}` exists, and is not a report"))
                .with_hint("name another file with `-o`"),
        );
    }
    taps.write(&address, page.as_bytes())?;
    console.announce(Tone::Good, "wrote", shown);
    Ok(())
}
