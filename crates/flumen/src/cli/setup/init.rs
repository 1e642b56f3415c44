//! `flumen init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use flumen_engine::{Engine, Settings};
use flumen_graph::{Error, Result};

use super::starter;
use crate::cli::App;
use crate::cli::console::{Console, Tone};
use crate::cli::project::DEFAULT_FILE;

/// Hidden, so that no glob of the user's reads it.
const SCHEMA_FILE: &str = ".flumen.schema.json";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A file, folder, glob or URL to start from [default: sample data]
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    data: Option<String>,
}

pub(super) fn init(app: App, arguments: Arguments, console: &Console) -> Result<()> {
    let is_taken = |name: &str| Path::new(name).symlink_metadata().is_ok();
    let data: &[(&str, &str)] = if arguments.data.is_some() {
        &[]
    } else {
        &starter::SAMPLE_DATA
    };
    if let Some(name) = [DEFAULT_FILE]
        .into_iter()
        .chain(data.iter().map(|(name, _)| *name))
        .find(|name| is_taken(name))
    {
        return Err(
            Error::mistake(format!("`{name}` exists already, so nothing was written"))
                .with_hint("start the new project in another folder"),
        );
    }
    let flows = match &arguments.data {
        Some(path) => starter::for_path(
            path,
            &Engine::with(Settings {
                services: app.services,
                ..Settings::default()
            })?,
        )?,
        None => starter::SAMPLE.into(),
    };
    let pipeline = format!("# yaml-language-server: $schema={SCHEMA_FILE}\n{flows}");
    let schema = (!is_taken(SCHEMA_FILE)).then_some((SCHEMA_FILE, flumen_spec::JSON_SCHEMA));
    for (name, content) in data
        .iter()
        .copied()
        .chain(schema)
        .chain([(DEFAULT_FILE, &*pipeline)])
    {
        create(Path::new(name), content)
            .map_err(|error| Error::io(format!("cannot write `{name}`: {error}")))?;
        console.announce(Tone::Good, "wrote", name);
    }
    console.say("next: `flumen run` builds it, and `flumen show FLOW` prints a flow's first rows");
    Ok(())
}

fn create(path: &Path, content: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(path)?.write_all(content.as_bytes())
}
