//! Checks of the settings that go into URLs and headers. `object_store` panics on some bad ones.

use std::io;

use flumen_base::Error;

use crate::Server;

/// Whether a name can be part of a host's name as it is.
pub(crate) fn is_plain_name(name: &str) -> bool {
    name.chars()
        .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_'))
}

/// Rejects a URL that has more than a bucket before its path. `hint` says how to give credentials.
pub(crate) fn check_bucket_name(server: &Server, hint: &str) -> io::Result<()> {
    if server.user.is_some() {
        let message = format!("`{}://` takes only a bucket and a key", server.scheme);
        return Err(Error::mistake(message).with_hint(hint).into());
    }
    if !is_plain_name(&server.host) {
        return Err(Error::mistake("that is not the name of a bucket").into());
    }
    Ok(())
}

pub(crate) fn check_endpoint(setting: &str, value: &str) -> io::Result<()> {
    let has_web_scheme = value
        .parse::<http::Uri>()
        .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")));
    if !has_web_scheme || reqwest::Url::parse(value).is_err() {
        return Err(Error::mistake(format!("`{setting}` is not an `http(s)://` URL")).into());
    }
    Ok(())
}

pub(crate) fn check_one_line(setting: &str, value: &str) -> io::Result<()> {
    if value.contains(char::is_control) {
        let message = format!("`{setting}` holds a line break or another control character");
        return Err(Error::mistake(message).into());
    }
    Ok(())
}

/// Whether an environment variable is set to one of the words that `object_store` takes for true.
pub(crate) fn is_on(server: &Server, variable: &str) -> bool {
    let value = server.setting(variable).unwrap_or_default();
    ["1", "true", "on", "yes", "y"].contains(&&*value.to_ascii_lowercase())
}
