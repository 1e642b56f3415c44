//! SQL for the hash of a row, which the server adds up to a fingerprint. The rows are called `t`.
//!
//! Hashing a row's values costs the server more than sending them. So the rows of a large table are
//! hashed by their *versions*: the transactions that wrote them. Each insert and update makes a row
//! of a new transaction, and the rows of an old one can only become fewer.

use flumen_base::Result;

use super::relation::FoundRelation;
use super::session::Session;
use crate::database::literal;

/// A table with up to so many rows is hashed by its values. Its hash then outlasts an update that
/// changes nothing, and a dump and restore.
pub(super) const MAX_SMALL_ROWS: u64 = 100_000;

pub(super) const HASH_OF_VALUES: &str = "hashtextextended(ROW(t.*)::text COLLATE \"C\", 0)";
pub(super) const HASH_OF_VERSION: &str =
    "hashoidextended(t.tableoid, hash_array_extended(ARRAY[t.xmin], 0))";

/// Whether a query or a view's definition may decide the order of its rows, by itself or through
/// the views that it reads. A wrong yes costs at most a run that was not needed.
pub(super) fn may_be_ordered(session: &Session, sql: &str) -> Result<bool> {
    let has_order = |sql: &str| words(sql).any(|word| word.eq_ignore_ascii_case("order"));
    Ok(has_order(sql) || has_order(&definitions_of_views(session, sql)?))
}

/// The definitions of the user's views that `sql` may name, and of the views that those read.
fn definitions_of_views(session: &Session, sql: &str) -> Result<String> {
    let names = Vec::from_iter(words(sql).map(literal));
    let rows = session.rows(&format!(
        "WITH RECURSIVE used (oid) AS (\
           SELECT oid FROM pg_class WHERE relkind = 'v' \
             AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema') \
             AND (relname = ANY (ARRAY[{}]::name[]) OR strpos({}, '\"' || relname || '\"') > 0) \
           UNION SELECT c.oid FROM used JOIN pg_rewrite r ON r.ev_class = used.oid \
             JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid \
             JOIN pg_class c ON d.refclassid = 'pg_class'::regclass AND c.oid = d.refobjid \
           WHERE c.relkind = 'v') \
         SELECT pg_get_viewdef(oid) FROM used",
        names.join(", ").to_ascii_lowercase(),
        literal(sql)
    ))?;
    Ok(rows.concat().join(" "))
}

fn words(sql: &str) -> impl Iterator<Item = &str> {
    let words = sql.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}

/// A relation with one column, `hash`, of each row's values and position. A sum of other hashes
/// stays the same when rows change places, as they do if they are sorted by a column that is not
/// selected.
pub(super) fn hashes_in_order(relation: &str) -> String {
    format!(
        "(SELECT hashtextextended(ROW(t.*)::text COLLATE \"C\", row_number() OVER ()) AS hash \
          FROM {relation} AS t)"
    )
}

/// Whether a relation's rows are to be hashed by their versions.
pub(super) fn goes_by_versions(session: &Session, relation: &FoundRelation) -> Result<bool> {
    let beyond = format!(
        "SELECT 1 FROM {} OFFSET {MAX_SMALL_ROWS} LIMIT 1",
        relation.name.sql()
    );
    Ok(relation.has_plain_rows && !session.rows(&beyond)?.is_empty())
}

/// What else gives the versions of a table's rows their meaning: its columns, the labels of enums,
/// and the life of the server. A copy of the data that is started anew goes on with the same
/// transaction numbers as the original.
pub(super) fn version_context(session: &Session, relation: &FoundRelation) -> Result<Vec<String>> {
    let versions = "sum(hash_array_extended(ARRAY[xmin], 0))";
    let rows = session.rows(&format!(
        "SELECT pg_postmaster_start_time(), current_database(), (SELECT {versions} FROM pg_enum), \
           (SELECT {versions} FROM pg_attribute WHERE attrelid = {})",
        relation.oid
    ))?;
    Ok(rows.concat())
}
