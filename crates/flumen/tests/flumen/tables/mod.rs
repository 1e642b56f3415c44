//! Tables that are not files. `conformance` runs against every kind, `databases` against those with
//! SQL, and the others test what one kind has by itself.
//!
//! The cases for PostgreSQL need a server, and so are ignored: see `.ci/postgres`.

mod conformance;
mod databases;
mod delta;
mod postgres;
mod sqlite;
mod store;
