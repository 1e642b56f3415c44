//! The format in which a sink's files are written, with its options resolved.

use serde::{Deserialize, Serialize};

use crate::compression::Compression;

/// How a sink's files are encoded. [`Schemes::format`](crate::Schemes::format) makes one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub(crate) name: String,
    pub(crate) extension: String,
    pub(crate) compression: Option<Compression>,
    pub(crate) delimiter: Option<String>,
    pub(crate) sheet: Option<String>,
}

impl Format {
    /// The name of the [`Scheme`](crate::Scheme) that encodes the files.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The extension of the files, such as `csv.gz`.
    pub fn extension(&self) -> &str {
        &self.extension
    }

    /// The sink's `delimiter` option.
    pub fn delimiter(&self) -> Option<&str> {
        self.delimiter.as_deref()
    }

    /// The sink's `sheet` option.
    pub fn sheet(&self) -> Option<&str> {
        self.sheet.as_deref()
    }
}
