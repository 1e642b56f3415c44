//! Opening a SQLite file, and its errors.

use std::path::{Path, PathBuf};
use std::time::Duration;

use flumen_base::{Error, Result};
use flumen_taps::Address;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use crate::table_address::TableAddress;

/// How long to wait for another program's transaction.
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);

/// The file of a table's database.
pub(super) fn database_file(table: &TableAddress, base: &Path) -> Result<PathBuf> {
    let address = Address::parse(&table.path, base)?;
    address.local_path().map(PathBuf::from).ok_or_else(|| {
        let path = flumen_graph::Source::shown_path(&table.path);
        Error::mistake(format!(
            "`{path}` is no database that Flumen can connect to"
        ))
        .with_hint("a `table` or a `query` needs a `postgres://` URL, or a local SQLite file")
    })
}

/// Opens a file, which is created only if `creates`.
///
/// Even a reader opens it for writing if it may, as only then can SQLite roll back what a killed
/// writer has left.
pub(super) fn open(file: &Path, creates: bool) -> Result<Connection> {
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    flags.set(OpenFlags::SQLITE_OPEN_CREATE, creates);
    let connection = Connection::open_with_flags(file, flags).map_err(to_error)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(to_error)?;
    Ok(connection)
}

/// The first column of a query's rows.
pub(super) fn texts(connection: &Connection, sql: &str) -> Result<Vec<String>> {
    let mut statement = connection.prepare(sql).map_err(to_error)?;
    let rows = statement
        .query_map([], |row| row.get(0))
        .map_err(to_error)?;
    rows.collect::<Result<_, _>>().map_err(to_error)
}

pub(super) fn to_error(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch) => Error::data(error),
        Some(ErrorCode::NotADatabase) => Error::data("it is not a SQLite file, or it is encrypted"),
        Some(ErrorCode::DatabaseBusy) => Error::io("another program keeps the database locked")
            .with_hint("run again once its transaction has ended"),
        _ => match error {
            // A table may be missing only because another flow has yet to write it.
            rusqlite::Error::SqlInputError { msg, .. } if !msg.starts_with("no such table") => {
                Error::mistake(msg)
            }
            rusqlite::Error::MultipleStatement => Error::mistake("a `query` is one statement"),
            other => Error::io(other),
        },
    }
}
