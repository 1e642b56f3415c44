//! Tables in SQLite files.
//!
//! Only one connection can see a snapshot of a file, and a column's type is known only once all its
//! values have been seen. So the driver reads a table once, and *spools* its values to a temporary
//! file as they are. Tasks decode ranges of that file.

mod bind;
mod columns;
mod connection;
mod connector;
mod source;
mod spool;
mod transaction;

pub(crate) use connector::SqliteConnector;
