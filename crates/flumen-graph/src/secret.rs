//! Secrets: parameters whose values come from the environment, and are never shown or stored.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::RwLock;

use flumen_base::ContentHash;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The value of each variable that this process has read as a secret.
static READ_SECRETS: RwLock<BTreeMap<String, String>> = RwLock::new(BTreeMap::new());

/// An environment variable and a keyed hash of its value. This is all that plans and fingerprints
/// hold of a secret: the task that needs the value reads it from its own environment.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Secret {
    variable: String,
    /// `None` if the variable has no value, which is a mistake only where the value is needed.
    hash: Option<ContentHash>,
}

impl Secret {
    /// The secret that `variable` holds now.
    pub fn new(variable: &str) -> Self {
        Self {
            variable: variable.into(),
            hash: read_variable(variable)
                .ok()
                .map(|value| keyed_hash(variable, &value)),
        }
    }

    /// The secret that `text` refers to, if the whole text is one `${env:NAME}`.
    pub fn from_reference(text: &str) -> Option<Self> {
        let variable = text.strip_prefix("${env:")?.strip_suffix('}')?;
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        (!variable.is_empty() && variable.chars().all(is_word)).then(|| Self::new(variable))
    }

    /// The name of the environment variable.
    pub fn variable(&self) -> &str {
        &self.variable
    }

    /// Reads the value. Fails if it is not the one that was hashed, as on a worker whose
    /// environment differs from the driver's.
    pub fn reveal(&self) -> Result<String> {
        let variable = &self.variable;
        let value = read_variable(variable)?;
        if self.hash != Some(keyed_hash(variable, &value)) {
            let message =
                format!("the environment variable `{variable}` differs from the driver's");
            return Err(Error::mistake(message).with_hint("give every worker the same value"));
        }
        Ok(value)
    }

    /// Replaces the value of each secret that this process has read by its reference.
    pub fn redact(text: &str) -> String {
        let secrets = READ_SECRETS.read().unwrap();
        let mut secrets: Vec<_> = secrets.iter().collect();
        // Longer values go first, because one secret may contain another.
        secrets.sort_by_key(|(_, value)| Reverse(value.len()));
        let mut text = text.to_owned();
        for (variable, value) in secrets {
            text = text.replace(value, &format!("${{env:{variable}}}"));
        }
        text
    }

    /// [Redacts](Self::redact) an error, whose message may quote a value.
    pub fn redact_error(error: Error) -> Error {
        let error = error.reworded(Self::redact);
        match error.hint().map(Self::redact) {
            Some(hint) => error.with_hint(hint),
            None => error,
        }
    }
}

/// Writes the reference, `${env:NAME}`.
impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${{env:{}}}", self.variable)
    }
}

fn read_variable(variable: &str) -> Result<String> {
    let problem = match std::env::var(variable) {
        // CI services give an empty value for a secret that was never defined.
        Ok(value) if value.is_empty() => "is empty",
        Ok(value) => {
            if READ_SECRETS.read().unwrap().get(variable) != Some(&value) {
                let mut secrets = READ_SECRETS.write().unwrap();
                secrets.insert(variable.into(), value.clone());
            }
            return Ok(value);
        }
        Err(std::env::VarError::NotPresent) => "is not set",
        Err(std::env::VarError::NotUnicode(_)) => "is not UTF-8",
    };
    Err(Error::mistake(format!(
        "the environment variable `{variable}` {problem}"
    )))
}

fn keyed_hash(variable: &str, value: &str) -> ContentHash {
    let key = blake3::derive_key("flumen secret parameter", variable.as_bytes());
    ContentHash::of_bytes(blake3::keyed_hash(&key, value.as_bytes()).as_bytes())
}
