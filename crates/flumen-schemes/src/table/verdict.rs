//! From the evidence of each file on one field to its type, the spelling in each file, and any doubt.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use flumen_graph::{Error, FieldType};

use super::members;
use crate::types;
use crate::values::{
    DecimalMark, Evidence, Kind, MAX_LEVELS, Marks, Order, Parser, Rules, Tally, Trust,
};

/// What one file says about a field.
pub(super) struct Testimony<'a> {
    pub path: &'a str,
    pub evidence: Cow<'a, Evidence>,
    /// Which of the distinct headers the file has.
    pub header: usize,
    /// Whether it may well have decimal commas, so that `1.234` is not simply a decimal.
    pub leans_to_commas: bool,
    /// Whether its last row looks like a total or a note.
    pub has_footer: bool,
}

/// How one file spells a field.
#[derive(Clone, Copy)]
pub(super) struct Spelled {
    mark: Option<DecimalMark>,
    order: Option<Order>,
    trust: Trust,
}

impl Spelled {
    pub fn parser(self, data_type: &DataType) -> Parser {
        let (mark, order) = (
            self.mark.filter(|_| data_type.is_numeric()),
            self.order.filter(|_| data_type.is_temporal()),
        );
        Parser {
            data_type: data_type.clone(),
            mark,
            order,
            trust: self.trust,
        }
    }
}

pub(super) struct Verdict {
    /// None if there are no values. For a declared field, it gives only the scale or the zone.
    pub data_type: Option<DataType>,
    pub doubt: Option<Error>,
    pub members_in_doubt: Vec<(String, Error)>,
    /// For each testimony.
    pub spellings: Vec<Spelled>,
}

/// A choice between two ways to spell values.
struct Choice<T> {
    /// The mark of a value that allows only one way, with that way.
    ways: [(Marks, T); 2],
    /// The marks of values that mean something else each way.
    either: Marks,
    what: &'static str,
    hint: &'static str,
}

const DECIMAL_MARK: Choice<DecimalMark> = Choice {
    ways: [
        (Marks::POINT, DecimalMark::Point),
        (Marks::COMMA, DecimalMark::Comma),
    ],
    either: Marks::EITHER_POINT.with(Marks::EITHER_COMMA),
    what: "number",
    hint: "set `decimal` to `.` or `,`, or make it text with `types`",
};

const DATE_ORDER: Choice<Order> = Choice {
    ways: [
        (Marks::DAY_FIRST, Order::DayFirst),
        (Marks::MONTH_FIRST, Order::MonthFirst),
    ],
    either: Marks::EITHER_ORDER,
    what: "date",
    hint: "set `date_format`, such as `%d/%m/%Y` or `%m/%d/%Y`, or make it text with `types`",
};

impl<T: Copy> Choice<T> {
    fn only_way(&self, marks: Marks) -> Option<T> {
        let [(one, one_way), (other, other_way)] = self.ways;
        (marks.any(one) != marks.any(other)).then_some(if marks.any(one) {
            one_way
        } else {
            other_way
        })
    }

    /// The way of a file with the marks `own`. One that shows neither follows the files with the same header.
    fn settle(&self, own: Marks, peers: Marks) -> Result<Option<T>, Doubt> {
        let [(one, _), (other, _)] = self.ways;
        if own.all(one | other) {
            return Err(Doubt::Clash {
                one,
                other,
                why: "are not spelled the same way",
                hint: self.hint,
            });
        }
        match self.only_way(own).or(self.only_way(peers)) {
            None if own.any(self.either) => Err(Doubt::Ambiguous {
                marks: self.either,
                what: self.what,
                hint: self.hint,
            }),
            way => Ok(way),
        }
    }
}

/// Why a field passes through as text.
#[derive(Clone, Copy)]
enum Doubt {
    Ambiguous {
        marks: Marks,
        what: &'static str,
        hint: &'static str,
    },
    Clash {
        one: Marks,
        other: Marks,
        why: &'static str,
        hint: &'static str,
    },
    TooLong,
    Adorned,
    /// Most values are of this kind, and the others have one of these marks.
    Odd {
        kind: &'static str,
        marks: Marks,
    },
}

impl Doubt {
    fn to_error(self, field: &str, testimonies: &[Testimony<'_>]) -> Error {
        let example = |marks: Marks| {
            let found = testimonies
                .iter()
                .find_map(|witness| Some((witness.path, witness.evidence.example(marks)?)));
            found.map_or(("a value".into(), ""), |(path, example)| {
                match example.line {
                    0 => (format!("`{}` ({path})", example.value), &example.value[..]),
                    line => (
                        format!("`{}` ({path}, line {line})", example.value),
                        &example.value[..],
                    ),
                }
            })
        };
        let (reason, hint): (String, String) = match self {
            Self::Ambiguous { marks, what, hint } => (
                format!("{} can be read as more than one {what}", example(marks).0),
                hint.into(),
            ),
            Self::Clash {
                one,
                other,
                why,
                hint,
            } => (
                format!("{} and {} {why}", example(one).0, example(other).0),
                hint.into(),
            ),
            Self::TooLong => (
                format!(
                    "its numbers, such as {}, have more digits than any type keeps",
                    example(Marks::LONG).0
                ),
                format!("set `types: {{{field}: text}}`, or `float` to round them"),
            ),
            Self::Adorned => (
                format!(
                    "{} is a number with a sign or a unit, and would sort as text",
                    example(Marks::ADORNED).0
                ),
                format!(
                    "make it plain, as in `derive: {{{field}: \"replace({field}, '%', '')\"}}`, and `cast` it; or make it text with `types`"
                ),
            ),
            Self::Odd { kind, marks } => {
                let (odd, value) = example(marks);
                let footer = if testimonies.iter().any(|witness| witness.has_footer) {
                    "if its row is a total or a note, set `footer`; "
                } else {
                    ""
                };
                let hint = match value.bytes().all(|byte| byte.is_ascii_digit()) {
                    true => format!(
                        "set `types: {{{field}: int}}` if zeros in front mean nothing, or else `text`"
                    ),
                    false => format!(
                        "{footer}if it means no value, set `nulls: [\"{value}\"]`; else give the field's type in `types`"
                    ),
                };
                (
                    format!("most of its values are {kind}, but {odd} is not"),
                    hint,
                )
            }
        };
        Error::data(format!("the field `{field}` is in doubt: {reason}")).with_hint(hint)
    }
}

impl Verdict {
    pub fn new(
        field: &str,
        testimonies: &[Testimony<'_>],
        declared: Option<FieldType>,
        rules: &Rules,
    ) -> Self {
        let (mut all, mut peers) = (Evidence::default(), HashMap::<usize, Marks>::new());
        for witness in testimonies {
            all.join(&witness.evidence, 0);
            *peers.entry(witness.header).or_default() |= witness.evidence.marks;
        }
        let kind = match declared {
            Some(FieldType::Date | FieldType::Timestamp) => Kind::Date,
            Some(FieldType::Text | FieldType::Bool) => Kind::Nothing,
            Some(_) => Kind::Number,
            None => all.marks.kind(),
        };

        let (mut spellings, mut doubt) = (Vec::with_capacity(testimonies.len()), None);
        for (index, witness) in testimonies.iter().enumerate() {
            let (mut own, peers) = (witness.evidence.marks, peers[&witness.header]);
            let trust = match declared {
                None => Trust::Guessed,
                Some(_) if kind == Kind::Nothing || own.any(Marks::RETRIED) => Trust::Firm,
                Some(_) => Trust::Declared,
            };
            if own.any(Marks::EITHER_POINT)
                && !own.any(Marks::COMMA | Marks::EITHER_COMMA)
                && !witness.leans_to_commas
            {
                own |= Marks::POINT;
            }
            let mut spelled = Spelled {
                mark: None,
                order: None,
                trust,
            };
            let settled = match kind {
                Kind::Number if rules.decimal.is_none() => DECIMAL_MARK
                    .settle(own, peers)
                    .map(|mark| spelled.mark = mark),
                Kind::Date => DATE_ORDER
                    .settle(own, peers)
                    .map(|order| spelled.order = order),
                _ => Ok(()),
            };
            if let (Err(reason), None) = (settled, &doubt) {
                doubt = Some(reason.to_error(field, &testimonies[index..=index]));
            }
            for (either, mark) in [
                (Marks::EITHER_POINT, DecimalMark::Point),
                (Marks::EITHER_COMMA, DecimalMark::Comma),
            ] {
                if own.any(either) {
                    let (whole, scale) = if spelled.mark == Some(mark) {
                        (3, 3)
                    } else {
                        (6, 0)
                    };
                    (all.whole, all.scale) = (all.whole.max(whole), all.scale.max(scale));
                }
            }
            spellings.push(spelled);
        }

        let data_type = match (declared, doubt.is_some()) {
            (Some(_), _) => declared_size(&all, kind),
            (None, true) => Some(DataType::Utf8),
            (None, false) => guess(&all, 0).unwrap_or_else(|reason| {
                doubt = Some(reason.to_error(field, testimonies));
                Some(DataType::Utf8)
            }),
        };
        let is_nested = data_type.as_ref().is_some_and(DataType::is_nested);
        let members_in_doubt = if is_nested {
            members::doubts(field, &all)
        } else {
            Vec::new()
        };
        Self {
            data_type,
            doubt,
            members_in_doubt,
            spellings,
        }
    }
}

fn declared_size(evidence: &Evidence, kind: Kind) -> Option<DataType> {
    let most = usize::from(DECIMAL128_MAX_PRECISION);
    match kind {
        Kind::Date => Some(types::timestamp(
            evidence.marks.any(Marks::NANOS),
            evidence.marks.any(Marks::ZONED),
        )),
        // Values that do not fit are bad rows.
        Kind::Number => types::decimal(evidence.whole, evidence.scale).or(types::decimal(
            most / 2 + 1,
            evidence.scale.min(most / 2 - 1),
        )),
        _ => None,
    }
}

/// The narrowest type that holds all the values; none if there are none.
fn guess(evidence: &Evidence, level: usize) -> Result<Option<DataType>, Doubt> {
    let Evidence {
        marks,
        whole,
        scale,
        tally,
        ..
    } = *evidence;
    let clash = |one, other, why| Doubt::Clash {
        one,
        other,
        why,
        hint: "give the field's type in `types`",
    };
    // A nested value in doubt is text, and so is a nested date whose order is not plain from the value.
    let inner = |evidence: &Evidence| {
        let ordered = evidence
            .marks
            .any(Marks::DAY_FIRST | Marks::MONTH_FIRST | Marks::EITHER_ORDER);
        guess(evidence, level + 1)
            .ok()
            .flatten()
            .filter(|_| !ordered)
            .unwrap_or(DataType::Utf8)
    };
    Ok(Some(match marks.kind() {
        Kind::Nothing => return Ok(None),
        Kind::Bool => DataType::Boolean,
        Kind::Number if scale == 0 && !marks.any(Marks::FLOAT | Marks::HUGE) => DataType::Int64,
        Kind::Number => match types::decimal(whole, scale).filter(|_| !marks.any(Marks::FLOAT)) {
            Some(decimal) => decimal,
            None if marks.any(Marks::LONG) => return Err(Doubt::TooLong),
            None => DataType::Float64,
        },
        Kind::Date if marks.any(Marks::SHORT_YEAR) => {
            let hint =
                "set `date_format`, such as `%d/%m/%y` or `%m/%d/%y`, or make it text with `types`";
            return Err(Doubt::Ambiguous {
                marks: Marks::SHORT_YEAR,
                what: "date",
                hint,
            });
        }
        Kind::Date if marks.all(Marks::ZONED | Marks::UNZONED) => {
            return Err(clash(
                Marks::ZONED,
                Marks::UNZONED,
                "do not both have an offset from UTC",
            ));
        }
        Kind::Date if marks.all(Marks::NANOS | Marks::FAR) => {
            return Err(clash(
                Marks::NANOS,
                Marks::FAR,
                "do not fit one type of timestamp",
            ));
        }
        Kind::Date if marks.any(Marks::TIME) => {
            types::timestamp(marks.any(Marks::NANOS), marks.any(Marks::ZONED))
        }
        Kind::Date => DataType::Date32,
        Kind::List if level < MAX_LEVELS => DataType::new_list(
            evidence.items.as_deref().map_or(DataType::Utf8, inner),
            true,
        ),
        Kind::Struct if level < MAX_LEVELS && !evidence.members.is_empty() => DataType::Struct(
            evidence
                .members
                .iter()
                .map(|(key, member)| types::field(key, inner(member)))
                .collect(),
        ),
        Kind::Text if tally.is_mostly_typed() && marks.any(Marks::ADORNED) => {
            return Err(Doubt::Adorned);
        }
        Kind::Text if tally.is_mostly_typed() => return Err(odd_value(tally)),
        Kind::Text | Kind::List | Kind::Struct => DataType::Utf8,
    }))
}

fn odd_value(tally: Tally) -> Doubt {
    let neither = Marks::TEXT | Marks::BOOL | Marks::LIST | Marks::STRUCT;
    match tally.numbers >= tally.dates {
        true => Doubt::Odd {
            kind: "numbers",
            marks: neither | Marks::DATE,
        },
        false => Doubt::Odd {
            kind: "dates",
            marks: neither | Marks::NUMBER | Marks::CODE,
        },
    }
}
