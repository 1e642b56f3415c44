//! Parsers for the values of flags. An error is the hint that clap shows after the bad value.

use std::time::Duration;

/// Parses `NAME=VALUE`.
pub(super) fn parse_param(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// Parses a number of bytes. `GB` is a power of 1000, and both `GiB` and `G` are powers of 1024.
pub(super) fn parse_size(text: &str) -> Result<usize, &'static str> {
    const HINT: &str = "write it as 512MiB or 4GB";
    let unit_start = text.find(char::is_alphabetic).unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let number: f64 = number.trim().parse().map_err(|_| HINT)?;
    let unit = unit.to_lowercase();
    let is_decimal = unit.len() == 2 && unit.ends_with('b');
    let base: f64 = if is_decimal { 1000.0 } else { 1024.0 };
    let power = match unit.trim_end_matches('b').trim_end_matches('i') {
        "" => 0,
        "k" => 1,
        "m" => 2,
        "g" => 3,
        "t" => 4,
        _ => return Err(HINT),
    };
    Ok((number * base.powi(power)) as usize)
}

/// Parses a positive number of seconds.
pub(super) fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    if let Ok(seconds) = text.parse()
        && let Ok(duration) = Duration::try_from_secs_f64(seconds)
        && !duration.is_zero()
    {
        return Ok(duration);
    }
    Err("write it as a number above 0, such as 0.5 or 60")
}
