//! The record of how Flumen wrote a file, which is kept in manifests.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use flumen_graph::ReadOptions;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::format::{Format, SheetSchema};
use crate::hive;
use crate::stored::WrittenV1;

/// The format and the schema that Flumen wrote a file with. A reader that is given them infers
/// nothing, and gets back exactly the rows and types that were written.
///
/// The serialised form is part of `_flumen.json`, and does not depend on the version of Arrow.
#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    /// The format, with its options.
    pub format: Format,
    /// The fields, including any that became `key=value` folders.
    pub schema: SchemaRef,
}

impl Written {
    /// Makes this sheet one of a workbook that has all these `sheets`, itself included.
    pub fn join_workbook(&mut self, sheets: &[&Self]) {
        let sheets = sheets.iter().map(|sheet| SheetSchema {
            name: sheet.format.sheet_name().into(),
            schema: sheet.schema.clone(),
        });
        self.format.sheets = sheets.collect();
    }

    /// Each table of the file by itself. Only a workbook can have several.
    pub fn tables(&self) -> Vec<Self> {
        if !self.format.has_several_sheets() {
            return vec![self.clone()];
        }
        let table = |sheet: &SheetSchema| Self {
            format: Format {
                sheet: Some(sheet.name.clone()),
                sheets: Vec::new(),
                ..self.format.clone()
            },
            schema: sheet.schema.clone(),
        };
        self.format.sheets.iter().map(table).collect()
    }

    /// The table that `options` ask for, or `None` if they do not single one out.
    pub(crate) fn table_for(&self, options: &ReadOptions) -> Option<Self> {
        let Some(wanted) = options
            .sheet
            .as_ref()
            .filter(|_| self.format.name == "xlsx")
        else {
            return (!self.format.has_several_sheets()).then(|| self.clone());
        };
        let wanted = wanted.single()?.to_lowercase();
        let mut tables = self.tables().into_iter();
        tables.find(|table| table.format.sheet_name().to_lowercase() == wanted)
    }

    /// The field that the file `path` holds, if its format is `lines`, which stores no name. It is
    /// the one that no folder of the path is named after.
    pub(crate) fn name_of_lines(&self, path: &str) -> Option<String> {
        if self.format.name != "lines" {
            return None;
        }
        let mut names: Vec<_> = self
            .schema
            .fields()
            .iter()
            .map(|field| field.name())
            .collect();
        let mut folders = path.rsplit('/').skip(1);
        while names.len() > 1 {
            let key = hive::unescape(folders.next()?.split_once('=')?.0);
            names.retain(|name| **name != key);
        }
        names.pop().cloned()
    }
}

impl Serialize for Written {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = WrittenV1 {
            format: self.format.clone().into(),
            schema: self.schema.as_ref().into(),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = WrittenV1::deserialize(deserializer)?;
        let schema = Schema::try_from(stored.schema).map_err(de::Error::custom)?;
        Ok(Self {
            format: stored.format.try_into().map_err(de::Error::custom)?,
            schema: Arc::new(schema),
        })
    }
}
