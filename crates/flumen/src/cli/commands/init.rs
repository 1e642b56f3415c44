//! `flumen init`: writes a pipeline file to start from, and replaces nothing.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use flumen_engine::Engine;
use flumen_graph::{Error, Result};

use crate::cli::args::InitArgs;
use crate::cli::config::AppConfig;
use crate::cli::console::{Console, MessageStyle};
use crate::cli::project::DEFAULT_FILE;
use crate::cli::starter;

/// The file is hidden, so that no glob of the user's reads it as data.
const SCHEMA_FILE: &str = ".flumen.schema.json";

pub(in crate::cli) fn init(app: &AppConfig, args: &InitArgs, console: &Console) -> Result<()> {
    let mut files = Vec::new();
    check_unused(DEFAULT_FILE)?;
    let flows = if let Some(path) = &args.data {
        starter::pipeline_for(path, &Engine::with(app.settings())?)?
    } else {
        for (name, content) in starter::SAMPLE_DATA {
            check_unused(name)?;
            files.push((name, content));
        }
        starter::SAMPLE_PIPELINE.into()
    };
    if !exists(SCHEMA_FILE) {
        files.push((SCHEMA_FILE, flumen_spec::JSON_SCHEMA));
    }
    let pipeline = format!("# yaml-language-server: $schema={SCHEMA_FILE}\n{flows}");
    files.push((DEFAULT_FILE, &pipeline));

    for (name, content) in files {
        create_file(Path::new(name), content)
            .map_err(|error| Error::io(format!("cannot write `{name}`: {error}")))?;
        console.status(MessageStyle::Success, "wrote", name);
    }
    console.info("next: `flumen run` builds it, and `flumen show FLOW` prints a flow's first rows");
    Ok(())
}

fn check_unused(name: &str) -> Result<()> {
    if exists(name) {
        let error = Error::mistake(format!("`{name}` exists already, so nothing was written"));
        return Err(error.with_hint("start the new project in another folder"));
    }
    Ok(())
}

/// Unlike [`Path::exists`], this counts a broken link too.
fn exists(name: &str) -> bool {
    Path::new(name).symlink_metadata().is_ok()
}

fn create_file(path: &Path, content: &str) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::create_new(path)?.write_all(content.as_bytes())
}
