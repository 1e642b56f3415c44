//! The server that a URL names, and the secrets that it takes from the environment.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use flumen_base::{Error, Result};
use percent_encoding::percent_decode_str;

use crate::address::split_scheme;

/// How a reference to an environment variable starts.
pub(crate) const SECRET: &str = "${env:";

/// What a tap needs to connect, with secrets filled in. For that reason it has no `Debug`.
#[non_exhaustive]
pub struct Server {
    /// The URL's scheme, in lower case. A local path's is `file`.
    pub scheme: String,
    /// The host or bucket, with its port if the URL gives one.
    pub host: String,
    /// The user's name, if the URL gives one.
    pub user: Option<String>,
    /// The password, if the URL gives one.
    pub password: Option<String>,
    environment: Arc<Environment>,
}

impl Server {
    /// Splits the URL before it fills in secrets, so that they may hold any character.
    pub(crate) fn new(url: &str, environment: &Arc<Environment>) -> Result<Self> {
        let (scheme, authority) = split_scheme(url).unwrap_or(("file", ""));
        let Authority {
            user,
            password,
            host,
        } = Authority::split(authority);
        let fill = |text: &str| {
            environment
                .fill(&percent_decode_str(text).decode_utf8_lossy())
                .map(Cow::into_owned)
        };
        Ok(Self {
            scheme: scheme.to_owned(),
            host: environment.fill(host)?.into_owned(),
            user: user.map(fill).transpose()?,
            password: password.map(fill).transpose()?,
            environment: environment.clone(),
        })
    }

    /// The environment variables whose names start with `prefix`.
    pub fn variables(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        let all = self
            .environment
            .variables
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        all.filter(move |(name, _)| name.starts_with(prefix))
    }

    /// An environment variable.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.variables.get(name).map(String::as_str)
    }

    /// An environment variable whose value is kept out of every error from now on.
    pub fn secret(&self, name: &str) -> Option<&str> {
        self.environment.secret(name)
    }
}

/// The variables, and which of them are secrets.
pub(crate) struct Environment {
    variables: BTreeMap<String, String>,
    secrets: Mutex<BTreeMap<String, String>>,
}

impl Environment {
    pub fn new(variables: BTreeMap<String, String>) -> Self {
        Self {
            variables,
            secrets: Mutex::default(),
        }
    }

    fn secret(&self, name: &str) -> Option<&str> {
        let value = self.variables.get(name)?;
        self.secrets
            .lock()
            .unwrap()
            .insert(name.to_owned(), value.clone());
        Some(value)
    }

    /// Replaces each `${env:NAME}` by its value.
    pub fn fill<'a>(&self, text: &'a str) -> Result<Cow<'a, str>> {
        substitute(text, |name| {
            self.secret(name).ok_or_else(|| {
                Error::mistake(format!("the environment variable `{name}` is not set"))
            })
        })
    }

    /// Takes the secrets out of an error, since servers and their clients repeat what they were sent.
    pub fn scrub(&self, error: &Error) -> Error {
        let secrets = self.secrets.lock().unwrap();
        let mut secrets: Vec<_> = secrets
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .collect();
        // One secret may hold another.
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        let hide = |text: &str| {
            secrets.iter().fold(text.to_owned(), |text, (name, value)| {
                text.replace(*value, &format!("{SECRET}{name}}}"))
            })
        };
        let scrub = |text: &str| {
            let text = hide(text);
            let decoded = percent_decode_str(&text).decode_utf8_lossy();
            Some(hide(&decoded))
                .filter(|hidden| decoded != text && *hidden != decoded)
                .unwrap_or(text)
        };
        let scrubbed = Error::new(error.kind(), scrub(error.message()));
        match error.hint() {
            Some(hint) => scrubbed.with_hint(scrub(hint)),
            None => scrubbed,
        }
    }
}

fn substitute<'a, 'v>(
    text: &'a str,
    value: impl Fn(&str) -> Result<&'v str>,
) -> Result<Cow<'a, str>> {
    let Some((before, references)) = text.split_once(SECRET) else {
        return Ok(text.into());
    };
    let mut filled = before.to_owned();
    for reference in references.split(SECRET) {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let (name, after) = (reference.split_once('}').filter(|(name, _)| is_name(name)))
            .ok_or_else(|| {
                Error::mistake("a secret in a URL is written `${env:NAME}`, with a variable's name")
            })?;
        filled.extend([value(name)?, after]);
    }
    Ok(filled.into())
}

struct Authority<'a> {
    user: Option<&'a str>,
    password: Option<&'a str>,
    host: &'a str,
}

impl<'a> Authority<'a> {
    fn split(text: &'a str) -> Self {
        let Some((login, host)) = text.rsplit_once('@') else {
            return Self {
                user: None,
                password: None,
                host: text,
            };
        };
        match login
            .match_indices(':')
            .find(|(at, _)| !login[..=*at].ends_with(SECRET))
        {
            Some((at, _)) => Self {
                user: Some(&login[..at]),
                password: Some(&login[at + 1..]),
                host,
            },
            None => Self {
                user: Some(login),
                password: None,
                host,
            },
        }
    }
}

/// Refuses a URL that is malformed or holds a password. No message repeats it, as it may be both.
pub(crate) fn check(scheme: &str, authority: &str, path: &str) -> Result<()> {
    let refuse = |fault: &str| {
        Err(Error::mistake(format!("this `{scheme}://` URL {fault}")).with_hint(format!(
            "write `{scheme}://host/path`, or take a password from the environment: `{scheme}://me:${{env:PASS}}@host/path`"
        )))
    };
    substitute(authority, |_| Ok(""))?;
    substitute(path, |_| Ok(""))?;
    let Authority { password, host, .. } = Authority::split(authority);
    if !substitute(password.unwrap_or_default(), |_| Ok(""))?.is_empty() {
        return refuse("holds a password, which would be shown and stored");
    }
    let host = substitute(host, |_| Ok("0"))?;
    match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
        _ if host.is_empty() => refuse("names no host"),
        Some((_, port)) if port.parse::<u16>().is_err() => {
            refuse("has a port that is not a number")
        }
        _ => Ok(()),
    }
}
