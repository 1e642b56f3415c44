//! Parsing directory listings: the MLSD format of RFC 3659, and LIST in the style of Unix or
//! Windows.

use std::io;
use std::time::SystemTime;

use chrono::NaiveDateTime;

pub(super) struct FtpEntry {
    pub name: String,
    pub kind: FtpEntryKind,
}

pub(super) enum FtpEntryKind {
    File {
        size: u64,
        /// The time from MLSD. LIST's times are ignored: they are in the server's time zone, and
        /// exact only to a minute or a day.
        modified: Option<SystemTime>,
    },
    Folder,
    /// A link, or a line that says too little. The server must be asked what the entry is.
    Unknown,
    Other,
}

/// Parses a listing. An unreadable line is an error, because skipping it might lose a file.
pub(super) fn parse(
    text: &str,
    parse_line: fn(&str) -> Option<(&str, FtpEntryKind)>,
) -> io::Result<Vec<FtpEntry>> {
    let mut lines = Vec::new();
    for line in text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("total "))
    {
        match parse_line(line) {
            Some(("." | "..", _)) => {}
            Some((name, kind)) if !name.is_empty() && !name.contains(['/', '\r', '\0']) => {
                lines.push(FtpEntry {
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

/// Parses `YYYYMMDDHHMMSS` in UTC. A fraction of a second is dropped, since a server may give it in
/// one reply and not in another.
pub(super) fn parse_time(text: &str) -> Option<SystemTime> {
    let time = NaiveDateTime::parse_from_str(text.get(..14)?, "%Y%m%d%H%M%S").ok()?;
    Some(time.and_utc().into())
}

/// Parses a line such as `type=file;size=12;modify=20240131120000; name`.
pub(super) fn parse_mlsd_line(line: &str) -> Option<(&str, FtpEntryKind)> {
    let (facts, name) = line.split_once("; ").or_else(|| line.split_once(' '))?;
    let fact = |wanted: &str| {
        let mut facts = facts.split(';').filter_map(|fact| fact.split_once('='));
        facts
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| value)
    };
    let entry_type = fact("type")?.to_ascii_lowercase();
    let size = fact("size").and_then(|size| size.parse().ok());
    let kind = match (entry_type.as_str(), size) {
        ("cdir" | "pdir", _) => return Some((".", FtpEntryKind::Folder)),
        ("dir", _) => FtpEntryKind::Folder,
        ("file", Some(size)) => FtpEntryKind::File {
            size,
            modified: fact("modify").and_then(parse_time),
        },
        _ => FtpEntryKind::Unknown,
    };
    Some((name, kind))
}

pub(super) fn parse_list_line(line: &str) -> Option<(&str, FtpEntryKind)> {
    if line.starts_with(|c: char| c.is_ascii_digit()) {
        parse_windows_line(line)
    } else {
        parse_unix_line(line)
    }
}

/// Parses a line such as `01-31-24  12:00PM  <DIR>  name`. A file has its size in place of `<DIR>`.
fn parse_windows_line(line: &str) -> Option<(&str, FtpEntryKind)> {
    let (size, name) = words(line).nth(2)?;
    let kind = if size == "<DIR>" {
        FtpEntryKind::Folder
    } else {
        FtpEntryKind::File {
            size: size.parse().ok()?,
            modified: None,
        }
    };
    Some((name.trim_start(), kind))
}

/// Parses a line such as `-rw-r--r-- 1 owner group 12 Jan 31 12:00 name`. The owner and group may
/// be missing or contain spaces, so the size and name are found from the date.
fn parse_unix_line(line: &str) -> Option<(&str, FtpEntryKind)> {
    let words: Vec<_> = words(line).collect();
    let (size, name) = words.windows(4).find_map(|window| {
        let &[(size, _), (month, _), (day, _), (time_or_year, name)] = window else {
            return None;
        };
        let is_date = month.starts_with(char::is_alphabetic)
            && day.parse::<u8>().is_ok()
            && time_or_year.len() >= 4
            && time_or_year.chars().all(|c| c.is_ascii_digit() || c == ':');
        if !is_date {
            return None;
        }
        Some((size.parse().ok()?, name))
    })?;
    Some(match line.chars().next()? {
        '-' => (
            name,
            FtpEntryKind::File {
                size,
                modified: None,
            },
        ),
        'd' => (name, FtpEntryKind::Folder),
        'l' => (name.split(" -> ").next()?, FtpEntryKind::Unknown),
        _ => (name, FtpEntryKind::Other),
    })
}

/// Yields each word that a space follows, together with the rest of the line after that space.
fn words(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (word, after) = rest.trim_start().split_once(' ')?;
        rest = after;
        Some((word, after))
    })
}
