//! Everything that depends on DataFusion's wording: its error messages, how it displays plans and
//! expressions, and the names of its memory consumers.
//!
//! An upgrade can change any of these without a compile error. So each function here has a test in
//! `tests/exec/workarounds.rs` that provokes the real behaviour, and fails once the wording
//! differs.

use std::sync::LazyLock;

use datafusion::physical_plan::windows::WindowUDFExpr;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr, WindowExpr, displayable};
use flumen_base::Error;
use regex::{Captures, Regex};

use crate::hidden::{is_hidden, plain_names};

/// How DataFusion says that a call matches no signature of its function.
const SIGNATURE_MISMATCHES: [&str; 5] = [
    "No function matches",
    "failed to coerce arguments",
    ", but received ",
    "failed to match any signature",
    "coercion failed",
];

/// Turns DataFusion's account of every signature that a call did not match into a short mistake.
/// Any other error is returned as it is.
///
/// When one of our functions refuses its arguments, DataFusion keeps only the text of that error,
/// inside its own. The text is then cut out again.
pub fn plain_signature(error: Error) -> Error {
    let message = error.message();
    let is_mismatch = SIGNATURE_MISMATCHES
        .iter()
        .any(|words| message.contains(words));
    if !is_mismatch {
        return error;
    }
    let between = |start: &str, end: &str| message.split_once(start)?.1.split(end).next();
    // The word is spelled both `Function` and `function`.
    let function = ["unction '", "call to '"]
        .into_iter()
        .find_map(|start| between(start, "'"));
    let function = function.or(between("types '", "("));
    let plain = if let Some(refusal) = between("External error: ", ". No function") {
        Error::mistake(refusal)
    } else if let Some(function) = function {
        Error::mistake(format!(
            "`{function}` cannot take arguments of that number or those types"
        ))
        .with_hint("`flumen show` prints the types of fields")
    } else {
        return error;
    };
    match error.location() {
        Some(location) => plain.at(location),
        None => plain,
    }
}

/// The function that the SQL planner could not find, if that is what `error` says. The error must
/// have come through [`from_datafusion`](crate::from_datafusion).
pub fn unknown_function(error: &Error) -> Option<&str> {
    let rest = error.message().strip_prefix("invalid function '")?;
    rest.split('\'').next()
}

/// Whether a message is the physical optimiser's report that its own plan cannot run.
pub fn is_broken_plan(message: &str) -> bool {
    message.starts_with("Plan: [")
}

/// Whether a message is about types that the user put together, though DataFusion blames it on a
/// bug or on the data.
pub fn is_clash_of_types(message: &str) -> bool {
    // Each is anchored, since other messages quote the users' values.
    static CLASH: LazyLock<Regex> = LazyLock::new(|| {
        let wordings = [
            "Failed to coerce",
            "Cannot access field",
            "Unavailable default cast",
            r"(\w+ function u|U)nsupported data type",
            r"\w+ (only support unions|first argument must be a union)",
        ];
        pattern(&format!("^(?:{})", wordings.join("|")))
    });
    CLASH.is_match(message)
}

/// Whether a message of Arrow's says that it found no day or hour for an infinite time, which is
/// stored as the largest int or its negative.
pub fn is_cast_of_infinite_time(message: &str) -> bool {
    static INFINITE: LazyLock<Regex> = LazyLock::new(|| {
        let start = "(?i)^(failed to convert|cannot convert|failed to create naive time with)";
        let ticks = "-?(9223372036854775807( to datetime|$)|2147483647 to temporal)";
        pattern(&format!(r"{start} (\S+Type )?{ticks}"))
    });
    INFINITE.is_match(message)
}

/// Why a regular expression did not compile, if that is what a message says.
pub fn bad_pattern(message: &str) -> Option<&str> {
    let (_, drawing) = message.split_once("regex parse error:")?;
    drawing
        .lines()
        .find_map(|line| line.strip_prefix("error: "))
}

/// DataFusion's messages that speak of its own workings, each with what to say instead.
const REWORDINGS: [(&str, &str); 7] = [
    (
        r"^(?:internal error: U|u)navailable default cast .* from physical type (\w+).*",
        "a $1 is given where it cannot be used",
    ),
    (
        r"^(\w+) function unsupported data type at index \d+: (\w+).*",
        "the formats of `$1` must be text, not $2",
    ),
    (
        r"^unsupported data type (\w+).* for function (\w+).*",
        "`$2` cannot take ($1)",
    ),
    (r"^(union_\w+) .* got (\w+).*", "`$1` takes a union, not $2"),
    (
        r"^cannot coerce arithmetic expression (.*) to valid types",
        "$1 cannot be computed",
    ),
    (
        r"^aggregate can not be used as a sliding .*?: (\w+).*",
        "`$1` works only in a frame that starts at `UNBOUNDED PRECEDING`",
    ),
    (
        r"^there is only support Literal types.*",
        "the offset or the count of a window function must be a constant",
    ),
];

/// A message about a query, without dumps of Rust values and with Flumen's names for types.
pub fn in_plain_words(message: &str) -> String {
    static DUMP: LazyLock<Regex> = LazyLock::new(|| pattern(r":? ?(\w+\()*[A-Z]\w+ \{ \w+: .*"));
    static TYPE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\b(U?Int|Float|Boolean|Utf8|Date|Decimal|Timestamp)(?:\d+|View|\b)")
    });
    let message = without_typed_dumps(&DUMP.replace(message, ""));
    let message = TYPE.replace_all(&message, plain_type);
    let message = first_sentence(&plain_names(&message));
    let reworded = REWORDINGS.iter().find_map(|(wording, plain)| {
        let wording = pattern(wording);
        wording
            .is_match(&message)
            .then(|| wording.replace(&message, *plain).into_owned())
    });
    reworded.unwrap_or(message)
}

/// Takes the type off each literal, as in `Int64(1)`, and the details off each type, as in
/// `List(Utf8)`.
fn without_typed_dumps(text: &str) -> String {
    static LITERAL: LazyLock<Regex> = LazyLock::new(|| {
        let plain = r#"(?:U?Int\d+|Float\d+|Boolean|Utf8|Date32)\(("[^"]*"|[^()]*)\)"#;
        let with_details =
            r"(?:Decimal128\(([^(), ]*),\d[^()]*|Timestamp\w+\((\w+|-\d+),(?:[^()]|\([^()]*\))*)\)";
        pattern(&format!(
            r"\b(?:{plain}|{with_details}|List\((\[[^()]*\])\))"
        ))
    });
    static TYPE: LazyLock<Regex> = LazyLock::new(|| {
        let details = (0..4).fold("[^()]*".to_owned(), |inner, _| {
            format!(r"(?:[^()]|\({inner}\))*")
        });
        pattern(&format!(
            r"\b(List|Struct|Map|Interval|Duration|Time|Timestamp)(?:32|64)?\({details}\)"
        ))
    });
    let text = LITERAL.replace_all(text, "$1$2$3$4");
    TYPE.replace_all(&text, plain_type).into_owned()
}

fn plain_type(found: &Captures<'_>) -> String {
    match &found[1] {
        "Int" | "UInt" => "int".into(),
        "Boolean" => "bool".into(),
        "Utf8" => "text".into(),
        other => other.to_lowercase(),
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The first line of a message, in our style: no capital, unless it starts with a keyword, and no
/// full stop. DataFusion's further lines list every signature of a function, or suggest a name.
pub fn first_sentence(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let line = line.trim_end_matches('.');
    let starts_with_keyword = line.chars().nth(1).is_some_and(char::is_uppercase);
    let mut letters = line.chars();
    match letters.next() {
        Some(first) if !starts_with_keyword => first.to_lowercase().chain(letters).collect(),
        _ => line.into(),
    }
}

/// What a memory consumer of DataFusion's is for, as far as the memory pool needs to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConsumerKind {
    /// The merge of sorted partitions into one, in a `SortPreservingMergeExec`.
    PartitionMerge,
    /// The merge of a sort's own runs and spill files, or that of an order-preserving repartition.
    RunMerge,
    /// Any consumer that is not a merge.
    Other,
}

impl ConsumerKind {
    /// The kind of the consumer with this name. A consumer has no other property that tells.
    pub fn of(name: &str) -> Self {
        if !name.contains("Merge") {
            Self::Other
        } else if name.starts_with("SortPreserving") {
            Self::PartitionMerge
        } else {
            Self::RunMerge
        }
    }
}

/// A one-word name for a plan node that `explain` has no wording of its own for, such as
/// `sortmergejoin`.
pub fn short_name(plan: &dyn ExecutionPlan) -> String {
    let line = displayable(plan).one_line().to_string();
    let name = line.split(':').next().unwrap_or_default();
    name.trim().trim_end_matches("Exec").to_lowercase()
}

/// Whether an expression is displayed starting with a hidden column that has no label, as the
/// column itself is.
pub fn displays_as_hidden(expr: &dyn PhysicalExpr) -> bool {
    let text = expr.to_string();
    is_hidden(&text) && plain_names(&text).starts_with('#')
}

/// Removes the index that DataFusion displays after each column: `price@2 > 0` becomes `price > 0`.
pub fn without_column_indices(text: &str) -> String {
    let mut parts = text.split('@');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let after_digits = part.trim_start_matches(|c: char| c.is_ascii_digit());
        let follows_name = plain.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == ')');
        if follows_name && after_digits.len() < part.len() {
            plain.push_str(after_digits);
        } else {
            plain.push('@');
            plain.push_str(part);
        }
    }
    plain
}

/// Writes the literals and the types in a displayed expression plainly, and not as dumps of Rust
/// values.
pub fn with_plain_values(text: &str) -> String {
    static CAST: LazyLock<Regex> =
        LazyLock::new(|| pattern(r" AS (U?Int|Float|Boolean|Utf8|Date)\d*\)"));
    let text = without_typed_dumps(&with_plain_intervals(text));
    let text = CAST.replace_all(&text, |found: &Captures<'_>| {
        format!(" AS {})", plain_type(found))
    });
    text.replace(" IN (SET) ", " IN ")
        .replace(" AS Decimal128(", " AS decimal(")
}

/// Writes the intervals in a displayed value or expression as SQL does.
pub fn with_plain_intervals(text: &str) -> String {
    static DUMP: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"(?:IntervalMonthDayNano\(")?IntervalMonthDayNano \{ months: (\S+), days: (\S+), nanoseconds: (\S+) \}(?:"\))?"#,
        )
    });
    let plain = DUMP.replace_all(text, |found: &Captures<'_>| {
        let seconds = (found[3].parse::<f64>().unwrap_or_default() / 1e9).to_string();
        let parts = [
            (&found[1], "months"),
            (&found[2], "days"),
            (&seconds, "seconds"),
        ];
        let given = parts.iter().filter(|(count, _)| *count != "0");
        let given: Vec<String> = given
            .map(|(count, unit)| format!("{count} {unit}"))
            .collect();
        format!(
            "interval '{}'",
            if given.is_empty() {
                "0".into()
            } else {
                given.join(" ")
            }
        )
    });
    plain.into_owned()
}

/// Whether the planner has reversed a window function. Like the next two properties, this is
/// private in DataFusion, and shows only in its `Debug` output.
pub fn is_reversed(function: &WindowUDFExpr) -> bool {
    format!("{function:?}")
        .rsplit_once("is_reversed: ")
        .is_some_and(|(_, rest)| rest.starts_with("true"))
}

/// Whether a window function is called with `IGNORE NULLS`.
pub fn ignores_nulls(function: &WindowUDFExpr) -> bool {
    format!("{function:?}").ends_with("ignore_nulls: true }")
}

/// Whether an aggregate over a window has a `FILTER`.
pub fn has_filter(call: &dyn WindowExpr) -> bool {
    format!("{call:?}").contains(" filter: Some(")
}
