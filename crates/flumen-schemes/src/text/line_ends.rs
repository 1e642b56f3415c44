//! Finds line ends of all three kinds: LF, CR LF and CR.

/// The length of the first line with its line end, which is LF, CR LF or CR. Returns `None` if
/// there is no line end.
pub(crate) fn line_length(text: &[u8]) -> Option<usize> {
    let end = memchr::memchr2(b'\n', b'\r', text)?;
    let is_pair = text[end..].starts_with(b"\r\n");
    Some(end + 1 + usize::from(is_pair))
}

/// The number of line ends in `text`. CR LF counts once.
pub(crate) fn count_line_ends(text: &[u8]) -> usize {
    memchr::memchr2_iter(b'\n', b'\r', text)
        .filter(|at| !text[*at..].starts_with(b"\r\n"))
        .count()
}
