//! Looking names up, and what to say when one is not there.

use crate::{Error, Result};

const MAX_NAMES_LISTED: usize = 20;

/// The position of `wanted` among `names`, whatever its letter case unless two differ only in that.
///
/// `noun` says what the names are, for the error: "field", "pipe".
pub fn find_name<'a>(
    noun: &str,
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<usize> {
    let names: Vec<&str> = names.into_iter().collect();
    if let Some(exact) = names.iter().position(|name| *name == wanted) {
        return Ok(exact);
    }
    let lower = wanted.to_lowercase();
    let mut alike = (0..names.len()).filter(|&index| names[index].to_lowercase() == lower);
    match (alike.next(), alike.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => Err(Error::mistake(format!(
            "`{wanted}` may mean the {noun} `{}` or `{}`",
            names[first], names[second]
        ))
        .with_hint("write it in the same letter case")),
        _ => Err(unknown_name(noun, wanted, names)),
    }
}

/// The mistake of naming something that does not exist, with the nearest name or else all of them.
pub fn unknown_name<'a>(
    noun: &str,
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Error {
    let names: Vec<&str> = names.into_iter().collect();
    let error = Error::mistake(format!("unknown {noun} `{wanted}`")).about(wanted);
    if let Some(near) = nearest(wanted, names.iter().copied()) {
        return error.with_hint(format!("did you mean `{near}`?"));
    }
    if names.is_empty() {
        return error;
    }
    let listed: Vec<String> = names
        .iter()
        .take(MAX_NAMES_LISTED)
        .map(|name| format!("`{name}`"))
        .collect();
    let more = if names.len() > listed.len() {
        ", …"
    } else {
        ""
    };
    error.with_hint(format!("choose from {}{more}", listed.join(", ")))
}

/// The name that `wanted` is most likely a misspelling of.
pub fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wanted = wanted.to_lowercase();
    let tolerance = wanted.chars().count().div_ceil(3);
    let distances = names
        .into_iter()
        .map(|name| (strsim::osa_distance(&wanted, &name.to_lowercase()), name));
    distances
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}
