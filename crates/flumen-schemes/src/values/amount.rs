//! Finds the number in an amount such as `$9.00`, `9,50 EUR`, `12%` or `(7.5)`.

const SIGNS: &str = "$€£¥₹₩₽₺₪₫₴₦₱฿¢%";

/// The codes and abbreviations of common currencies. Any three capitals would take in flight
/// numbers and licence plates too. A longer spelling comes before one that it starts with.
const CURRENCIES: [&str; 53] = [
    "AED", "ARS", "AUD", "BGN", "BRL", "CAD", "CHF", "CLP", "CNY", "COP", "CZK", "DKK", "EGP",
    "EUR", "GBP", "HKD", "HUF", "IDR", "ILS", "INR", "ISK", "JPY", "KES", "KRW", "MXN", "MYR",
    "NGN", "NOK", "NZD", "PHP", "PLN", "RON", "RUB", "SAR", "SEK", "SGD", "THB", "TRY", "UAH",
    "USD", "ZAR", "US$", "CA$", "HK$", "NZ$", "A$", "C$", "R$", "Rs.", "kr.", "kr", "zł", "Kč",
];

/// The amount without its currency or `%`, and with a minus in front if it is negative. Returns
/// `None` if there is nothing to take off. Whether the rest is a number is for the caller to check.
pub(super) fn bare_number(amount: &[u8]) -> Option<Vec<u8>> {
    let first_digit = amount.iter().position(u8::is_ascii_digit)?;
    let last_digit = amount.iter().rposition(u8::is_ascii_digit)?;
    let mut before = str::from_utf8(&amount[..first_digit]).ok()?;
    let mut after = str::from_utf8(&amount[last_digit + 1..]).ok()?;
    if before.is_empty() && after.is_empty() {
        return None;
    }

    // Accountants put a negative amount in brackets, with the currency inside or outside them.
    let mut marks = Vec::new();
    let mut has_unit = false;
    let mut start = first_digit;
    for (side, is_before) in [(&mut before, true), (&mut after, false)] {
        loop {
            *side = side.trim_start();
            let Some(next) = side.chars().next() else {
                break;
            };
            let currency = CURRENCIES.iter().find(|code| side.starts_with(**code));
            let mut len = next.len_utf8();
            match next {
                _ if (currency.is_some() || SIGNS.contains(next)) && !has_unit => {
                    has_unit = true;
                    len = currency.map_or(len, |code| code.len());
                }
                '(' | '+' if is_before => marks.push(next),
                ')' if !is_before => marks.push(next),
                '-' | '\u{2212}' => marks.push('-'),
                '.' | ',' if is_before && side.len() == 1 => start -= 1,
                _ => return None,
            }
            *side = &side[len..];
        }
    }
    let sign: &[u8] = match marks[..] {
        [] | ['+'] => b"",
        ['-'] | ['(', ')'] => b"-",
        _ => return None,
    };
    Some([sign, &amount[start..=last_digit]].concat())
}
