//! What tasks count as they run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use datafusion::execution::TaskContext;
use flumen_graph::{Error, Result};
use serde::{Deserialize, Serialize};

/// What the tasks of some jobs have counted so far. It is found in their context.
///
/// A backend whose tasks run elsewhere gives each its own, and brings them back with [`export`](Self::export) and
/// [`import`](Self::import) as often as it likes.
#[derive(Default)]
pub struct Laps(Mutex<BTreeMap<(usize, usize), Arc<RunningLap>>>);

pub(crate) struct RunningLap {
    pub(crate) stage: usize,
    lap: Mutex<Lap>,
}

/// One task.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Lap {
    pub(super) stage: usize,
    /// The operator that the others of the task feed.
    last: usize,
    pub(super) partition: usize,
    pub(super) started: SystemTime,
    /// When it last did anything.
    pub(super) ended: SystemTime,
    pub(super) bytes_read: u64,
    /// The rows that each operator has yielded, and the time that it took for that itself.
    pub(super) operators: BTreeMap<usize, (u64, Duration)>,
}

impl Laps {
    /// Those of the job that has this context.
    pub fn of(context: &TaskContext) -> Arc<Self> {
        context.session_config().get_extension().unwrap_or_default()
    }

    /// All of them, for another process of the same build.
    pub fn export(&self) -> Result<Vec<u8>> {
        let mut laps = Vec::new();
        self.visit(|lap| laps.push(lap.clone()));
        serde_json::to_vec(&laps).map_err(Error::internal)
    }

    /// Takes in what another process has exported, in place of all that it knows of those tasks.
    pub fn import(&self, exported: &[u8]) -> Result<()> {
        for lap in serde_json::from_slice::<Vec<Lap>>(exported).map_err(Error::internal)? {
            self.put(lap);
        }
        Ok(())
    }

    /// A task that runs again replaces its lap, so that it counts once.
    pub(crate) fn start(&self, stage: usize, last: usize, partition: usize) -> Arc<RunningLap> {
        let (now, operators) = (SystemTime::now(), BTreeMap::new());
        self.put(Lap {
            stage,
            last,
            partition,
            started: now,
            ended: now,
            bytes_read: 0,
            operators,
        })
    }

    fn put(&self, lap: Lap) -> Arc<RunningLap> {
        let key = (lap.last, lap.partition);
        let running = Arc::new(RunningLap {
            stage: lap.stage,
            lap: Mutex::new(lap),
        });
        lock(&self.0).insert(key, Arc::clone(&running));
        running
    }

    pub(super) fn visit(&self, mut visit: impl FnMut(&Lap)) {
        lock(&self.0)
            .values()
            .for_each(|running| visit(&lock(&running.lap)));
    }
}

impl RunningLap {
    /// That of the task which has this context, if it is being measured.
    pub(crate) fn of(context: &TaskContext) -> Option<Arc<Self>> {
        context.session_config().get_extension()
    }

    pub(crate) fn count(&self, operator: usize, rows: u64, busy: Duration) {
        let mut lap = lock(&self.lap);
        lap.ended = SystemTime::now();
        let counted = lap.operators.entry(operator).or_default();
        *counted = (counted.0 + rows, counted.1 + busy);
    }

    pub(crate) fn count_bytes(&self, bytes: u64) {
        lock(&self.lap).bytes_read += bytes;
    }
}

/// Counts are worth having even after a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
