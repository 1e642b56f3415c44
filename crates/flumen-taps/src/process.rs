//! Naming a process, so that a later one on the same machine can tell that it has died.

use std::fs;

use rustix::io::Errno;
use rustix::process::{Pid, getpid, test_kill_process};
use serde::{Deserialize, Serialize};

use crate::ContentHash;

#[derive(Serialize, Deserialize)]
pub(crate) struct ProcessIdentity {
    /// A hash of the kernel's boot and the PID namespace, within which `pid` has its meaning.
    namespace: ContentHash,
    pid: i32,
}

impl ProcessIdentity {
    /// This process, or `None` on a system without Linux's `/proc`.
    pub fn current() -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
        Some(Self {
            namespace: ContentHash::of_bytes(format!("{boot}{}", namespace.display()).as_bytes()),
            pid: getpid().as_raw_nonzero().get(),
        })
    }

    /// Whether the process is known to be gone. One on another machine never is.
    pub fn has_ended(&self) -> bool {
        Self::current().is_some_and(|current| current.namespace == self.namespace)
            && self.pid > 0
            && Pid::from_raw(self.pid).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
    }
}
