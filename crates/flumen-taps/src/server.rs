//! What a tap is told about the server that it should connect to.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flumen_base::{Error, Result};
use percent_encoding::percent_decode_str;

use crate::secrets::Environment;
use crate::url::{UrlAuthority, split_port, split_scheme};

/// What a tap needs to connect. Secrets are filled in, so this type deliberately has no `Debug`.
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
        let UrlAuthority {
            user,
            password,
            host,
        } = UrlAuthority::split(authority);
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
        let variables = self.environment.variables().iter();
        variables
            .filter(move |(name, _)| name.starts_with(prefix))
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Reads an environment variable.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.variables().get(name).map(String::as_str)
    }

    /// Reads an environment variable, and takes an empty one for unset.
    pub(crate) fn setting(&self, name: &str) -> Option<&str> {
        self.variable(name).filter(|value| !value.is_empty())
    }

    /// The path of a file under the user's home folder, if `HOME` is set.
    pub(crate) fn home_file(&self, relative: &str) -> Option<PathBuf> {
        Some(Path::new(self.setting("HOME")?).join(relative))
    }

    /// The file that an environment variable names. A leading `~/` stands for the home folder.
    pub(crate) fn file_setting(&self, name: &str) -> Option<PathBuf> {
        let path = self.setting(name)?;
        let in_home = path
            .strip_prefix("~/")
            .and_then(|rest| self.home_file(rest));
        Some(in_home.unwrap_or_else(|| path.into()))
    }

    /// The host without the brackets of an IPv6 address, and its port.
    pub(crate) fn host_and_port(&self, default_port: u16) -> Result<(&str, u16)> {
        let (host, port) = match split_port(&self.host) {
            Some((host, port)) => (host, port.parse().ok()),
            None => (self.host.as_str(), Some(default_port)),
        };
        let port = port.ok_or_else(|| Error::mistake("its port is not a number"))?;
        Ok((host.trim_matches(['[', ']']), port))
    }

    /// Reads an environment variable, and from now on removes its value from every error.
    pub fn secret(&self, name: &str) -> Option<&str> {
        self.environment.secret(name)
    }
}
