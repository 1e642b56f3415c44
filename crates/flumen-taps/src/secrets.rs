//! Secrets in URLs. An address holds only a reference, `${env:NAME}`, which is filled in just
//! before a tap needs it. Every error from a remote store then has the values taken out again.

use std::borrow::Cow;
use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;

use flumen_base::{Error, Result};
use percent_encoding::percent_decode_str;

/// The start of a reference to an environment variable.
pub(crate) const SECRET_PREFIX: &str = "${env:";
/// A secret this short is hidden only where it stands alone, or in a word that it was filled into.
/// It is a piece of many other words by chance, and cutting it out of those would garble a message,
/// and show what the secret is.
const MAX_SHORT_SECRET_BYTES: usize = 3;

/// The environment variables, and which of them have been used as secrets.
pub(crate) struct Environment {
    variables: BTreeMap<String, String>,
    /// The value of each secret by its reference. A word with a short secret in it counts as a secret
    /// too, such as `shop${env:ID}`.
    secrets: Mutex<BTreeMap<String, String>>,
}

impl Environment {
    pub fn new(variables: BTreeMap<String, String>) -> Self {
        Self {
            variables,
            secrets: Mutex::default(),
        }
    }

    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.variables
    }

    /// Returns a variable's value, and from now on redacts that value from errors.
    pub fn secret(&self, name: &str) -> Option<&str> {
        let value = self.variables.get(name)?;
        let mut secrets = self.secrets.lock().unwrap();
        secrets.insert(format!("{SECRET_PREFIX}{name}}}"), value.clone());
        Some(value)
    }

    /// Replaces each `${env:NAME}` by its value.
    pub fn fill<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        let filled = substitute(text, |name| self.required_secret(name))?;
        for word in words_with_references(text) {
            let has_short_secret = Cell::new(false);
            let value = substitute(word, |name| {
                let value = self.required_secret(name)?;
                if value.len() <= MAX_SHORT_SECRET_BYTES && !value.is_empty() {
                    has_short_secret.set(true);
                }
                Ok(value)
            })?;
            if has_short_secret.get() {
                let mut secrets = self.secrets.lock().unwrap();
                secrets.insert(word.to_owned(), value.into_owned());
            }
        }
        Ok(filled)
    }

    fn required_secret(&self, name: &str) -> Result<&str> {
        self.secret(name)
            .ok_or_else(|| Error::mistake(format!("the environment variable `{name}` is not set")))
    }

    /// Copies an error without its secrets, since servers and clients repeat what they were sent.
    ///
    /// The original cause is dropped: a client's error may hold a URL or a token, even one that
    /// Flumen never saw. Only the cause's [I/O error code](io_error_code) is kept.
    pub fn redact(&self, error: &Error) -> Error {
        let mut redacted = Error::new(error.kind(), self.redact_text(error.message()));
        if let Some(hint) = error.hint() {
            redacted = redacted.with_hint(self.redact_text(hint));
        }
        if let Some(code) = io_error_code(error) {
            redacted = redacted.with_cause(code);
        }
        redacted
    }

    /// Hides the secrets in a text, whether they are literal or percent-encoded.
    fn redact_text(&self, text: &str) -> String {
        let text = self.replace_secrets(text);
        let decoded = percent_decode_str(&text).decode_utf8_lossy();
        if decoded == text {
            return text;
        }
        // The text stays encoded unless decoding it reveals a secret.
        let redacted = self.replace_secrets(&decoded);
        if redacted == decoded { text } else { redacted }
    }

    /// Replaces the value of each secret by its reference. A reference that the text has already
    /// stays whole, though a secret may be a piece of it.
    fn replace_secrets(&self, text: &str) -> String {
        let mut replacements = Vec::new();
        for (reference, value) in self.secrets.lock().unwrap().iter() {
            replacements.push((reference.clone(), reference.clone()));
            if !value.is_empty() {
                replacements.push((value.clone(), reference.clone()));
            }
        }
        // Longer values go first, because one secret may contain another.
        replacements.sort_by_key(|(value, _)| Reverse(value.len()));
        replace_in_turn(text, &replacements)
    }
}

/// The runs of letters, digits and references in a text that have at least one reference.
fn words_with_references(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.find(SECRET_PREFIX) {
        let start = rest[..first].trim_end_matches(char::is_alphanumeric).len();
        let mut after = &rest[first..];
        while let Some(reference) = after.strip_prefix(SECRET_PREFIX) {
            let (_, tail) = reference.split_once('}').unwrap_or_default();
            after = tail.trim_start_matches(char::is_alphanumeric);
        }
        words.push(&rest[start..rest.len() - after.len()]);
        rest = after;
    }
    words
}

/// Makes the first replacement, and the others only in the text that is left between its matches.
fn replace_in_turn(text: &str, replacements: &[(String, String)]) -> String {
    let Some(((value, reference), others)) = replacements.split_first() else {
        return text.to_owned();
    };
    let mut replaced = String::new();
    let mut done = 0;
    for (start, _) in text.match_indices(value.as_str()) {
        let end = start + value.len();
        let is_within_word = text[..start].ends_with(char::is_alphanumeric)
            || text[end..].starts_with(char::is_alphanumeric);
        if value.len() > MAX_SHORT_SECRET_BYTES || !is_within_word {
            replaced.push_str(&replace_in_turn(&text[done..start], others));
            replaced.push_str(reference);
            done = end;
        }
    }
    replaced.push_str(&replace_in_turn(&text[done..], others));
    replaced
}

/// Reduces a chain of errors to the OS code or kind of its innermost I/O error that has one. The
/// result carries no text, and so no secret.
pub(crate) fn io_error_code(error: &(dyn std::error::Error + 'static)) -> Option<io::Error> {
    let mut innermost = None;
    for cause in std::iter::successors(Some(error), |&error| error.source()) {
        let Some(cause) = cause.downcast_ref::<io::Error>() else {
            continue;
        };
        if let Some(code) = cause.raw_os_error() {
            innermost = Some(io::Error::from_raw_os_error(code));
        } else if cause.kind() != io::ErrorKind::Other {
            innermost = Some(cause.kind().into());
        }
    }
    innermost
}

/// Replaces each `${env:NAME}` by `value_of(NAME)`. A malformed reference is an error.
pub(crate) fn substitute<'a, 'v>(
    text: &'a str,
    value_of: impl Fn(&str) -> Result<&'v str>,
) -> Result<Cow<'a, str>> {
    let Some((before, references)) = text.split_once(SECRET_PREFIX) else {
        return Ok(text.into());
    };
    let mut filled = before.to_owned();
    for reference in references.split(SECRET_PREFIX) {
        match reference.split_once('}') {
            Some((name, after)) if is_variable_name(name) => {
                filled.push_str(value_of(name)?);
                filled.push_str(after);
            }
            _ => {
                return Err(Error::mistake(
                    "a secret in a URL is written `${env:NAME}`, with a variable's name",
                ));
            }
        }
    }
    Ok(filled.into())
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
