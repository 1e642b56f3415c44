//! Finds the number in an amount such as `$9.00`, `9,50 EUR`, `12%` or `(7.5)`.

const SIGNS: &str = "$€£¥₹₩₽₺₪₫₴₦₱฿¢%";

/// The length of the currency or the percent sign that `text` starts with. Only common currencies
/// count, since any three capitals would take in flight numbers and licence plates too.
#[rustfmt::skip]
pub(super) fn unit_length(text: &[u8]) -> Option<usize> {
    if let Some(
        b"AED" | b"ARS" | b"AUD" | b"BGN" | b"BRL" | b"CAD" | b"CHF" | b"CLP" | b"CNY" | b"COP"
        | b"CZK" | b"DKK" | b"EGP" | b"EUR" | b"GBP" | b"HKD" | b"HUF" | b"IDR" | b"ILS" | b"INR"
        | b"ISK" | b"JPY" | b"KES" | b"KRW" | b"MXN" | b"MYR" | b"NGN" | b"NOK" | b"NZD" | b"PHP"
        | b"PLN" | b"RON" | b"RUB" | b"SAR" | b"SEK" | b"SGD" | b"THB" | b"TRY" | b"UAH" | b"USD"
        | b"ZAR" | b"US$" | b"CA$" | b"HK$" | b"NZ$" | b"Rs." | b"kr."
        // These are `zł` and `Kč`.
        | b"z\xc5\x82" | b"K\xc4\x8d",
    ) = text.first_chunk()
    {
        return Some(3);
    }
    match text {
        [b'A' | b'C' | b'R', b'$', ..] | [b'k', b'r', ..] => Some(2),
        [first, ..] if first.is_ascii_alphabetic() => None,
        _ => {
            let first = text.utf8_chunks().next()?.valid().chars().next()?;
            SIGNS.contains(first).then(|| first.len_utf8())
        }
    }
}

/// Whether `text` is a currency or a common unit of measure, and nothing else.
pub(crate) fn is_unit(text: &[u8]) -> bool {
    #[rustfmt::skip]
    const MEASURES: &[&str] = &[
        "°C", "°F", "cm", "days", "ft", "g", "h", "ha", "hPa", "Hz", "kg", "km", "km/h", "kW", "kWh",
        "lb", "m", "m/s", "m2", "m3", "mg", "min", "ml", "mm", "ms", "MW", "pcs", "ppm", "s",
    ];
    unit_length(text) == Some(text.len()) || MEASURES.iter().any(|unit| unit.as_bytes() == text)
}

/// Whether an amount is in cents. Its bare number would count as a hundred times as much beside
/// amounts such as `$5`.
pub(crate) fn is_in_cents(amount: &[u8]) -> bool {
    memchr::memmem::find(amount, "¢".as_bytes()).is_some()
}

/// The amount without its currency or `%`, and with a minus in front if it is negative. Returns
/// `None` if there is nothing to take off. Whether the rest is a number is for the caller to check.
pub(super) fn bare_number(amount: &[u8]) -> Option<Vec<u8>> {
    let first_digit = amount.iter().position(u8::is_ascii_digit)?;
    let last_digit = amount.iter().rposition(u8::is_ascii_digit)?;
    let mut before = str::from_utf8(&amount[..first_digit]).ok()?;
    let mut after = str::from_utf8(&amount[last_digit + 1..]).ok()?;
    let has_inner_letter = || {
        amount[first_digit..last_digit]
            .iter()
            .any(u8::is_ascii_alphabetic)
    };
    if (before.is_empty() && after.is_empty()) || has_inner_letter() {
        return None;
    }

    let mut marks = Vec::new();
    let mut has_unit = false;
    let mut start = first_digit;
    for (side, is_before) in [(&mut before, true), (&mut after, false)] {
        loop {
            *side = side.trim_start();
            let Some(next) = side.chars().next() else {
                break;
            };
            let unit = unit_length(side.as_bytes());
            match next {
                _ if unit.is_some() && !has_unit => has_unit = true,
                '(' | '+' if is_before => marks.push(next),
                ')' if !is_before => marks.push(next),
                '-' | '\u{2212}' => marks.push('-'),
                '.' | ',' if is_before && side.len() == 1 => start -= 1,
                _ => return None,
            }
            *side = &side[unit.unwrap_or(next.len_utf8())..];
        }
    }
    let sign: &[u8] = match marks[..] {
        [] | ['+'] => b"",
        // Accountants put a negative amount in brackets.
        ['-'] | ['(', ')'] => b"-",
        _ => return None,
    };
    Some([sign, &amount[start..=last_digit]].concat())
}
