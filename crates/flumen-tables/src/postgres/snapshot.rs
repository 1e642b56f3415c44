//! Transactions, in any process, that all see the database as it was at one moment.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use flumen_base::{ContentHash, Error, Result};

use super::options::ConnectOptions;
use super::session::Session;
use crate::database::literal;

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
/// How long a session waits for the next range. It holds its locks until then.
const IDLE_TIME: Duration = Duration::from_secs(1);

/// The sessions of this process that wait to be used again.
static IDLE: Mutex<Vec<IdleSession>> = Mutex::new(Vec::new());

struct IdleSession {
    serial: u64,
    key: (ContentHash, String),
    session: Session,
}

fn idle() -> MutexGuard<'static, Vec<IdleSession>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A snapshot, which others can import until this is dropped.
///
/// Its transaction reads no table. If it held a lock, a waiting `ALTER TABLE` would stand between it
/// and the tasks, and each would wait for another for ever.
pub(super) struct ExportedSnapshot {
    pub(super) id: String,
    _session: Session,
}

impl ExportedSnapshot {
    pub(super) fn new(options: &ConnectOptions) -> Result<Self> {
        let session = Session::begin(options, BEGIN)?;
        let [id] = session
            .row("SELECT pg_export_snapshot()")?
            .ok_or_else(|| Error::io("the server exported no snapshot"))?;
        Ok(Self {
            id,
            _session: session,
        })
    }
}

/// A session that has imported a snapshot.
pub(super) struct SnapshotSession {
    key: (ContentHash, String),
    pub(super) session: Session,
}

impl SnapshotSession {
    pub(super) fn new(options: &ConnectOptions, snapshot: &str) -> Result<Self> {
        let key = (options.identity(), snapshot.to_owned());
        let waiting = idle().extract_if(.., |idle| idle.key == key).next();
        let session = match waiting {
            Some(idle) => idle.session,
            None => {
                let import = format!("{BEGIN}; SET TRANSACTION SNAPSHOT {}", literal(snapshot));
                Session::begin(options, &import)?
            }
        };
        Ok(Self { key, session })
    }

    /// Vouches for what has been read, and keeps the session for the next reader.
    ///
    /// `TRUNCATE`, and an `ALTER TABLE` that rewrites a table, make it look empty to every earlier
    /// snapshot. Both give it a new file, which this looks for among the tables that were read.
    pub(super) fn finish(self) -> Result<()> {
        const REWRITTEN: &str = "SELECT c.relname FROM pg_locks l JOIN pg_class c ON c.oid = l.relation \
            WHERE l.pid = pg_backend_pid() AND c.relkind IN ('r', 'm') AND c.relfilenode <> 0 \
            AND c.relfilenode <> pg_relation_filenode(c.oid)";
        if let Some([table]) = self.session.row(REWRITTEN)? {
            let message = format!("`{table}` was truncated or rewritten during this run");
            return Err(Error::io(message).with_hint("run again"));
        }
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let mut waiting = idle();
        self.session.thread.spawn(async move {
            tokio::time::sleep(IDLE_TIME).await;
            idle().retain(|idle| idle.serial != serial);
        });
        waiting.push(IdleSession {
            serial,
            key: self.key,
            session: self.session,
        });
        Ok(())
    }
}
