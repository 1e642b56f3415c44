//! `flumen report`: writes the last run as an HTML page.

use std::path::Path;

use console::truncate_str;
use flumen_graph::{Error, Pipe, Result};
use flumen_taps::{Address, Taps};

use crate::cli::args::ReportArgs;
use crate::cli::config::AppConfig;
use crate::cli::console::{Console, MessageStyle};
use crate::cli::output::print_bytes;
use crate::cli::preview::Preview;
use crate::cli::project::OpenProject;
use crate::page::{self, TrapSample};

const MAX_TRAPPED_ROWS: usize = 10;
/// A trapped record can be megabytes long, so values are cut to this many columns.
const MAX_VALUE_WIDTH: usize = 500;

pub(in crate::cli) fn report(
    app: &AppConfig,
    args: &ReportArgs,
    console: &mut Console,
) -> Result<()> {
    let project = OpenProject::open(app, &args.project, console)?;
    let html = last_run_page(&project)?;

    if args.output == Path::new("-") {
        return print_bytes(html.as_bytes());
    }
    let path = args.output.display().to_string();
    write_page(&project.engine.settings().services.taps, &path, &html)?;
    console.status(MessageStyle::Success, "wrote", path);
    Ok(())
}

pub(in crate::cli) fn last_run_page(project: &OpenProject) -> Result<String> {
    let Some(run) = project.cascade.last_run(&project.engine)? else {
        let error = Error::io("there is no run to report on");
        return Err(error.with_hint("make one with `flumen run`"));
    };
    let folder = &project.engine.settings().folder;
    let title = folder.file_name().unwrap_or_default().to_string_lossy();
    page::render(&title, &run, &|path| sample_trap(project, path))
}

/// Reads the first rows of a trap's file.
fn sample_trap(project: &OpenProject, path: &str) -> Result<TrapSample> {
    let start_run = || project.cascade.start(&project.engine);
    let table = Preview::new(&Pipe::read(path), MAX_TRAPPED_ROWS, &start_run)?.table;
    let shorten = |value: &String| truncate_str(value, MAX_VALUE_WIDTH, "…").into_owned();
    let rows = (0..table.shown_rows).map(|row| table.row(row).map(shorten).collect());
    Ok(rows.collect())
}

/// Writes the page, unless that would replace a file which is not an earlier report.
fn write_page(taps: &Taps, path: &str, html: &str) -> Result<()> {
    let address = Address::parse(path, Path::new("."))?;
    if let Some(file) = taps.stat(&address)? {
        let old = taps.open(&file);
        if !old.is_ok_and(|old| page::is_replaceable(&*old)) {
            let error = Error::mistake(format!("`{path}` exists, and is not a report"));
            return Err(error.with_hint("name another file with `-o`"));
        }
    }
    taps.write(&address, html.as_bytes())
}
