//! How much memory a run may use, and who gets it.

use std::fmt;
use std::fs::read_to_string;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{
    MemoryLimit, MemoryPool, MemoryReservation, human_readable_size,
};

/// For systems that do not say what they have.
const ASSUMED: usize = 8 << 30;
/// Less than nearly any batch takes.
const MAX_CORRECTION: usize = 16 << 10;

/// A pool of `limit` bytes for operators that run in so many partitions at once.
pub fn memory_pool(limit: usize, parallelism: usize) -> Arc<dyn MemoryPool> {
    // Operators count what they hold, but not the copies that they make as they grow, sort and spill.
    let limit = limit / 3 * 2;
    Arc::new(Pool {
        limit,
        share: limit / parallelism,
        held: AtomicUsize::new(0),
    })
}

/// Refuses memory only where that helps: to an operator that then spills, or to a join that is then planned anew.
///
/// DataFusion's own pools also refuse the first batch of a sort, and the merge by which a sort frees its memory. Both
/// fail the job.
#[derive(Debug)]
struct Pool {
    limit: usize,
    /// What one partition of an operator may hold.
    share: usize,
    /// All but merges, which hold what their sorts have just given up.
    held: AtomicUsize,
}

impl Pool {
    fn allows(&self, reservation: &MemoryReservation, more: usize) -> bool {
        let (consumer, own) = (reservation.consumer(), reservation.size() + more);
        let has_room = self.reserved() + more <= self.limit;
        if is_merge(reservation) {
            // A merge of spill files opens as many as it is allowed, and needs two.
            consumer.name().starts_with("SortPreserving")
                || own <= (self.share + self.share / 2).max(4 * more)
        } else {
            // A sort that has joined its batches asks for the little that they have grown by, and cannot spill then.
            let is_correction = consumer.can_spill() && more <= (own / 16).min(MAX_CORRECTION);
            // However full the pool is, each operator can get on with a batch or a few.
            own <= (self.share / 4).max(2 * more)
                || is_correction && own <= self.share + MAX_CORRECTION
                || has_room && (own <= self.share || !consumer.can_spill())
        }
    }
}

fn is_merge(reservation: &MemoryReservation) -> bool {
    reservation.consumer().name().contains("Merge")
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "flumen"
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        if !is_merge(reservation) {
            self.held.fetch_add(more, Ordering::Relaxed);
        }
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        if !is_merge(reservation) {
            self.held.fetch_sub(less, Ordering::Relaxed);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        if !self.allows(reservation, more) {
            let wanted = human_readable_size(reservation.size() + more);
            return resources_err!("{} needs {wanted} of {self}", reservation.consumer().name());
        }
        self.grow(reservation, more);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.held.load(Ordering::Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&human_readable_size(self.limit))
    }
}

/// Half of what the machine or its control group has: the rest is for batches in flight, and for other programs.
pub(crate) fn default_limit() -> usize {
    machine()
        .into_iter()
        .chain(control_groups())
        .min()
        .unwrap_or(ASSUMED)
        / 2
}

fn machine() -> Option<usize> {
    let info = read_to_string("/proc/meminfo").ok()?;
    let kibibytes: usize = info
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    kibibytes.checked_mul(1024)
}

/// The limit of this process's group and of each above it, in either version of the interface.
fn control_groups() -> Vec<usize> {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limits = Vec::new();
    for (controller, group) in groups
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"))
    {
        let (root, file) = match controller {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => continue,
        };
        let files = Path::new(group)
            .ancestors()
            .map(|group| Path::new(root).join(group).join(file));
        limits.extend(
            files.filter_map(|file| read_to_string(file).ok()?.trim().parse::<usize>().ok()),
        );
    }
    limits
}
