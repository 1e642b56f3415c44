//! One of several tables in a file.

use serde::Serialize;

use crate::archive::ZipEntry;

/// A file inside a `.zip`, one of several sheets of a workbook, or a sheet of such a file. Each is
/// read like a file of its own. [`Schemes::members`](crate::Schemes::members) lists them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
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
