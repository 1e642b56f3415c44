//! The driver's side of reading: a table's types, its ranges and their fingerprints.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use flumen_base::{Error, Result, digest};

use super::content::{HASH_OF_VALUES, HASH_OF_VERSION, goes_by_versions, version_context};
use super::decode::WireType;
use super::range::RangePlan;
use super::relation::{FoundRelation, RelationName, relation_names};
use super::session::{Session, parse_number};
use crate::connector::{SnapshotField, SnapshotSegment};
use crate::database::{
    CANDIDATE_MASK, Selection, choose_boundaries, literal, quote, quote_all, range_name,
};
use crate::table_address::TableAddress;

/// The precision of a decimal whose values fit it, as for files.
const SHORT_DECIMAL_DIGITS: u8 = 18;

/// A table, a view or a query, in a snapshot.
pub(super) struct RemoteRows<'a> {
    session: &'a Session,
    /// None for a query.
    found: Option<FoundRelation>,
    /// The rows, as SQL.
    relation: String,
    names: Vec<String>,
    columns: Vec<WireType>,
    /// The name of each column's type, as SQL.
    type_names: Vec<String>,
}

/// The primary key, and the values of its first column at which ranges start.
#[derive(Default)]
struct KeyRanges {
    key: Vec<String>,
    /// The first column, as SQL.
    first: String,
    /// Constants, as SQL.
    boundaries: Vec<String>,
}

impl<'a> RemoteRows<'a> {
    pub(super) fn find(
        session: &'a Session,
        table: &TableAddress,
        selection: &Selection<'_>,
    ) -> Result<Self> {
        let mut found = None;
        if let Selection::Table(name) = selection {
            found = FoundRelation::find(session, &RelationName::parse(name)?)?;
        }
        let (relation, statement) = match (&found, selection) {
            (Some(found), _) => {
                let relation = found.name.sql();
                let statement = session.describe(&format!("SELECT * FROM {relation}"))?;
                (relation, statement)
            }
            // Being parsed alone shows that the query is one whole statement. It may end in a comment.
            (None, Selection::Query(query)) => (format!("({query}\n)"), session.describe(query)?),
            (None, _) => return Err(Selection::not_found(table, &relation_names(session)?)),
        };
        let columns = statement.columns().iter();
        Ok(Self {
            session,
            found,
            relation,
            names: columns.clone().map(|column| column.name().into()).collect(),
            columns: (columns.clone())
                .map(|column| WireType::of(column.type_(), column.type_modifier()))
                .collect(),
            type_names: columns
                .map(|column| {
                    format!(
                        "{}.{}",
                        quote(column.type_().schema()),
                        quote(column.type_().name())
                    )
                })
                .collect(),
        })
    }

    /// The fields. This gives each numeric of no declared size the size of its values.
    pub(super) fn fields(&mut self) -> Result<Vec<SnapshotField>> {
        let mut fields = Vec::new();
        for (name, wire) in self.names.iter().zip(&mut self.columns) {
            let column = format!("t.{}", quote(name));
            let mut refusal = None;
            let (item, values) = match &mut *wire {
                WireType::List(item) => (&mut **item, format!("unnest({column})")),
                item => (item, column),
            };
            if matches!(item, WireType::UnsizedDecimal | WireType::Money) {
                match size_of_values(self.session, &self.relation, &values)? {
                    Some(sized) => *item = sized,
                    None => refusal = Some(too_many_digits(name)),
                }
            }
            let mut field = SnapshotField::new(name, wire.data_type());
            field.facts.refusal = refusal;
            fields.push(field);
        }
        Ok(fields)
    }

    /// Cuts the rows into ranges, and fingerprints each.
    pub(super) fn segments(&self, url: &str, snapshot: &str) -> Result<Vec<SnapshotSegment>> {
        let ranges = self.key_ranges()?;
        let (hash, context) = match &self.found {
            Some(found) if goes_by_versions(self.session, found)? => {
                (HASH_OF_VERSION, version_context(self.session, found)?)
            }
            _ => (HASH_OF_VALUES, Vec::new()),
        };
        let range_of_row = match &ranges.boundaries[..] {
            [] => "0".into(),
            all => format!("width_bucket({}, ARRAY[{}])", ranges.first, all.join(", ")),
        };
        let mut sums = vec![(0, String::new()); ranges.boundaries.len() + 1];
        for row in self.session.rows(&format!(
            "SELECT {range_of_row}, count(*), sum({hash}) FROM {} AS t GROUP BY 1",
            self.relation
        ))? {
            sums[parse_number::<usize>(&row[0])?] = (parse_number(&row[1])?, row[2].clone());
        }

        let row_bytes: u64 = self.columns.iter().map(estimated_bytes).sum();
        let mut segments = Vec::new();
        for (index, (rows, sum)) in sums.into_iter().enumerate() {
            let start = index
                .checked_sub(1)
                .map(|before| (">=", &ranges.boundaries[before]));
            let end = ranges.boundaries.get(index).map(|end| ("<", end));
            let bounds = start.into_iter().chain(end);
            let plan = RangePlan {
                url: url.into(),
                snapshot: snapshot.into(),
                relation: self.relation.clone(),
                bounds: bounds
                    .map(|(operator, key)| format!("{} {operator} {key}", ranges.first))
                    .collect(),
                order: quote_all("t.", &ranges.key),
                columns: self.columns.clone(),
            };
            // A range's versions are those of other rows too, so its bounds must tell it from them.
            let fingerprint = digest(&(rows, sum, &context, &plan.bounds, &plan.order))?;
            let size = rows * row_bytes;
            segments.push(SnapshotSegment::new(
                range_name(index),
                size,
                rows,
                fingerprint,
                &plan,
            )?);
        }
        Ok(segments)
    }

    fn key_ranges(&self) -> Result<KeyRanges> {
        let key = match &self.found {
            Some(found) => found.primary_key(self.session)?,
            None => Vec::new(),
        };
        let position = self.names.iter().position(|name| key.first() == Some(name));
        let Some(position) = position.filter(|&at| !matches!(self.columns[at], WireType::List(_)))
        else {
            return Ok(KeyRanges {
                key,
                ..KeyRanges::default()
            });
        };
        let type_name = &self.type_names[position];
        let first = format!("t.{}::{type_name}", quote(&key[0]));
        let list = quote_all("t.", &key);
        let hash = if key.len() == 1 && self.columns[position] == WireType::Int {
            format!("hashint8extended({first}, 0)")
        } else {
            format!("hashtextextended(ROW({list})::text COLLATE \"C\", 0)")
        };
        // Values that print differently may be equal, so the server says which candidates tie.
        let candidates = self.session.rows(&format!(
            "SELECT {first}::text, {hash}, dense_rank() OVER (ORDER BY {first}) FROM {} AS t \
             WHERE {hash} & {CANDIDATE_MASK} = 0 ORDER BY {list}",
            self.relation
        ))?;
        let hashes = candidates
            .iter()
            .map(|row| parse_number(&row[1]).map(i64::cast_unsigned));
        let mut chosen = choose_boundaries(&hashes.collect::<Result<Vec<_>>>()?);
        chosen.dedup_by_key(|index| &candidates[*index][2]);
        let constant = |index: usize| format!("{}::{type_name}", literal(&candidates[index][0]));
        Ok(KeyRanges {
            boundaries: chosen.into_iter().map(constant).collect(),
            key,
            first,
        })
    }
}

/// The decimal that holds all these `values` of a relation, if any does.
fn size_of_values(session: &Session, relation: &str, values: &str) -> Result<Option<WireType>> {
    // `NaN` and the infinities have no scale.
    let sizes = session.rows(&format!(
        "SELECT coalesce(max(scale(v)), 0), length(trunc(coalesce(max(abs(v)), 0))::text) \
         FROM (SELECT {values}::numeric AS v FROM {relation} AS t) AS s WHERE scale(v) IS NOT NULL"
    ))?;
    let sizes = sizes.concat();
    let scale: usize = parse_number(&sizes[0])?;
    let digits = scale + parse_number::<usize>(&sizes[1])?;
    let mut precisions = [SHORT_DECIMAL_DIGITS, DECIMAL128_MAX_PRECISION].into_iter();
    let precision = precisions.find(|precision| digits <= usize::from(*precision));
    Ok(precision.map(|precision| WireType::Decimal(precision, scale as i8)))
}

fn too_many_digits(name: &str) -> Error {
    Error::data(format!(
        "the column `{name}` needs more than the 38 digits of a decimal"
    ))
    .with_hint(format!(
        "set `types: {{{name}: text}}`, or round it in a `query`"
    ))
}

/// About how many bytes a value takes in a `COPY`, with its length.
fn estimated_bytes(wire: &WireType) -> u64 {
    match wire.data_type() {
        DataType::Boolean => 5,
        other => 4 + other.primitive_width().unwrap_or(20) as u64,
    }
}
