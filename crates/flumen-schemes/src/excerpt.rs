//! Quotes users' data in messages.

/// Formats a value for a message: on one line, and cut short if it is long.
pub(crate) fn excerpt(text: &[u8]) -> String {
    const MAX_CHARACTERS: usize = 60;
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * MAX_CHARACTERS + 4)]);
    let mut shown = String::new();
    for character in text.chars().take(MAX_CHARACTERS) {
        if character.is_control() {
            shown.extend(character.escape_default())
        } else {
            shown.push(character)
        }
    }
    if text.chars().count() > MAX_CHARACTERS {
        shown.push('…');
    }
    shown
}
