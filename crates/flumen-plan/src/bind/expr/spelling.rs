//! Makes names ignore letter case. DataFusion tells `Amount` from `amount`, so each name is given
//! one spelling before DataFusion sees it.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Fields};

#[derive(Default)]
pub(crate) struct Spellings {
    by_lower_case: HashMap<String, String>,
    /// Names that must stay as they are: members of structs, and fields that differ only in case
    /// from another of the same table.
    case_sensitive: HashSet<String>,
}

impl Spellings {
    /// The spellings of the fields of some tables.
    pub(crate) fn of<'a>(tables: impl IntoIterator<Item = &'a Fields>) -> Self {
        let mut spellings = Self::default();
        for fields in tables {
            let mut seen = HashMap::new();
            for field in fields {
                if let Some(other) = seen.insert(field.name().to_lowercase(), field.name()) {
                    spellings
                        .case_sensitive
                        .extend([other.clone(), field.name().clone()]);
                }
                spellings.learn(field.name());
                spellings.add_members(field.data_type());
            }
        }
        spellings
    }

    /// Makes this the spelling of a name, unless the name has one.
    pub(crate) fn learn(&mut self, name: &str) {
        self.by_lower_case
            .entry(name.to_lowercase())
            .or_insert_with(|| name.into());
    }

    /// The spelling to use for a word, or `None` to leave the word as it is.
    pub(crate) fn respell(&self, word: &str) -> Option<String> {
        let spelling = self.by_lower_case.get(&word.to_lowercase())?;
        if self.case_sensitive.contains(word) || self.case_sensitive.contains(spelling) {
            return None;
        }
        Some(spelling.clone())
    }

    fn add_members(&mut self, data_type: &DataType) {
        match data_type {
            DataType::List(item) => self.add_members(item.data_type()),
            DataType::Struct(members) => {
                for member in members {
                    self.case_sensitive.insert(member.name().clone());
                    self.add_members(member.data_type());
                }
            }
            _ => {}
        }
    }
}
