//! What marks a row as a total: its label, and numbers that are sums.

use crate::values::number::ParsedNumber;
use crate::values::trim::trim;

/// How many of a row's first cells may hold its label.
pub(crate) const LABEL_COLUMNS: usize = 3;

/// Words with which the label of a total starts or ends.
#[rustfmt::skip]
const TOTAL_WORDS: &[&str] = &[
    "total", "totals", "subtotal", "totale", "totales", "totali", "totaal", "totalt", "totaux",
    "sum", "summe", "summa", "suma", "somme", "soma", "zwischensumme", "gesamt", "gesamtsumme",
    "gesamtergebnis", "insgesamt", "razem", "ogółem", "celkem", "összesen", "ukupno", "toplam",
    "yhteensä", "σ", "σύνολο", "итого", "всего", "усього", "المجموع", "合計", "合计", "总计", "総計",
    "小計", "小计", "합계",
];
/// Whole labels that are as good as those words.
const SUMMARY_LABELS: [&str; 2] = ["average", "mean"];
/// First words that mean a total only if the numbers bear them out.
const HINTING_WORDS: [&str; 4] = ["all", "overall", "net", "netto"];

/// A number as it reads with a decimal point, and with a decimal comma.
pub(crate) type NumberReadings = [Option<RoundedNumber>; 2];

#[derive(Clone, Copy)]
pub(crate) struct RoundedNumber {
    pub value: f64,
    /// The digits after the decimal mark.
    pub scale: usize,
}

/// How plainly a label says that its row is a total.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TotalLabel {
    Stated,
    Hinted,
    Blank,
}

/// The cell by which a row may be a total.
#[derive(Clone, Copy)]
pub(crate) struct RowLabel<'a> {
    pub kind: TotalLabel,
    pub column: usize,
    pub text: &'a [u8],
}

impl TotalLabel {
    /// Whether enough of a row's numbers are sums. The less its label says, the more must be.
    pub fn is_borne_out(self, sums: usize, others: usize) -> bool {
        // A row of totals often has averages or shares too.
        let allowed = match self {
            Self::Stated => 2 * sums,
            Self::Hinted => sums,
            Self::Blank => 0,
        };
        sums > 0 && others <= allowed
    }
}

impl RowLabel<'_> {
    /// The numbers of the row that may be totals, each with its column. Those before the label are
    /// keys, such as a year, and zeros add up in any row.
    pub fn amounts(self, row: &[NumberReadings]) -> impl Iterator<Item = (usize, &NumberReadings)> {
        let after_label = row.iter().enumerate().skip(self.column + 1);
        after_label.filter(|(_, readings)| readings.iter().flatten().any(|it| it.value != 0.0))
    }
}

impl RoundedNumber {
    /// Whether this is the `sum` of `rows` numbers, which may each have been rounded for print.
    pub fn is(self, sum: f64, rows: u64) -> bool {
        const MAX_ROUNDING: f64 = 2e-3;
        const FLOAT_ERROR: f64 = 1e-10;
        let half_unit = 0.5 * 0.1f64.powi(self.scale as i32);
        let rounding = (half_unit * rows as f64).min(MAX_ROUNDING * sum.abs());
        (self.value - sum).abs() <= rounding + FLOAT_ERROR * sum.abs().max(1.0)
    }
}

/// Whether a total is unlikely to equal the sum of so many `rows` by chance, as a small or a round
/// one often does where they are few.
pub(crate) fn is_convincing(total: &RoundedNumber, rows: u64) -> bool {
    const FEW_ROWS: u64 = 5;
    let largest_by_chance = if rows > 2 { 30 } else { 300 };
    let mut digits = (total.value.abs() * 10f64.powi(total.scale as i32)).round() as u128;
    while rows <= FEW_ROWS && digits > 0 && digits.is_multiple_of(10) {
        digits /= 10;
    }
    digits > largest_by_chance
}

impl From<ParsedNumber> for RoundedNumber {
    fn from(number: ParsedNumber) -> Self {
        Self {
            value: number.to_float(),
            scale: number.scale(),
        }
    }
}

/// The first of a row's `cells` whose words suggest a total, or else its first if that is blank.
pub(crate) fn row_label<'a>(cells: impl Iterator<Item = &'a [u8]>) -> Option<RowLabel<'a>> {
    let mut blank = None;
    for (column, text) in cells.map(trim).take(LABEL_COLUMNS).enumerate() {
        let label = |kind| Some(RowLabel { kind, column, text });
        if let Some(kind) = worded_label(text) {
            return label(kind);
        }
        if column == 0 && text.is_empty() {
            blank = label(TotalLabel::Blank);
        }
    }
    blank
}

/// What the words of a cell say of its row.
pub(crate) fn worded_label(cell: &[u8]) -> Option<TotalLabel> {
    let mut words = words_of(cell)?;
    let first = words.next()?;
    let is_stated = is_among(first, TOTAL_WORDS)
        || match words.next_back() {
            Some(last) => is_among(last, TOTAL_WORDS),
            None => is_among(first, &SUMMARY_LABELS),
        };
    if is_stated && cell.contains(&b'_') && !is_bare_total(cell) {
        // A name such as `total_revenue` is a program's key.
        Some(TotalLabel::Hinted)
    } else if is_stated {
        Some(TotalLabel::Stated)
    } else {
        is_among(first, &HINTING_WORDS).then_some(TotalLabel::Hinted)
    }
}

/// Whether a cell says "total" and nothing else, unlike the name `Total Recall`.
pub(crate) fn is_bare_total(cell: &[u8]) -> bool {
    let is_total = |word| is_among(word, TOTAL_WORDS) || is_among(word, &["grand"]);
    words_of(cell).is_some_and(|mut words| words.all(is_total))
}

/// Whether a cell's words say that the number of records follows, as `Row count:` and `TRAILER` do.
pub(crate) fn is_count_label(cell: &[u8]) -> bool {
    const COUNT_WORDS: [&str; 6] = ["count", "records", "rows", "trailer", "trl", "eof"];
    const FILLERS: [&str; 6] = ["total", "number", "no", "of", "record", "row"];
    let mut has_count_word = false;
    let is_known = |word: &str| {
        has_count_word |= is_among(word, &COUNT_WORDS);
        is_among(word, &COUNT_WORDS)
            || is_among(word, &FILLERS)
            || word.bytes().all(|byte| byte.is_ascii_digit())
    };
    words_of(cell).is_some_and(|mut words| words.all(is_known)) && has_count_word
}

/// Whether a cell says "average" or the like, which is also a grade in surveys.
pub(crate) fn is_summary_label(cell: &[u8]) -> bool {
    str::from_utf8(cell).is_ok_and(|label| is_among(label, &SUMMARY_LABELS))
}

/// The words of a cell, unless it is too long for a label or has no letter.
fn words_of(cell: &[u8]) -> Option<impl DoubleEndedIterator<Item = &str>> {
    const MAX_LABEL_BYTES: usize = 80;
    if cell.len() > MAX_LABEL_BYTES || !cell.iter().any(|byte| *byte >= b'A') {
        return None;
    }
    let words = str::from_utf8(cell).ok()?;
    let words = words.split(|letter: char| !letter.is_alphanumeric());
    Some(words.filter(|word| !word.is_empty()))
}

/// Whether `word` is one of these lower-case words, in any letter case.
fn is_among(word: &str, words: &[&str]) -> bool {
    // Every file's first rows come through here, so ASCII is compared without a copy.
    if word.is_ascii() {
        words.iter().any(|known| known.eq_ignore_ascii_case(word))
    } else {
        words.contains(&word.to_lowercase().as_str())
    }
}
