//! What the tables of SQL databases share. A database supplies a [`Transaction`], and this module
//! decides what a sink does in it.
//!
//! | File | Holds |
//! |---|---|
//! | `ranges` | Where a table is cut into segments |
//! | `sink` | The steps of a sink, and the transaction that a flow's sinks share |
//! | `replace` | Whether a table's rows may be replaced, and the SQL that does it |
//! | `marker` | What a database remembers of Flumen's last write |
//! | `new_rows` | The rows to write, and which of them have changed |
//! | `column_kind` | Which fields suit a column that Flumen created |

mod column_kind;
mod marker;
mod new_rows;
mod ranges;
mod replace;
mod sink;
mod sql;
mod transaction;

pub(crate) use marker::{inherit_from_marker, marker_query};
pub(crate) use new_rows::NewRows;
pub(crate) use ranges::{CANDIDATE_MASK, choose_boundaries, range_name};
pub(crate) use sink::{Database, OpenTransactions, open_sink, sink_version, staging_options};
pub(crate) use sql::{Selection, literal, quote, quote_all, unsupported_type};
pub(crate) use transaction::{MARKER_TABLE, SqlTable, TableContent, Transaction};
