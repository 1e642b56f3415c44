//! How much memory a run may use unless it is told.

use std::fs::read_to_string;
use std::path::Path;

/// For systems that do not say what they have.
const ASSUMED: usize = 8 << 30;

/// Half of what the machine or its control group has: the pool does not count buffers in flight.
pub(crate) fn default_limit() -> usize {
    machine().into_iter().chain(control_groups()).min().unwrap_or(ASSUMED) / 2
}

fn machine() -> Option<usize> {
    let info = read_to_string("/proc/meminfo").ok()?;
    let kibibytes: usize =
        info.lines().find_map(|line| line.strip_prefix("MemTotal:"))?.split_whitespace().next()?.parse().ok()?;
    kibibytes.checked_mul(1024)
}

/// The limit of this process's group and of each above it, in either version of the interface.
fn control_groups() -> Vec<usize> {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limits = Vec::new();
    for (controller, group) in groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/")) {
        let (root, file) = match controller {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => continue,
        };
        let files = Path::new(group).ancestors().map(|group| Path::new(root).join(group).join(file));
        limits.extend(files.filter_map(|file| read_to_string(file).ok()?.trim().parse::<usize>().ok()));
    }
    limits
}
