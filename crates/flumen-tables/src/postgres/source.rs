//! The driver's side of reading: a table's types, its ranges and their fingerprints.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use flumen_base::{ContentHash, Error, Result, digest};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};
use tokio_postgres::Statement;

use super::content::{
    HASH_OF_VALUES, HASH_OF_VERSION, MAX_SMALL_ROWS, goes_by_versions, hashes_in_order,
    may_be_ordered, version_context,
};
use super::decode::WireType;
use super::key_ranges::KeyRanges;
use super::range::RangePlan;
use super::relation::{FoundRelation, RelationName, relation_names};
use super::session::{Session, parse_number};
use crate::connector::{SnapshotField, SnapshotSegment};
use crate::database::{Selection, inherit_from_marker, quote, range_name};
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
    statement: Statement,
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
            (None, Selection::Query(query)) => {
                let query = without_final_semicolon(query);
                (format!("({query}\n)"), session.describe(query)?)
            }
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
            statement,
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
        if let Some(found) = &self.found
            && let Some(marker) = found.marker(self.session)?
        {
            inherit_from_marker(&mut fields, &marker);
        }
        Ok(fields)
    }

    /// Cuts the rows into ranges. Fingerprints take a scan or two, so without them the ranges go by
    /// the server's statistics.
    pub(super) fn segments(
        &self,
        url: &str,
        snapshot: &str,
        with_fingerprints: bool,
    ) -> Result<Vec<SnapshotSegment>> {
        let mut ranges = KeyRanges::default();
        if let Some(found) = &self.found {
            ranges = KeyRanges::new(self.session, found, self.statement.columns())?;
        }
        let contents = if with_fingerprints {
            self.cut_with_fingerprints(&mut ranges)?
        } else {
            let rows = self.estimated_rows()?;
            if let Some(found) = self.found.as_ref().filter(|_| rows > MAX_SMALL_ROWS) {
                ranges.cut_by_statistics(self.session, &found.name)?;
            }
            let random = ContentHash::of_bytes(uuid::Uuid::new_v4().as_bytes());
            vec![(rows.div_ceil(ranges.count() as u64), random); ranges.count()]
        };

        let row_bytes: u64 = self.columns.iter().map(estimated_bytes).sum();
        let mut segments = Vec::new();
        for (index, (rows, content)) in contents.into_iter().enumerate() {
            let plan = RangePlan {
                url: url.into(),
                snapshot: snapshot.into(),
                relation: self.relation.clone(),
                bounds: ranges.bounds(index),
                order: ranges.order(),
                columns: self.columns.clone(),
            };
            // Ranges that one transaction wrote may have equal hashes, so the bounds go into the
            // fingerprint too.
            let fingerprint = digest(&(content, &plan.bounds, &plan.order))?;
            let size = rows.saturating_mul(row_bytes);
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

    /// Cuts where the next run will too. Returns the number of rows in each range, and a hash of
    /// them.
    fn cut_with_fingerprints(&self, ranges: &mut KeyRanges) -> Result<Vec<(u64, ContentHash)>> {
        let (hash, context, is_ordered) = match &self.found {
            Some(found) if goes_by_versions(self.session, found)? => (
                HASH_OF_VERSION,
                version_context(self.session, found)?,
                false,
            ),
            Some(found) => {
                let query = format!("SELECT pg_get_viewdef({})", found.oid);
                let definition = self.session.rows(&query)?.concat();
                let is_ordered = may_be_ordered(self.session, &definition.concat())?;
                (HASH_OF_VALUES, definition, is_ordered)
            }
            None => (
                HASH_OF_VALUES,
                Vec::new(),
                may_be_ordered(self.session, &self.relation)?,
            ),
        };
        // A view or a query has no key, so no other column of it is needed to group its rows.
        let (hash, hashed) = if is_ordered {
            ("t.hash", hashes_in_order(&self.relation))
        } else {
            (hash, self.relation.clone())
        };
        let summed_by = |group: &str| -> Result<Vec<(i64, (u64, ContentHash))>> {
            let rows = self.session.rows(&format!(
                "SELECT {group}, count(*), sum({hash}) FROM {hashed} AS t GROUP BY 1 ORDER BY 1"
            ))?;
            let parse = |row: &Vec<String>| {
                let content = (parse_number(&row[1])?, digest(&(&row[1..], &context))?);
                Ok((parse_number(&row[0])?, content))
            };
            rows.iter().map(parse).collect()
        };

        // Blocks are known before the rows are, so one scan does for both.
        let rows = self.estimated_rows()?;
        if let Some(bits) = ranges.block_bits(self.session, &self.relation, rows)? {
            let sums = summed_by(&ranges.block_of_row(bits))?;
            let blocks = Vec::from_iter(sums.iter().map(|(block, (rows, _))| (*block, *rows)));
            if ranges.cut_at_blocks(bits, &blocks) {
                return Ok(sums.into_iter().map(|(_, content)| content).collect());
            }
        }
        ranges.cut_by_content(self.session, &self.relation)?;
        let mut contents = vec![(0, ContentHash::of_bytes(&[])); ranges.count()];
        for (range, content) in summed_by(&ranges.range_of_row())? {
            contents[range as usize] = content;
        }
        Ok(contents)
    }

    fn estimated_rows(&self) -> Result<u64> {
        /// More would overflow the sums of sizes.
        const MAX_ROWS: f64 = 1e13;
        let explain = format!("EXPLAIN (FORMAT json) SELECT FROM {} AS t", self.relation);
        let plan = self.session.rows(&explain)?.concat().concat();
        let plan: serde_json::Value = serde_json::from_str(&plan).map_err(Error::io)?;
        Ok(plan[0]["Plan"]["Plan Rows"]
            .as_f64()
            .unwrap_or_default()
            .clamp(1.0, MAX_ROWS) as u64)
    }
}

/// Cuts a query at a `;` that only comments follow, since a subquery cannot hold one.
fn without_final_semicolon(query: &str) -> &str {
    // The server reports a query that cannot be split into tokens.
    let tokens = Tokenizer::new(&PostgreSqlDialect {}, query).tokenize();
    let tokens = tokens.unwrap_or_default();
    let is_code = |token: &Token| !matches!(token, Token::SemiColon | Token::Whitespace(_));
    let code_length = tokens.iter().rposition(is_code).map_or(0, |last| last + 1);
    let ending: String = tokens[code_length..]
        .iter()
        .skip_while(|token| !matches!(token, Token::SemiColon))
        .map(Token::to_string)
        .collect();
    // The comments may hold semicolons too.
    let semicolons = query.rmatch_indices(';').take(ending.matches(';').count());
    let first = semicolons.map(|(offset, _)| offset).min();
    &query[..first.unwrap_or(query.len())]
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
