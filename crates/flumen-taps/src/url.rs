//! Splitting and checking URLs. A URL library would reject or escape the globs and the
//! `${env:NAME}` references that these may hold.

use flumen_base::{Error, Result};

use crate::secrets::{SECRET_PREFIX, substitute};

/// Splits a URL into its scheme and what follows the `://`. A local path gives `None`.
pub(crate) fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '-' | '.'))?;
    let (scheme, rest) = text.split_at(end);
    if scheme.is_empty() {
        return None;
    }
    Some((scheme, rest.strip_prefix("://")?))
}

/// Splits `host:port`. The colons inside an IPv6 address such as `[::1]` start no port.
pub(crate) fn split_port(host: &str) -> Option<(&str, &str)> {
    if host.ends_with(']') {
        None
    } else {
        host.rsplit_once(':')
    }
}

/// The parts of `user:password@host`, with secrets not yet filled in.
pub(crate) struct UrlAuthority<'a> {
    pub user: Option<&'a str>,
    pub password: Option<&'a str>,
    /// The host, with its port if there is one.
    pub host: &'a str,
}

impl<'a> UrlAuthority<'a> {
    pub fn split(text: &'a str) -> Self {
        let Some((login, host)) = text.rsplit_once('@') else {
            return Self {
                user: None,
                password: None,
                host: text,
            };
        };
        // The colon in `${env:` does not end the user's name.
        let separator = login
            .match_indices(':')
            .find(|(colon, _)| !login[..=*colon].ends_with(SECRET_PREFIX));
        match separator {
            Some((colon, _)) => Self {
                user: Some(&login[..colon]),
                password: Some(&login[colon + 1..]),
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

/// Rejects a URL that is malformed or holds a literal password. No message repeats the URL, because
/// a malformed one may hold a password too.
pub(crate) fn check_url(scheme: &str, authority: &str, path: &str) -> Result<()> {
    let invalid = |problem: &str| {
        Error::mistake(format!("this `{scheme}://` URL {problem}")).with_hint(format!(
            "write `{scheme}://host/path`, or take a password from the environment: \
             `{scheme}://me:${{env:PASS}}@host/path`"
        ))
    };
    // Substituting checks the syntax of the references.
    substitute(authority, |_| Ok(""))?;
    substitute(path, |_| Ok(""))?;

    let UrlAuthority { password, host, .. } = UrlAuthority::split(authority);
    let literal_password = substitute(password.unwrap_or_default(), |_| Ok(""))?;
    if !literal_password.is_empty() {
        return Err(invalid("holds a password, which would be shown and stored"));
    }
    // A secret may stand for the host or the port, and "0" is valid as either.
    let host = substitute(host, |_| Ok("0"))?;
    if host.is_empty() {
        return Err(invalid("names no host"));
    }
    if let Some((_, port)) = split_port(&host)
        && port.parse::<u16>().is_err()
    {
        return Err(invalid("has a port that is not a number"));
    }
    Ok(())
}
