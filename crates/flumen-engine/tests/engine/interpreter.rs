//! The steps as the manual describes them, on vectors of rows: a reference for the whole engine.

use std::cmp::Ordering;

use arrow::temporal_conversions::date32_to_datetime;
use flumen_graph::How;

/// One value. Every kind of number is held as a whole number, so that the reference is exact.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Datum {
    Int(i64),
    Decimal {
        hundredths: i64,
    },
    /// Sums of quarters are exact in floating point, whatever their order.
    Float {
        quarters: i64,
    },
    Date {
        days_since_1970: i64,
    },
    Text(String),
    /// Last, as in a sort.
    Null,
}

pub type DatumRow = Vec<Datum>;

impl Datum {
    pub fn is_null(&self) -> bool {
        *self == Self::Null
    }

    pub fn int(&self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(*value),
            _ => None,
        }
    }

    /// The value as Flumen prints it, with `null` for a null.
    pub fn to_text(&self, null: &str) -> String {
        match self {
            Self::Int(value) => value.to_string(),
            Self::Decimal { hundredths } => format!("{:.2}", *hundredths as f64 / 100.0),
            Self::Float { quarters } => format!("{:?}", *quarters as f64 / 4.0),
            Self::Date { days_since_1970 } => {
                let midnight = date32_to_datetime(*days_since_1970 as i32).unwrap();
                midnight.date().to_string()
            }
            Self::Text(text) => text.clone(),
            Self::Null => null.into(),
        }
    }

    pub fn to_sql(&self) -> String {
        let text = self.to_text("NULL");
        match self {
            Self::Date { .. } => format!("date '{text}'"),
            Self::Text(_) => format!("'{text}'"),
            _ => text,
        }
    }

    /// Adds a number of the same type, or an int. An int is added to a date as days.
    pub fn plus(&self, other: &Self) -> Self {
        use Datum::*;
        match (self, other) {
            (Null, _) | (_, Null) => Null,
            (Int(a), Int(b)) => Int(a + b),
            (Decimal { hundredths: a }, Decimal { hundredths: b }) => Decimal { hundredths: a + b },
            (Decimal { hundredths: a }, Int(b)) => Decimal {
                hundredths: a + b * 100,
            },
            (Float { quarters: a }, Float { quarters: b }) => Float { quarters: a + b },
            (Float { quarters: a }, Int(b)) => Float {
                quarters: a + b * 4,
            },
            (Date { days_since_1970: a }, Int(b)) => Date {
                days_since_1970: a + b,
            },
            _ => panic!("cannot add {other:?} to {self:?}"),
        }
    }

    /// SQL's `=`, which no null passes.
    pub fn equals(&self, other: &Self) -> bool {
        !self.is_null() && self == other
    }
}

impl From<Option<i64>> for Datum {
    fn from(value: Option<i64>) -> Self {
        value.map_or(Self::Null, Self::Int)
    }
}

/// A call of an aggregate function, with the field that it takes.
#[derive(Clone, Debug)]
pub enum AggregateCall {
    CountRows,
    Sum(String),
    Max(String),
}

impl AggregateCall {
    pub fn to_sql(&self) -> String {
        match self {
            Self::CountRows => "count(*)".into(),
            Self::Sum(field) => format!("sum({field})"),
            Self::Max(field) => format!("max({field})"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct DatumTable {
    pub names: Vec<String>,
    pub rows: Vec<DatumRow>,
}

/// The order of a sort by one field, in which nulls are last either way.
fn compare(a: &Datum, b: &Datum, descending: bool) -> Ordering {
    if descending && !a.is_null() && !b.is_null() {
        b.cmp(a)
    } else {
        a.cmp(b)
    }
}

impl DatumTable {
    pub fn column(&self, name: &str) -> usize {
        self.names.iter().position(|known| known == name).unwrap()
    }

    fn with_rows(&self, rows: impl IntoIterator<Item = DatumRow>) -> Self {
        Self {
            names: self.names.clone(),
            rows: rows.into_iter().collect(),
        }
    }

    pub fn filter(&self, keep: impl Fn(&DatumRow) -> bool) -> Self {
        self.with_rows(self.rows.iter().filter(|row| keep(row)).cloned())
    }

    pub fn limit(&self, count: usize) -> Self {
        self.with_rows(self.rows.iter().take(count).cloned())
    }

    pub fn merge(&self, other: &Self) -> Self {
        self.with_rows(self.rows.iter().chain(&other.rows).cloned())
    }

    /// Appends a field, with a row for each of the values that `values` gives.
    pub fn generate(&self, name: &str, mut values: impl FnMut(&DatumRow) -> Vec<Datum>) -> Self {
        let mut rows = Vec::new();
        for row in &self.rows {
            for value in values(row) {
                rows.push([&row[..], &[value]].concat());
            }
        }
        let names = [&self.names[..], &[name.to_owned()]].concat();
        Self { names, rows }
    }

    /// Appends a field. `value` is called for the rows in their order.
    pub fn derive(&self, name: &str, mut value: impl FnMut(&DatumRow) -> Datum) -> Self {
        self.generate(name, |row| vec![value(row)])
    }

    pub fn select(&self, names: &[String]) -> Self {
        let columns: Vec<usize> = names.iter().map(|name| self.column(name)).collect();
        let pick = |row: &DatumRow| columns.iter().map(|&column| row[column].clone()).collect();
        Self {
            names: names.to_vec(),
            rows: self.rows.iter().map(pick).collect(),
        }
    }

    pub fn sort(&self, name: &str, descending: bool) -> Self {
        let column = self.column(name);
        let mut sorted = self.clone();
        let rows = &mut sorted.rows;
        rows.sort_by(|a, b| compare(&a[column], &b[column], descending));
        sorted
    }

    /// Keeps the first `count` rows of each key, where they stand.
    pub fn first_of_each(&self, key: &str, count: usize) -> Self {
        let key = self.column(key);
        let mut kept: Vec<DatumRow> = Vec::new();
        for row in &self.rows {
            if kept.iter().filter(|other| other[key] == row[key]).count() < count {
                kept.push(row.clone());
            }
        }
        self.with_rows(kept)
    }

    /// Aggregates some rows that have this table's fields.
    pub fn aggregate<'a>(
        &self,
        call: &AggregateCall,
        rows: impl Iterator<Item = &'a DatumRow>,
    ) -> Datum {
        let (AggregateCall::Sum(field) | AggregateCall::Max(field)) = call else {
            return Datum::Int(rows.count() as i64);
        };
        let column = self.column(field);
        let values = rows.map(|row| row[column].clone());
        let present = values.filter(|value| !value.is_null());
        let result = match call {
            AggregateCall::Sum(_) => present.reduce(|sum, value| sum.plus(&value)),
            _ => present.max(),
        };
        result.unwrap_or(Datum::Null)
    }

    /// The key and then the named aggregates, sorted by the key.
    pub fn group(&self, key: &str, aggregates: &[(String, AggregateCall)]) -> Self {
        let column = self.column(key);
        let keys = self.first_of_each(key, 1).sort(key, false);
        let mut groups = keys.select(&[key.to_owned()]);
        for (name, call) in aggregates {
            groups = groups.derive(name, |group| {
                self.aggregate(call, self.rows.iter().filter(|row| row[column] == group[0]))
            });
        }
        groups
    }

    /// Appends a window function. `value` gets the rows of a row's partition, sorted stably by
    /// `order` if that is given, and the row's position among them.
    pub fn window(
        &self,
        name: &str,
        partition: &str,
        order: Option<(&str, bool)>,
        value: impl Fn(&[&DatumRow], usize) -> Datum,
    ) -> Self {
        let partition = self.column(partition);
        self.derive(name, |row| {
            let mut peers: Vec<&DatumRow> = self.rows.iter().collect();
            peers.retain(|other| other[partition] == row[partition]);
            if let Some((field, descending)) = order {
                let column = self.column(field);
                peers.sort_by(|a, b| compare(&a[column], &b[column], descending));
            }
            // Equal rows are told apart by their addresses.
            let position = peers.iter().position(|other| std::ptr::eq(*other, row));
            value(&peers, position.unwrap())
        })
    }

    /// Joins on a key that both tables have. They must share no other name.
    pub fn join(&self, right: &Self, key: &str, how: How, nulls_match: bool) -> Self {
        let left_key = self.column(key);
        let right_key = right.column(key);
        let matches = |left: &DatumRow, right: &DatumRow| {
            left[left_key] == right[right_key] && (nulls_match || !left[left_key].is_null())
        };
        let has_match = |left: &DatumRow| right.rows.iter().any(|right| matches(left, right));
        match how {
            How::Semi => return self.filter(has_match),
            How::Anti => return self.filter(|left| !has_match(left)),
            _ => {}
        }

        let pair = |left: &DatumRow, right: &DatumRow| {
            [&left[..], &right[..right_key], &right[right_key + 1..]].concat()
        };
        let mut rows = Vec::new();
        for left in &self.rows {
            let partners = right.rows.iter().filter(|right| matches(left, right));
            rows.extend(partners.map(|right| pair(left, right)));
            if matches!(how, How::Left | How::Full) && !has_match(left) {
                rows.push(pair(left, &vec![Datum::Null; right.names.len()]));
            }
        }
        if matches!(how, How::Right | How::Full) {
            for right in &right.rows {
                if !self.rows.iter().any(|left| matches(left, right)) {
                    let mut left = vec![Datum::Null; self.names.len()];
                    left[left_key] = right[right_key].clone();
                    rows.push(pair(&left, right));
                }
            }
        }
        let right_names = right.names.iter().filter(|name| *name != key);
        let names = self.names.iter().chain(right_names).cloned().collect();
        Self { names, rows }
    }

    /// The names and then each row, as lines.
    pub fn to_lines(&self, separator: &str, null: &str) -> Vec<String> {
        let mut lines = vec![self.names.join(separator)];
        for row in &self.rows {
            let values: Vec<String> = row.iter().map(|value| value.to_text(null)).collect();
            lines.push(values.join(separator));
        }
        lines
    }
}
