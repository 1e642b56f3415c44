//! A lock for stores that have none: a small file that says until when it holds, renewed in the background.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use flumen_base::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Address;
use crate::store::Store;

const FORMAT_VERSION: u32 = 1;
const TERM: Duration = Duration::from_secs(60);
const RENEWAL: Duration = Duration::from_secs(10);
/// The holder gives up this long before others may take over, which allows for clocks that differ.
const MARGIN: Duration = Duration::from_secs(20);
/// Without conditional writes: how long a rival who also found the lease free is given to write.
const RIVALS: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Terms {
    version: u32,
    holder: String,
    /// Seconds since 1970.
    expires: u64,
}

impl Terms {
    /// Unreadable terms bind nobody: they are written atomically, so no run is relying on them.
    fn parse(bytes: Option<&[u8]>) -> Option<Self> {
        serde_json::from_slice(bytes?).ok()
    }

    fn is_running(&self) -> bool {
        now() < self.expires
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs()
}

pub(super) struct Lease {
    holder: Arc<Holder>,
    renewal: Option<(Sender<()>, JoinHandle<()>)>,
}

struct Holder {
    store: Store,
    file: Address,
    name: String,
    /// When the last terms that were written expire.
    expires: Mutex<u64>,
}

impl Lease {
    pub fn try_acquire(store: &Store, file: &Address) -> Result<Option<Self>> {
        let found = store.read(file)?;
        if Terms::parse(found.as_deref()).is_some_and(|terms| terms.is_running()) {
            return Ok(None);
        }
        let holder = Holder::new(store, file);
        if !holder.write_over(found.as_deref())? {
            thread::sleep(RIVALS);
        }
        // Reading back also settles a conditional write that was repeated because its reply was lost.
        holder.read_own()?.map(|_| Self::start(holder)).transpose()
    }

    /// Takes a lease whose name nobody else would choose.
    pub fn claim(store: &Store, file: &Address) -> Result<Self> {
        let holder = Holder::new(store, file);
        holder.write_over(None)?;
        Self::start(holder)
    }

    pub fn is_held(store: &Store, file: &Address) -> Result<bool> {
        Ok(Terms::parse(store.read(file)?.as_deref()).is_some_and(|terms| terms.is_running()))
    }

    fn start(holder: Holder) -> Result<Self> {
        let holder = Arc::new(holder);
        let (stop, stopped) = mpsc::channel();
        let renewer = holder.clone();
        let thread = thread::Builder::new()
            .name("flumen-lease".into())
            .spawn(move || {
                while stopped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                    // The next turn tries again, and `check` reports a lease that ran out.
                    let _ = renewer.renew();
                }
            })?;
        Ok(Self {
            holder,
            renewal: Some((stop, thread)),
        })
    }

    pub fn check(&self) -> Result<()> {
        // A lease that lapsed, while the machine slept perhaps, is still good if nobody has taken it.
        if !self.holder.has_time() {
            self.holder.renew()?;
        }
        if self.holder.read_own()?.is_some() && self.holder.has_time() {
            return Ok(());
        }
        Err(Error::io(format!(
            "the lease `{}` was lost, so another run may be writing",
            self.holder.file
        ))
        .with_hint("run again"))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.renewal.take() {
            drop(stop);
            let _ = thread.join();
        }
        // A lease that cannot be removed runs out.
        if self.check().is_ok() {
            let _ = self.holder.store.remove(&self.holder.file);
        }
    }
}

impl Holder {
    fn new(store: &Store, file: &Address) -> Self {
        Self {
            store: store.clone(),
            file: file.clone(),
            name: uuid::Uuid::new_v4().to_string(),
            expires: Mutex::new(0),
        }
    }

    fn has_time(&self) -> bool {
        now() + MARGIN.as_secs() < *self.expires.lock().unwrap()
    }

    /// The file's bytes, if they name this holder.
    fn read_own(&self) -> Result<Option<Vec<u8>>> {
        let found = self.store.read(&self.file)?;
        Ok(found.filter(|bytes| {
            Terms::parse(Some(bytes)).is_some_and(|terms| terms.holder == self.name)
        }))
    }

    /// Writes fresh terms in place of `found`, and says whether the store could make sure of that condition.
    fn write_over(&self, found: Option<&[u8]>) -> Result<bool> {
        let terms = Terms {
            version: FORMAT_VERSION,
            holder: self.name.clone(),
            expires: now() + TERM.as_secs(),
        };
        let bytes = serde_json::to_vec(&terms).map_err(Error::internal)?;
        let is_conditional = self.store.write_if(&self.file, found, &bytes)?.is_some();
        if !is_conditional {
            self.store.write(&self.file, &bytes)?;
        }
        *self.expires.lock().unwrap() = terms.expires;
        Ok(is_conditional)
    }

    fn renew(&self) -> Result<()> {
        if let Some(own) = self.read_own()? {
            self.write_over(Some(&own))?;
        }
        Ok(())
    }
}
