//! How much memory a run may use, and who gets it.

use std::fmt;
use std::fs::read_to_string;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation, human_readable_size,
};

use crate::workarounds::ConsumerKind;

/// The memory of a system that does not say what it has.
const ASSUMED_MEMORY: usize = 8 << 30;
/// The largest request that counts as a correction of a size; less than nearly any batch takes.
const MAX_CORRECTION: usize = 16 << 10;

/// A pool of `limit` bytes for operators that run in `parallelism` partitions at once.
pub fn memory_pool(limit: usize, parallelism: usize) -> Arc<dyn MemoryPool> {
    // Operators count what they hold, but not the copies that they make as they grow, sort and
    // spill. A third is set aside for those.
    let limit = limit / 3 * 2;
    Arc::new(SpillingPool {
        limit,
        share: limit / parallelism,
        held: AtomicUsize::new(0),
    })
}

/// Refuses memory only where that helps: to an operator that then spills, or to a join that is then
/// planned anew.
///
/// DataFusion's own pools also refuse the first batch of a sort, and the merge by which a sort
/// frees its memory. Both refusals fail the job.
#[derive(Debug)]
struct SpillingPool {
    limit: usize,
    /// What one partition of an operator may hold.
    share: usize,
    /// The bytes reserved. Merges are left out, since they hold what their sorts have just given
    /// up.
    held: AtomicUsize,
}

impl SpillingPool {
    fn allows(&self, reservation: &MemoryReservation, more: usize) -> bool {
        let consumer = reservation.consumer();
        let wanted = reservation.size() + more;
        match ConsumerKind::of(consumer.name()) {
            ConsumerKind::PartitionMerge => true,
            // A merge of spill files opens as many as it is allowed, and needs at least two.
            ConsumerKind::RunMerge => wanted <= (self.share + self.share / 2).max(4 * more),
            ConsumerKind::Other => self.allows_operator(wanted, more, consumer.can_spill()),
        }
    }

    /// Whether an operator may grow by `more` bytes, to `wanted` in all.
    fn allows_operator(&self, wanted: usize, more: usize, can_spill: bool) -> bool {
        // However full the pool is, each operator can get on with a batch or a few.
        if wanted <= (self.share / 4).max(2 * more) {
            return true;
        }
        // A sort that has joined its batches asks for the little that they have grown by, and
        // cannot spill at that moment.
        let is_correction = can_spill && more <= (wanted / 16).min(MAX_CORRECTION);
        if is_correction && wanted <= self.share + MAX_CORRECTION {
            return true;
        }
        let has_room = self.reserved() + more <= self.limit;
        has_room && (wanted <= self.share || !can_spill)
    }
}

fn is_merge(reservation: &MemoryReservation) -> bool {
    ConsumerKind::of(reservation.consumer().name()) != ConsumerKind::Other
}

impl MemoryPool for SpillingPool {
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

impl fmt::Display for SpillingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&human_readable_size(self.limit))
    }
}

/// Half of what the machine or the process's control group has. The rest is for batches in flight,
/// and for other programs.
pub(crate) fn default_limit() -> usize {
    let limits = machine_memory().into_iter().chain(control_group_limits());
    limits.min().unwrap_or(ASSUMED_MEMORY) / 2
}

fn machine_memory() -> Option<usize> {
    let info = read_to_string("/proc/meminfo").ok()?;
    let total = info
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    let kibibytes: usize = total.split_whitespace().next()?.parse().ok()?;
    kibibytes.checked_mul(1024)
}

/// The limits of this process's control group and of each group above it, under cgroup v2 or v1.
fn control_group_limits() -> Vec<usize> {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limits = Vec::new();
    // Each line is `id:controller:/group`, where v2 has no controller.
    let memberships = groups
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(":/"));
    for (controller, group) in memberships {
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

/// An empty reservation for an operator that can make do with less when it is refused.
pub(crate) fn reserve(name: &str, pool: &Arc<dyn MemoryPool>) -> MemoryReservation {
    MemoryConsumer::new(name)
        .with_can_spill(true)
        .register(pool)
}
