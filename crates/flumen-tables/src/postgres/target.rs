//! How a field gets into a column of a table that exists.
//!
//! A field whose values the column holds as they are is copied straight in. Any other is copied to
//! a temporary table and cast from there, once a query has shown that no value would change.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field};
use flumen_base::{Error, Result};
use flumen_graph::type_name;
use tokio_postgres::types::{Kind, Type};

use super::decode::numeric_size;
use super::encode::own_type;
use super::relation::type_sql;
use super::session::Session;
use crate::database::{NewRows, SqlTable, literal, quote, quote_all, unsupported_type};

/// The built-in types that take a size, as in `numeric(6,2)`.
const SIZED_TYPES: [Type; 10] = [
    Type::BIT,
    Type::BPCHAR,
    Type::INTERVAL,
    Type::NUMERIC,
    Type::TIME,
    Type::TIMESTAMP,
    Type::TIMESTAMPTZ,
    Type::TIMETZ,
    Type::VARBIT,
    Type::VARCHAR,
];
/// The type modifier of a `varchar` is its size plus this.
const VARCHAR_HEADER_BYTES: i32 = 4;
/// Matches seconds that are finer than microseconds. The server rounds those as it parses them.
const FINE_SECONDS_PATTERN: &str = r":\d\d\.\d{6}0*[1-9]";
/// Matches a date, which the server skips as it parses a time.
const DATE_PATTERN: &str = r"\d[-/]\d+[-/]\d";
/// Matches each bound in the text of a range, or of several, and the words `empty` and `NULL`.
const BOUND_PATTERN: &str = r#"[^][(){},"\\\s][^][(){},"\\]*"#;

/// A column, with the field that is written to it.
pub(super) struct TargetColumn {
    pub(super) name: String,
    /// The type in which the field is sent.
    pub(super) sent: Type,
    /// Whether the column takes that as it is.
    pub(super) is_direct: bool,
    /// The column's type, as SQL.
    declared: String,
    base: BaseType,
    has_size: bool,
    /// The size of a `varchar` column.
    max_characters: Option<usize>,
}

impl TargetColumn {
    /// The columns of the fields of `rows`.
    pub(super) fn all(
        session: &Session,
        table: &SqlTable,
        rows: &NewRows<'_>,
    ) -> Result<Vec<Self>> {
        let relation = &table.relation;
        let list = quote_all("", &rows.columns());
        let statement = session.describe(&format!("SELECT {list} FROM {relation}"))?;
        let declared = session.rows(&format!(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute \
             WHERE attrelid = {}::regclass",
            literal(relation)
        ))?;
        let pairs = rows.schema.fields().iter().zip(statement.columns());
        let target = |(field, column): (&std::sync::Arc<Field>, &tokio_postgres::Column)| {
            let declared = declared.iter().find(|row| row[0] == column.name());
            let declared = declared.ok_or_else(|| Error::internal("a column has no type"))?;
            Self::new(field, column.type_(), column.type_modifier(), &declared[1])
        };
        pairs.map(target).collect()
    }

    fn new(field: &Field, column: &Type, modifier: i32, declared: &str) -> Result<Self> {
        let is_json = matches!(*column, Type::JSON | Type::JSONB);
        let own = match own_type(field.data_type()) {
            _ if is_json && field.data_type().is_nested() => Type::TEXT,
            Some(own) => own,
            None => return Err(unsupported_type(field, "PostgreSQL")),
        };
        let own_base = BaseType::of(&own);
        let base = BaseType::of(column);
        if own_base.has_zone() != base.has_zone() && !own_base.is_text() && !base.is_text() {
            return Err(Error::data(format!(
                "the column `{}` is a `{declared}`, and its field is a {} {} a time zone",
                field.name(),
                type_name(field.data_type()),
                if own_base.has_zone() {
                    "with"
                } else {
                    "without"
                }
            ))
            .with_hint("convert it with `AT TIME ZONE`"));
        }
        let direct = match (field.data_type(), column) {
            (DataType::Int64, &Type::INT2 | &Type::INT4) => Some(column.clone()),
            (DataType::Utf8, &Type::VARCHAR) => Some(own.clone()),
            (DataType::Decimal128(_, scale), &Type::NUMERIC) => {
                let rounds = numeric_size(modifier).is_some_and(|(precision, places)| {
                    !(*scale as u16..=precision).contains(&places)
                });
                (!rounds).then(|| own.clone())
            }
            _ => (own == *column && modifier < 0).then(|| own.clone()),
        };
        let max_characters = match *column {
            Type::VARCHAR => usize::try_from(modifier - VARCHAR_HEADER_BYTES).ok(),
            _ => None,
        };
        Ok(Self {
            name: field.name().clone(),
            is_direct: direct.is_some(),
            sent: direct.unwrap_or(own),
            declared: declared.into(),
            has_size: modifier >= 0 || base.may_hide_size,
            base,
            max_characters,
        })
    }

    /// The type of its column in a temporary table.
    pub(super) fn temporary_type(&self) -> String {
        if self.is_direct {
            self.declared.clone()
        } else {
            type_sql(&self.sent)
        }
    }

    /// The value that the table is to hold, from that of the temporary table.
    pub(super) fn value(&self) -> String {
        let name = quote(&self.name);
        let declared = &self.declared;
        let sent = BaseType::of(&self.sent);
        let brackets = sent.brackets;
        match self.base.item {
            _ if self.is_direct => name,
            _ if sent.item != Type::FLOAT8 => format!("{name}::{declared}"),
            Type::INT2 | Type::INT4 | Type::INT8 => format!("{name}::{declared}"),
            // A plain cast of a float keeps only 15 digits, so the others go through its text.
            Type::MONEY => format!("{name}::text{brackets}::numeric{brackets}::{declared}"),
            _ => format!("{name}::text{brackets}::{declared}"),
        }
    }

    /// The condition that a value of the temporary table would change on its way, if it can.
    pub(super) fn loss(&self) -> Option<String> {
        let is_sized_text = self.has_size && matches!(self.base.item, Type::VARCHAR | Type::BPCHAR);
        if self.is_direct {
            None
        } else if is_sized_text {
            // A round trip would miss a cut, since `tr` reads as `true`.
            Some(self.differs_as(&self.base.item))
        } else if BaseType::of(&self.sent).is_text() {
            self.loss_of_text()
        } else {
            Some(self.differs_after_round_trip())
        }
    }

    /// The condition that the column's type would drop a part of a text that it parses.
    fn loss_of_text(&self) -> Option<String> {
        let name = quote(&self.name);
        let differs_or_matches = |wider: &Type, pattern: &str| {
            let differs = self.differs_as(wider);
            format!("{differs} OR {name}::text ~ {}", literal(pattern))
        };
        Some(match self.base.item {
            Type::NAME | Type::CHAR => self.differs_after_round_trip(),
            Type::MONEY if self.base.brackets.is_empty() => {
                rounds_as_money(&format!("ARRAY[{name}]"))
            }
            Type::MONEY => rounds_as_money(&format!("{name}::text[]")),
            Type::DATE => self.differs_as(&Type::TIMESTAMP),
            // The session's time zone is UTC, so only another offset makes a difference.
            Type::TIMESTAMP | Type::TIMESTAMPTZ => {
                differs_or_matches(&Type::TIMESTAMPTZ, FINE_SECONDS_PATTERN)
            }
            Type::TIME | Type::TIMETZ => differs_or_matches(
                &Type::TIMETZ,
                &format!("{FINE_SECONDS_PATTERN}|{DATE_PATTERN}"),
            ),
            _ if let Some(bound) = self.base.temporal_bound() => self.loss_of_bounds(bound)?,
            _ if self.base.has_part_that_may_round() => {
                format!("{}::text <> {name}::text", self.value())
            }
            _ if self.has_size => self.differs_as(&self.base.item),
            _ => return None,
        })
    }

    /// The condition that a range would drop a part of a bound, which has the type `bound`.
    fn loss_of_bounds(&self, bound: &Type) -> Option<String> {
        let field = Field::new("bound", DataType::Utf8, true);
        let column = Self::new(&field, bound, -1, &type_sql(bound)).ok()?;
        Some(format!(
            "EXISTS (SELECT FROM regexp_matches({}::text, {}, 'g') AS matches (found), \
               unnest(found) AS bounds (bound) \
             WHERE CASE WHEN lower(trim(bound)) NOT IN ('empty', 'null') THEN {} END)",
            quote(&self.name),
            literal(BOUND_PATTERN),
            column.loss_of_text()?
        ))
    }

    /// The condition that the column's value and the field's differ as values of a `wider` type.
    fn differs_as(&self, wider: &Type) -> String {
        let wider = format!("{}{}", type_sql(wider), self.base.brackets);
        let name = quote(&self.name);
        format!("{}::{wider} <> {name}::{wider}", self.value())
    }

    /// The condition that the column's value, cast back to the field's type, is not the field's.
    fn differs_after_round_trip(&self) -> String {
        let sent = BaseType::of(&self.sent);
        let mut back = self.value();
        if self.base.item == Type::MONEY {
            back += &format!("::numeric{}", self.base.brackets);
        }
        if sent.item == Type::FLOAT8 {
            back += &format!("::text{}", sent.brackets);
        }
        format!("{back}::{} <> {}", type_sql(&self.sent), quote(&self.name))
    }

    /// Fails if one of the field's values is too long for a `varchar` that it is copied straight
    /// into. The server would cut the value in silence if only spaces were left over.
    pub(super) fn check_lengths(&self, values: &ArrayRef) -> Result<()> {
        let (Some(limit), Some(texts)) = (self.max_characters, values.as_string_opt::<i32>())
        else {
            return Ok(());
        };
        let is_too_long = |text: &&str| text.len() > limit && text.chars().count() > limit;
        match texts.iter().flatten().find(is_too_long) {
            Some(text) => Err(self.cannot_hold(text)),
            None => Ok(()),
        }
    }

    /// The error for a value that the column would change.
    pub(super) fn cannot_hold(&self, value: &str) -> Error {
        let hint = if self.base.has_part_that_may_round() {
            "a part of this type may round, so spell the text exactly as the server prints it"
        } else {
            "round or cut the field, or give the column a wider type"
        };
        Error::data(format!(
            "the column `{}` is a `{}`, which cannot hold `{value:.60}` exactly",
            self.name, self.declared
        ))
        .with_hint(hint)
    }
}

/// A type without its size, and without the domain that an array's items may have. The server has
/// already taken off the domain of a whole column.
struct BaseType {
    /// The type itself, or that of an array's items.
    item: Type,
    /// `[]` for an array, and otherwise empty.
    brackets: &'static str,
    /// Whether the items have a domain that may give them a size.
    may_hide_size: bool,
}

impl BaseType {
    fn of(whole: &Type) -> Self {
        let (declared, brackets) = match whole.kind() {
            Kind::Array(item) => (item, "[]"),
            _ => (whole, ""),
        };
        let mut item = declared;
        while let Kind::Domain(base) = item.kind() {
            item = base;
        }
        Self {
            item: item.clone(),
            brackets,
            may_hide_size: item != declared && SIZED_TYPES.contains(item),
        }
    }

    fn is_text(&self) -> bool {
        matches!(self.item, Type::TEXT | Type::VARCHAR | Type::BPCHAR)
    }

    fn has_zone(&self) -> bool {
        self.item == Type::TIMESTAMPTZ
    }

    /// The type of the bounds, if this is a range of dates or timestamps.
    fn temporal_bound(&self) -> Option<&Type> {
        match self.item.kind() {
            Kind::Range(bound) | Kind::Multirange(bound) => {
                matches!(*bound, Type::DATE | Type::TIMESTAMP | Type::TIMESTAMPTZ).then_some(bound)
            }
            _ => None,
        }
    }

    /// Whether the type may round a part that no wider type lets a query compare, such as a member
    /// of a composite.
    fn has_part_that_may_round(&self) -> bool {
        match self.item.kind() {
            Kind::Range(bound) => matches!(bound.kind(), Kind::Domain(_)) && may_round(bound),
            Kind::Array(_) | Kind::Composite(_) => may_round(&self.item),
            _ => false,
        }
    }
}

/// Whether a type, with some size, may drop a part of a text that it parses.
fn may_round(of: &Type) -> bool {
    match of.kind() {
        Kind::Array(part) | Kind::Domain(part) | Kind::Range(part) | Kind::Multirange(part) => {
            may_round(part)
        }
        Kind::Composite(members) => members.iter().any(|member| may_round(member.type_())),
        _ => {
            SIZED_TYPES.contains(of)
                || matches!(*of, Type::CHAR | Type::DATE | Type::MONEY | Type::NAME)
        }
    }
}

/// The condition that `money` would round one of an array of texts. Their signs and marks depend on
/// the server's locale, so only the significant digits are compared.
fn rounds_as_money(texts: &str) -> String {
    let digits = |text: &str| format!("trim('0' FROM regexp_replace({text}, '[^0-9]', '', 'g'))");
    format!(
        "EXISTS (SELECT FROM unnest({texts}) AS items (item) WHERE {} <> {})",
        digits("item"),
        digits("item::money::text")
    )
}
