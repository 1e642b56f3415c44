//! Delta Lake tables, after the Delta Transaction Log Protocol.
//!
//! The log is read and written through taps, so a table can be on any store. Its files are read by
//! the Parquet scheme, and each is a segment. A sink is a folder of parts, with a folder's reuse and
//! history, whose commit is an entry in the log.
//!
//! | File | Holds |
//! |---|---|
//! | `actions`, `log`, `checkpoint` | The log, and a table's state at one version |
//! | `features`, `schema` | What Flumen can honour, and the types |
//! | `source`, `file_reader`, `deletion_vector` | Reading |
//! | `sink`, `last_write`, `commit`, `part`, `compare` | Writing |

mod actions;
mod checkpoint;
mod commit;
mod compare;
mod connector;
mod deletion_vector;
mod features;
mod file_reader;
mod last_write;
mod log;
mod part;
mod schema;
mod sink;
mod source;

pub(crate) use connector::DeltaConnector;
