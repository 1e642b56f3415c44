//! The description of a file that a profile and its readings share.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::archive::ZipEntry;
use crate::compression::Compression;
use crate::defaults::is_default;
use crate::format::TextSpelling;
use crate::layout::{Layout, SplitMode};

/// Everything that a decoder needs to know about a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileDescription {
    pub format: String,
    /// Where the file is, if it is inside a zip archive. `size` is then the archive's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entry: Option<ZipEntry>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub compression: Option<Compression>,
    /// Whether Flumen wrote the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exact: bool,
    /// How Flumen spelled the text, if it wrote the file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spelling: TextSpelling,
    /// Whether the last rows are checked for a total or notes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_have_footer: bool,
    pub size: u64,
    pub layout: Layout,
}

impl FileDescription {
    /// The range of the file's own bytes that splits cover.
    pub fn body(&self) -> Range<u64> {
        if self.layout.split_mode == SplitMode::Never {
            0..self.size
        } else {
            self.layout.body.clone()
        }
    }

    /// The same description for a file of `size` bytes, with a body that runs to its end.
    pub fn resized(&self, size: u64) -> Arc<Self> {
        let layout = Layout {
            body: self.layout.body.start..size,
            ..self.layout.clone()
        };
        Arc::new(Self {
            format: self.format.clone(),
            spelling: self.spelling.clone(),
            size,
            layout,
            ..*self
        })
    }
}
