//! Tables in PostgreSQL, read and written with binary `COPY`.
//!
//! The driver exports a snapshot, and every task imports it. The server cuts a table into ranges of
//! its primary key and fingerprints them, so that only the ranges that have changed are fetched.
//!
//! | File | Holds |
//! |---|---|
//! | `options`, `tls`, `connection`, `session` | Connecting |
//! | `snapshot` | Transactions that all see the same rows |
//! | `relation`, `content` | What a table is, and hashes of what it holds |
//! | `source`, `key_ranges`, `range` | The driver's and the tasks' sides of reading |
//! | `copy_reader`, `decode`, `encode` | `COPY`'s binary format |
//! | `transaction`, `target` | Writing |

mod connection;
mod connector;
mod content;
mod copy_reader;
mod decode;
mod encode;
mod key_ranges;
mod options;
mod range;
mod relation;
mod session;
mod snapshot;
mod source;
mod target;
mod tls;
mod transaction;

pub(crate) use connector::PostgresConnector;
