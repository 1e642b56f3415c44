//! Refuses what a failed download leaves under the name of a table.

use flumen_base::{Error, Result};
use memchr::memmem;

/// Fails if a text starts as a web page, XML or JSON does.
pub(super) fn refuse_other_formats(text: &[u8]) -> Result<()> {
    match other_format(text) {
        Some(what) => Err(Error::data(format!("it is {what}, and not delimited text"))
            .with_hint("check that it was downloaded rightly, or set `format`")),
        None => Ok(()),
    }
}

fn other_format(text: &[u8]) -> Option<&'static str> {
    const OPENINGS: [(&str, &str); 9] = [
        ("<!doctype html", "an html page"),
        ("<html", "an html page"),
        ("<head>", "an html page"),
        ("<table", "an html page"),
        ("<meta ", "an html page"),
        ("<br>", "an html page"),
        ("<br /", "an html page"),
        ("<?xml", "XML"),
        ("version https://git-lfs", "a pointer of Git LFS"),
    ];
    let mut text = text.trim_ascii_start();
    while text.starts_with(b"<!--")
        && let Some(end) = memmem::find(text, b"-->")
    {
        text = text[end + "-->".len()..].trim_ascii_start();
    }
    for (opening, what) in OPENINGS {
        let start = text.get(..opening.len());
        if start.is_some_and(|start| start.eq_ignore_ascii_case(opening.as_bytes())) {
            return Some(what);
        }
    }
    if starts_with_element(text) {
        return Some("html or XML");
    }
    let object = text.strip_prefix(b"[").unwrap_or(text).trim_ascii_start();
    let members = object.strip_prefix(b"{")?.trim_ascii_start();
    members.starts_with(b"\"").then_some("JSON")
}

/// Whether a text starts with a tag that is closed later, unlike the header `<TICKER>,<DATE>`.
fn starts_with_element(text: &[u8]) -> bool {
    let Some(tag) = text.strip_prefix(b"<") else {
        return false;
    };
    let length = tag.iter().take_while(|byte| byte.is_ascii_alphanumeric());
    let closing = [b"</", &tag[..length.count()], b">"].concat();
    memmem::find(text, &closing).is_some()
}
