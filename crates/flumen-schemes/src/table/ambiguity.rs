//! The reasons for which a field's type can be ambiguous, and their messages.

use flumen_base::Error;

use super::file_stats::FileTypeStats;
use crate::values::amount::is_in_cents;
use crate::values::flags::ValueFlags;

/// Why a field is typed as text although its values look like numbers or dates.
#[derive(Clone, Copy)]
pub(super) enum TypeAmbiguity {
    /// The values with these flags can be read as more than one number or date.
    Ambiguous {
        flags: ValueFlags,
        what: &'static str,
        hint: &'static str,
    },
    /// A value with the flag `one` and a value with the flag `other` cannot share a type.
    Clash {
        one: ValueFlags,
        other: ValueFlags,
        why: &'static str,
        hint: &'static str,
    },
    /// The numbers have more digits than any type keeps.
    TooLong,
    /// The values with this flag of [`ValueFlags::ORDERED_TEXT`] are read only once an option says
    /// how.
    Unparsed(ValueFlags),
    /// Most values name a month, and no year.
    MonthNames,
    /// Most values are of this kind, and the exceptions have one of these flags.
    Odd {
        kind: &'static str,
        flags: ValueFlags,
    },
}

impl TypeAmbiguity {
    pub fn to_error(self, field: &str, file_stats: &[FileTypeStats<'_>]) -> Error {
        let find = |flags: ValueFlags| {
            file_stats
                .iter()
                .find_map(|file| Some((file.path, file.stats.example(flags)?)))
        };
        let example = |flags: ValueFlags| match find(flags) {
            None => "a value".to_string(),
            Some((path, example)) if example.line == 0 => format!("`{}` ({path})", example.value),
            Some((path, example)) => format!("`{}` ({path}, line {})", example.value, example.line),
        };
        let (reason, hint): (String, String) = match self {
            Self::Ambiguous { flags, what, hint } => (
                format!("{} can be read as more than one {what}", example(flags)),
                hint.into(),
            ),
            Self::Clash {
                one,
                other,
                why,
                hint,
            } => (
                format!("{} and {} {why}", example(one), example(other)),
                hint.into(),
            ),
            Self::TooLong => (
                format!(
                    "its numbers, such as {}, have more digits than any type keeps",
                    example(ValueFlags::LONG)
                ),
                format!("set `types: {{{field}: text}}`, or `float` to round them"),
            ),
            Self::Unparsed(flag)
                if find(flag).is_some_and(|(_, amount)| is_in_cents(amount.value.as_bytes())) =>
            {
                (
                    format!("{} is in cents, and would sort as text", example(flag)),
                    format!(
                        "set `types: {{{field}: text}}`; for a number, `replace` the `¢` and \
                         `cast` the rest"
                    ),
                )
            }
            Self::Unparsed(flag) => {
                let (what, remedy) = match flag {
                    ValueFlags::CLOCK => ("a time", format!("`types: {{{field}: time}}`")),
                    ValueFlags::UNPARSED_DATE => (
                        "a month or a date",
                        "`date_format`, such as `%b %Y` for `Jan 2024`".into(),
                    ),
                    ValueFlags::ADORNED => (
                        "a number with a sign or a unit",
                        format!("`types: {{{field}: decimal}}`"),
                    ),
                    _ => (
                        "a number in a string",
                        format!("`types: {{{field}: decimal}}`"),
                    ),
                };
                (
                    format!("{} is {what}, and would sort as text", example(flag)),
                    format!("set {remedy}, or make it text with `types`"),
                )
            }
            Self::MonthNames => (
                format!(
                    "{} is a month, and would sort as text",
                    example(ValueFlags::MONTH_NAME)
                ),
                format!("order by `strptime({field}, '%B')`, or make it text with `types`"),
            ),
            Self::Odd { kind, flags } => {
                let outlier = example(flags);
                let value = find(flags).map_or("", |(_, example)| &example.value);
                let is_quoted = find(flags).is_some_and(|(_, odd)| odd.is_quoted_number());
                let hint = if is_quoted {
                    format!("it is a string; set `types: {{{field}: decimal}}`, or else `text`")
                } else if value.bytes().all(|byte| byte.is_ascii_digit()) {
                    format!(
                        "set `types: {{{field}: int}}` if zeros in front mean nothing, or else \
                         `text`"
                    )
                } else {
                    format!(
                        "if it means no value, set `nulls: [\"{value}\"]`; else give the \
                         field's type in `types`"
                    )
                };
                (
                    format!("most of its values are {kind}, but {outlier} is not"),
                    hint,
                )
            }
        };
        Error::data(format!("the field `{field}` is in doubt: {reason}")).with_hint(hint)
    }
}
