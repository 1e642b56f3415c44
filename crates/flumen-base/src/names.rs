//! Case-insensitive lookup of names, with suggestions for a name that is not found.

use crate::{Error, Result};

const MAX_NAMES_LISTED: usize = 20;

/// Returns the position of `wanted` among `names`.
///
/// An exact match wins. Otherwise letter case is ignored, and two matches are an error. `noun` says
/// what the names are, such as "field" or "pipe", for the error's message.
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
    let mut matches = (0..names.len()).filter(|&index| names[index].to_lowercase() == lower);
    match (matches.next(), matches.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => Err(Error::mistake(format!(
            "`{wanted}` may mean the {noun} `{}` or `{}`",
            names[first], names[second]
        ))
        .with_hint("write it in the same letter case")),
        _ => Err(unknown_name(noun, wanted, names)),
    }
}

/// Builds the error for a name that does not exist. The hint suggests the nearest name, or lists
/// the names if none is near.
pub fn unknown_name<'a>(
    noun: &str,
    wanted: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Error {
    let names: Vec<&str> = names.into_iter().collect();
    let error = Error::mistake(format!("unknown {noun} `{wanted}`")).with_unknown_name(wanted);
    if let Some(suggestion) = nearest(wanted, names.iter().copied()) {
        return error.with_hint(format!("did you mean `{suggestion}`?"));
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

/// Returns the name with the smallest edit distance from `wanted`, if no more than about a third of
/// the characters differ.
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
