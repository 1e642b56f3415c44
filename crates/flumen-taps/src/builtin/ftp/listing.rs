//! Reading a server's listings: MLSD's of RFC 3659, and LIST's in the manner of Unix or of Windows.

use std::io;
use std::time::SystemTime;

use chrono::NaiveDateTime;

pub(super) struct Line {
    pub name: String,
    pub kind: Kind,
}

pub(super) enum Kind {
    File {
        size: u64,
        /// LIST's times are left out: they are in the server's zone, and good to a minute or a day.
        modified: Option<SystemTime>,
    },
    Folder,
    /// A link, or a line that says too little.
    Unsure,
    Other,
}

/// A line that cannot be read is an error, for it may be a file that would be missed.
pub(super) fn parse(
    text: &str,
    parse_line: fn(&str) -> Option<(&str, Kind)>,
) -> io::Result<Vec<Line>> {
    let mut lines = Vec::new();
    for line in text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("total "))
    {
        match parse_line(line) {
            Some(("." | "..", _)) => {}
            Some((name, kind)) if !name.is_empty() && !name.contains(['/', '\r', '\0']) => {
                lines.push(Line {
                    name: name.to_owned(),
                    kind,
                });
            }
            _ => {
                return Err(io::Error::other(format!(
                    "the server's listing has a line that is no file: {line:?}"
                )));
            }
        }
    }
    Ok(lines)
}

/// `YYYYMMDDHHMMSS` in UTC. A fraction is dropped, since a server may give it in one reply and not in another.
pub(super) fn time(text: &str) -> Option<SystemTime> {
    Some(
        NaiveDateTime::parse_from_str(text.get(..14)?, "%Y%m%d%H%M%S")
            .ok()?
            .and_utc()
            .into(),
    )
}

/// `type=file;size=12;modify=20240131120000; name`
pub(super) fn mlsd_line(line: &str) -> Option<(&str, Kind)> {
    let (facts, name) = line.split_once("; ").or_else(|| line.split_once(' '))?;
    let fact = |wanted: &str| {
        let mut facts = facts.split(';').filter_map(|fact| fact.split_once('='));
        facts
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value)
    };
    let kind = match (
        fact("type")?.to_ascii_lowercase().as_str(),
        fact("size").and_then(|size| size.parse().ok()),
    ) {
        ("cdir" | "pdir", _) => return Some((".", Kind::Folder)),
        ("dir", _) => Kind::Folder,
        ("file", Some(size)) => Kind::File {
            size,
            modified: fact("modify").and_then(time),
        },
        _ => Kind::Unsure,
    };
    Some((name, kind))
}

pub(super) fn list_line(line: &str) -> Option<(&str, Kind)> {
    if line.starts_with(|c: char| c.is_ascii_digit()) {
        windows_line(line)
    } else {
        unix_line(line)
    }
}

/// `01-31-24  12:00PM  <DIR>  name`, or with a size for `<DIR>`.
fn windows_line(line: &str) -> Option<(&str, Kind)> {
    let (size, name) = words(line).nth(2)?;
    let kind = if size == "<DIR>" {
        Kind::Folder
    } else {
        Kind::File {
            size: size.parse().ok()?,
            modified: None,
        }
    };
    Some((name.trim_start(), kind))
}

/// `-rw-r--r-- 1 owner group 12 Jan 31 12:00 name`. Owners and groups come and go, so it looks for the date.
fn unix_line(line: &str) -> Option<(&str, Kind)> {
    let words: Vec<_> = words(line).collect();
    let (size, name) = words.windows(4).find_map(|window| {
        let &[(size, _), (month, _), (day, _), (time_or_year, name)] = window else {
            return None;
        };
        let is_date = month.starts_with(char::is_alphabetic)
            && day.parse::<u8>().is_ok()
            && time_or_year.len() >= 4
            && time_or_year.chars().all(|c| c.is_ascii_digit() || c == ':');
        Some((size.parse().ok()?, name)).filter(|_| is_date)
    })?;
    Some(match line.chars().next()? {
        '-' => (
            name,
            Kind::File {
                size,
                modified: None,
            },
        ),
        'd' => (name, Kind::Folder),
        'l' => (name.split(" -> ").next()?, Kind::Unsure),
        _ => (name, Kind::Other),
    })
}

/// Each word that a space follows, with what follows that space.
fn words(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (word, after) = rest.trim_start().split_once(' ')?;
        rest = after;
        Some((word, after))
    })
}
