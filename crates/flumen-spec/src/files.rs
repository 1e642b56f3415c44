//! The files of a project: the pipeline file, its includes and its queries.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use flumen_graph::{Error, Result};

const MAX_BYTES: u64 = 16 << 20;

/// Reads files, and keeps their text so that mistakes can quote it.
pub(crate) struct ProjectFiles<'a> {
    /// The main file's folder as the user wrote it, so that the names of other files are relative
    /// in the same way.
    given_folder: &'a Path,
    texts: &'a mut BTreeMap<String, String>,
}

/// A file that has been read.
pub(crate) struct ProjectFile<'a> {
    /// The name that locations give the file.
    pub name: String,
    pub text: &'a str,
}

impl<'a> ProjectFiles<'a> {
    pub fn new(main_file: &'a Path, texts: &'a mut BTreeMap<String, String>) -> Self {
        Self {
            given_folder: main_file.parent().unwrap_or(main_file),
            texts,
        }
    }

    /// The path of a file that is named relative to the main file.
    pub fn path_of(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.given_folder.join(relative)
    }

    /// Reads a file as UTF-8, without any byte order mark. If it cannot be read at all, the error
    /// has an [`io::Error`] as its cause.
    pub fn read(&mut self, path: &Path) -> Result<ProjectFile<'_>> {
        let name = path.display().to_string();
        if !self.texts.contains_key(&name) {
            self.texts.insert(name.clone(), read_text(path, &name)?);
        }
        let text = &self.texts[&name];
        Ok(ProjectFile { name, text })
    }
}

fn read_text(path: &Path, name: &str) -> Result<String> {
    let unreadable = |error: io::Error| {
        let message = if error.kind() == io::ErrorKind::NotFound {
            format!("there is no `{name}`")
        } else {
            format!("cannot read `{name}`: {error}")
        };
        Error::mistake(message).with_cause(error)
    };
    if path.metadata().map_err(unreadable)?.len() > MAX_BYTES {
        return Err(Error::mistake(format!(
            "`{name}` is over 16 MiB, too large for a pipeline file"
        )));
    }
    let bytes = std::fs::read(path).map_err(unreadable)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Error::mistake(format!("`{name}` is not UTF-8 text"))
            .with_hint("save it with that encoding"));
    }
    Ok(text.into_owned())
}
