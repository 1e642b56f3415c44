//! A task's side of reading: the query for one range of a table.

use arrow::array::Array;
use arrow::datatypes::DataType;
use flumen_base::Result;
use flumen_schemes::{FieldComparison, to_text};
use flumen_taps::Taps;
use serde::{Deserialize, Serialize};

use super::copy_reader::CopyReader;
use super::decode::WireType;
use super::options::ConnectOptions;
use super::snapshot::SnapshotSession;
use crate::connector::{SegmentBatch, SegmentBatches, SegmentRead};
use crate::database::literal;

/// How a task reads one segment.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RangePlan {
    /// The URL, without its secrets filled in.
    pub(super) url: String,
    pub(super) snapshot: String,
    /// The table or the query, as SQL.
    pub(super) relation: String,
    /// The conditions on its rows, which are called `t`, that make the range.
    pub(super) bounds: Vec<String>,
    /// The list of its primary key's columns, or nothing.
    pub(super) order: String,
    pub(super) columns: Vec<WireType>,
}

pub(super) fn read_range(read: &SegmentRead, taps: &Taps) -> Result<SegmentBatches> {
    let plan: RangePlan = read.plan()?;
    // If `types` has given a field another type, it is parsed from what the server prints.
    let column = |field: usize| {
        let wanted = read.schema.field(field);
        let wire = &plan.columns[field];
        let is_own_type = wire.data_type() == *wanted.data_type();
        let wire = if is_own_type {
            wire.clone()
        } else {
            WireType::Text
        };
        (wanted.name().clone(), wire, is_own_type)
    };
    let mut conditions = plan.bounds.clone();
    for comparison in read.filter.iter().flat_map(|filter| filter.comparisons()) {
        if let (name, wire, true) = column(comparison.field) {
            conditions.extend(condition(&wire.select(&name), &wire, &comparison));
        }
    }
    let mut rest = format!("FROM {} AS t", plan.relation);
    if !conditions.is_empty() {
        rest += &format!(" WHERE {}", conditions.join(" AND "));
    }
    if !plan.order.is_empty() {
        rest += &format!(" ORDER BY {}", plan.order);
    }
    let columns = read.fields.iter().map(|&field| column(field));
    let columns = columns.map(|(name, wire, _)| (name, wire)).collect();

    let snapshot = SnapshotSession::new(&ConnectOptions::new(&plan.url, taps)?, &plan.snapshot)?;
    let mut reader = CopyReader::start(&snapshot.session, columns, &rest)?;
    let mut snapshot = Some(snapshot);
    let mut next = move || -> Result<Option<SegmentBatch>> {
        let Some(open) = snapshot.take() else {
            return Ok(None);
        };
        let batch = reader.next_batch(&open.session)?;
        match batch {
            Some(_) => snapshot = Some(open),
            None => open.finish()?,
        }
        Ok(batch)
    };
    Ok(Box::new(std::iter::from_fn(move || next().transpose())))
}

/// A comparison as SQL, if the server is sure to keep every row that Flumen would. It may not for
/// floats, or for the order of text.
fn condition(column: &str, wire: &WireType, comparison: &FieldComparison) -> Option<String> {
    let FieldComparison {
        operator, values, ..
    } = comparison;
    let is_equality = *operator == "=";
    let sql_type = match wire {
        WireType::Bool => "bool",
        WireType::Int => "int8",
        WireType::Decimal(..) => "numeric",
        WireType::Date => "date",
        WireType::Timestamp => "timestamp",
        WireType::Instant => "timestamptz",
        WireType::Text if is_equality => "text",
        WireType::Uuid if is_equality => "uuid",
        _ => return None,
    };
    let is_same_type = match (values.data_type(), wire.data_type()) {
        (given, DataType::Utf8) => given.is_string(),
        (given, own) => *given == own,
    };
    let is_understood = |text: &str| match wire {
        WireType::Text => !text.contains('\0'),
        WireType::Uuid => uuid::Uuid::try_parse(text).is_ok_and(|uuid| uuid.to_string() == text),
        // The years before 1 and after 9999 are spelled otherwise.
        _ if values.data_type().is_temporal() => {
            text.starts_with(|c: char| c.is_ascii_digit()) && !text.starts_with("0000")
        }
        _ => true,
    };
    let texts = to_text(values).ok()?;
    let constant = |text: Option<&str>| text.filter(|text| is_understood(text)).map(literal);
    let constants = texts.iter().map(constant).collect::<Option<Vec<_>>>()?;
    is_same_type.then(|| match &constants[..] {
        [only] => format!("{column} {operator} {only}::{sql_type}"),
        all => format!(
            "{column} {operator} ANY (ARRAY[{}]::{sql_type}[])",
            all.join(", ")
        ),
    })
}
