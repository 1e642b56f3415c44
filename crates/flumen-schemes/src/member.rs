//! One of several tables in a file.

use std::sync::Arc;

use flumen_base::{Error, ErrorKind, Result};
use flumen_graph::ReadOptions;
use serde::Serialize;

use crate::archive::{ZipEntry, list_entries};
use crate::formats::workbook::choice::list_sheets;
use crate::input::Input;
use crate::source::Source;

/// A file inside a `.zip`, one of several sheets of a workbook, or a sheet of such a file. Each is
/// read like a file of its own. [`Schemes::members`](crate::Schemes::members) lists them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FileMember {
    /// The path inside the archive, and where the bytes are.
    pub(crate) entry: Option<(String, ZipEntry)>,
    pub(crate) sheet: Option<String>,
}

impl FileMember {
    /// The name of this member of `file`, such as `all.zip/2024.xlsx[March]`.
    pub fn name(&self, file: &str) -> String {
        match &self.sheet {
            Some(sheet) => format!("{}[{sheet}]", self.path(file)),
            None => self.path(file),
        }
    }

    /// The name of the sheet, if this is one.
    pub fn sheet(&self) -> Option<&str> {
        self.sheet.as_deref()
    }

    pub(crate) fn zip_entry(&self) -> Option<ZipEntry> {
        self.entry.as_ref().map(|(_, entry)| *entry)
    }

    /// The name without the sheet, whose extension tells the format.
    pub fn path(&self, file: &str) -> String {
        match &self.entry {
            Some((entry, _)) => format!("{file}/{entry}"),
            None => file.into(),
        }
    }
}

/// The members of the file `name`, or none if it is to be read whole.
pub(crate) fn list_members(
    name: &str,
    is_archive: bool,
    open: impl FnOnce() -> Result<Arc<dyn Input>>,
    options: &ReadOptions,
    is_workbook: impl Fn(&str, &Source) -> Result<bool>,
) -> Result<Vec<FileMember>> {
    let several_sheets = options
        .sheet
        .as_ref()
        .filter(|sheets| sheets.single().is_none());
    if !is_archive && several_sheets.is_none() {
        return Ok(Vec::new());
    }
    let input = open()?;
    let sheets_of = |file: &FileMember| -> Result<Vec<FileMember>> {
        let Some(wanted) = several_sheets else {
            return Ok(Vec::new());
        };
        let source = Source::unknown(&input, file.zip_entry())?;
        if !is_workbook(&file.path(name), &source)? {
            return Ok(Vec::new());
        }
        let sheets = list_sheets(&source, wanted, options)?.into_iter();
        Ok(sheets
            .map(|sheet| FileMember {
                sheet: Some(sheet),
                ..file.clone()
            })
            .collect())
    };
    if !is_archive {
        return sheets_of(&FileMember {
            entry: None,
            sheet: None,
        })
        .map_err(|error| in_file(error, name));
    }

    let mut members = Vec::new();
    for entry in
        list_entries(&input, options.entry.as_deref()).map_err(|error| in_file(error, name))?
    {
        let file = FileMember {
            entry: Some(entry),
            sheet: None,
        };
        let sheets = sheets_of(&file).map_err(|error| in_file(error, &file.path(name)))?;
        if sheets.is_empty() {
            members.push(file);
        }
        members.extend(sheets);
    }
    Ok(members)
}

/// Makes an error name its file. A failure to fetch bytes does so already.
pub(crate) fn in_file(error: Error, name: &str) -> Error {
    if error.kind() == ErrorKind::Io {
        error
    } else {
        error.context(name)
    }
}
