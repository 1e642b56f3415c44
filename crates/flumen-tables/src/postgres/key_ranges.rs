//! The ranges of its primary key into which a table is cut. The rows are called `t`.

use flumen_base::Result;
use tokio_postgres::Column;

use super::decode::WireType;
use super::relation::{FoundRelation, RelationName, type_sql};
use super::session::{Session, parse_number};
use crate::database::{CANDIDATE_MASK, choose_boundaries, literal, quote, quote_all};

/// A block has 16,384 keys, or so many times four that there are fewer than [`MAX_BLOCKS`].
const MIN_BLOCK_BITS: u32 = 14;
const MAX_BLOCK_BITS: u32 = 22;
const MAX_BLOCKS: i64 = 1024;
/// Blocks make poor ranges if fewer of their keys are in use than one in so many.
const MAX_KEYS_PER_ROW: u64 = 4;
const ESTIMATE_MARGIN: u64 = 8;

/// Without a key, all the rows are one range.
#[derive(Default)]
pub(super) struct KeyRanges {
    key: Vec<String>,
    /// The key's first column, if ranges can go by it.
    first: Option<RangeColumn>,
    /// The values of that column at which the ranges after the first start, as SQL.
    boundaries: Vec<String>,
}

struct RangeColumn {
    /// The column and its type, as SQL.
    value: String,
    sql_type: String,
    is_int: bool,
}

impl KeyRanges {
    /// One range of a table that has these `columns`.
    pub(super) fn new(
        session: &Session,
        table: &FoundRelation,
        columns: &[Column],
    ) -> Result<Self> {
        let key = table.primary_key(session)?;
        let first = columns
            .iter()
            .find(|column| key.first().is_some_and(|name| name == column.name()));
        let first = first.and_then(|column| {
            let wire = WireType::of(column.type_(), column.type_modifier());
            let sql_type = type_sql(column.type_());
            (!matches!(wire, WireType::List(_))).then(|| RangeColumn {
                value: format!("t.{}::{sql_type}", quote(column.name())),
                sql_type,
                is_int: wire == WireType::Int,
            })
        });
        Ok(Self {
            key,
            first,
            boundaries: Vec::new(),
        })
    }

    /// If the key is one whole number, such as a serial id, and its values lie close together: the
    /// number of low bits to drop from it to get a *block* of keys that would do for a range.
    pub(super) fn block_bits(
        &self,
        session: &Session,
        relation: &str,
        estimated_rows: u64,
    ) -> Result<Option<u32>> {
        let ([key], Some(RangeColumn { is_int: true, .. })) = (&self.key[..], &self.first) else {
            return Ok(None);
        };
        // Without a cast, the key's index answers this.
        let key = quote(key);
        let bounds = format!("SELECT min(t.{key}), max(t.{key}) FROM {relation} AS t");
        let bounds = session.rows(&bounds)?.concat();
        let (Ok(least), Ok(greatest)) = (bounds[0].parse::<i64>(), bounds[1].parse::<i64>()) else {
            return Ok(None);
        };
        // The estimate only spares a scan where it leaves no doubt, since it changes by itself.
        if greatest.abs_diff(least) / ESTIMATE_MARGIN / MAX_KEYS_PER_ROW > estimated_rows {
            return Ok(None);
        }
        let mut choices = (MIN_BLOCK_BITS..=MAX_BLOCK_BITS).step_by(2);
        Ok(choices.find(|bits| (greatest >> bits) - (least >> bits) < MAX_BLOCKS))
    }

    /// The expression for the block of a row.
    pub(super) fn block_of_row(&self, bits: u32) -> String {
        format!("{}::int8 >> {bits}", self.order())
    }

    /// Makes a range of each of these blocks, which ascend and come with their numbers of rows.
    /// Returns false, and does nothing, if their rows are too few or too uneven for that.
    pub(super) fn cut_at_blocks(&mut self, bits: u32, blocks: &[(i64, u64)]) -> bool {
        let rows: u64 = blocks.iter().map(|(_, rows)| rows).sum();
        // The first and the last block may have only just begun.
        let inner_blocks = blocks.len().saturating_sub(2) as u64;
        let is_dense = rows >= (inner_blocks << bits) / MAX_KEYS_PER_ROW;
        let is_divided = bits == MIN_BLOCK_BITS || blocks.len() as i64 >= MAX_BLOCKS / 8;
        let Some(column) = self.first.as_ref().filter(|_| is_dense && is_divided) else {
            return false;
        };
        let start = |(block, _): &(i64, u64)| column.constant(&(block << bits).to_string());
        self.boundaries = blocks.iter().skip(1).map(start).collect();
        true
    }

    /// Cuts where the next run will too, if the keys nearby are the same. This scans the keys.
    pub(super) fn cut_by_content(&mut self, session: &Session, relation: &str) -> Result<()> {
        let Some(column @ RangeColumn { value, .. }) = &self.first else {
            return Ok(());
        };
        let key = self.order();
        let hash = if column.is_int && self.key.len() == 1 {
            format!("hashint8extended({value}, 0)")
        } else {
            format!("hashtextextended(ROW({key})::text COLLATE \"C\", 0)")
        };
        // Values that print differently may be equal, so the server says which candidates tie.
        let candidates = session.rows(&format!(
            "SELECT {value}::text, {hash}, dense_rank() OVER (ORDER BY {value}) \
             FROM {relation} AS t WHERE {hash} & {CANDIDATE_MASK} = 0 ORDER BY {key}"
        ))?;
        let hashes = candidates
            .iter()
            .map(|row| parse_number(&row[1]).map(i64::cast_unsigned));
        let mut chosen = choose_boundaries(&hashes.collect::<Result<Vec<_>>>()?);
        chosen.dedup_by_key(|index| &candidates[*index][2]);
        let constant = |index: usize| column.constant(&candidates[index][0]);
        self.boundaries = chosen.into_iter().map(constant).collect();
        Ok(())
    }

    /// Cuts at the bounds of the histogram that `ANALYZE` has made, if it has.
    pub(super) fn cut_by_statistics(
        &mut self,
        session: &Session,
        table: &RelationName,
    ) -> Result<()> {
        let Some(
            column @ RangeColumn {
                value, sql_type, ..
            },
        ) = &self.first
        else {
            return Ok(());
        };
        // The union gives the bounds the column's collation, so they are sorted as it compares.
        let bounds = session.rows(&format!(
            "SELECT bound::text FROM (SELECT {value} AS bound FROM {} AS t WHERE false UNION \
               SELECT unnest(histogram_bounds::text::{sql_type}[]) FROM pg_stats \
               WHERE schemaname = {} AND tablename = {} AND attname = {}) AS s ORDER BY s.bound",
            table.sql(),
            literal(table.schema.as_deref().unwrap_or_default()),
            literal(&table.name),
            literal(&self.key[0])
        ))?;
        self.boundaries = bounds.iter().map(|row| column.constant(&row[0])).collect();
        Ok(())
    }

    pub(super) fn count(&self) -> usize {
        self.boundaries.len() + 1
    }

    /// The list of the key's columns.
    pub(super) fn order(&self) -> String {
        quote_all("t.", &self.key)
    }

    /// The conditions on the rows of the range at `index`.
    pub(super) fn bounds(&self, index: usize) -> Vec<String> {
        let Some(RangeColumn { value, .. }) = &self.first else {
            return Vec::new();
        };
        let start = index.checked_sub(1).map(|before| &self.boundaries[before]);
        let start = start.map(|start| format!("{value} >= {start}"));
        let end = self
            .boundaries
            .get(index)
            .map(|end| format!("{value} < {end}"));
        start.into_iter().chain(end).collect()
    }

    /// The expression for the index of a row's range.
    pub(super) fn range_of_row(&self) -> String {
        match &self.first {
            Some(RangeColumn { value, .. }) if self.count() > 1 => {
                format!(
                    "width_bucket({value}, ARRAY[{}])",
                    self.boundaries.join(", ")
                )
            }
            _ => "0".into(),
        }
    }
}

impl RangeColumn {
    fn constant(&self, text: &str) -> String {
        format!("{}::{}", literal(text), self.sql_type)
    }
}
