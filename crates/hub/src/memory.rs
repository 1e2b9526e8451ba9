//! The limit on memory.
//!
//! It goes by what the spaces say that they hold, not by the resident size, which an allocator can
//! keep high long after a space has been drained.

use std::fs::read_to_string;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use tupled_model::error::{Error, Exceeded};
use tupled_model::pattern::expression;

pub(crate) struct Memory {
    limit: usize,
    used: AtomicUsize,
    /// Some space may have records that can go early.
    pub has_records: AtomicBool,
    pub reclaiming: parking_lot::Mutex<()>,
    /// With this much in use, it is time to reclaim again.
    reclaim_at: AtomicUsize,
}

impl Memory {
    pub fn new(limit: Option<u64>) -> Memory {
        let limit = limit.or_else(|| Some(available()? / 4 * 3)).unwrap_or(u64::MAX);
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Memory {
            limit,
            used: AtomicUsize::new(0),
            has_records: AtomicBool::new(false),
            reclaiming: Default::default(),
            reclaim_at: AtomicUsize::new(limit / 4),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn spare(&self) -> usize {
        self.short_at().saturating_sub(self.used())
    }

    /// The last fifth is for buffers, the journal and the allocator's slack.
    #[inline]
    fn short_at(&self) -> usize {
        self.limit / 5 * 4
    }

    /// Only then can the histories have more than their part.
    pub fn is_worth_reclaiming(&self) -> bool {
        self.used() > self.for_history()
    }

    #[inline]
    pub fn has_grown(&self) -> bool {
        self.used() > self.reclaim_at.load(Relaxed)
    }

    /// The next time is after real growth, so that a server that is simply full does not reclaim at every request.
    pub fn note_reclaimed(&self) {
        let after = |part: usize| self.used().saturating_add(self.limit / part);
        self.reclaim_at.store(after(16).max(self.for_history()).min(self.short_at()).max(after(128)), Relaxed);
    }

    #[inline]
    fn used(&self) -> usize {
        self.used.load(Relaxed).saturating_add(expression::bytes_in_use())
    }

    /// For the histories of all spaces together, since draining a space does not free its history.
    pub fn for_history(&self) -> usize {
        self.limit / 4
    }

    pub fn for_expressions(&self) -> usize {
        self.limit / 8
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.used() > self.limit
    }

    #[inline]
    pub fn change(&self, from: usize, to: usize) {
        self.used.fetch_add(to.wrapping_sub(from), Relaxed);
    }

    #[inline]
    pub fn is_short(&self) -> bool {
        self.used() > self.short_at()
    }

    /// What must go for it not to be short, and a little more, so that the next write finds room too.
    pub fn excess(&self) -> usize {
        self.used().saturating_sub(self.short_at() - (self.limit / 100).min(1 << 20))
    }

    pub fn refusal(&self) -> Error {
        let mebibytes = self.limit >> 20;
        Error::limit(
            Exceeded::Storage,
            format!(
                "memory is near its limit of {mebibytes} MiB; take or delete entries (those taken under a request id are remembered for 2 minutes), or raise the server's --max-memory"
            ),
        )
    }
}

/// The most that any one history may keep for all of them to fit in `total`, with the small ones left whole.
pub(crate) fn history_cap(sizes: impl Iterator<Item = usize>, mut total: usize) -> usize {
    let mut sizes: Vec<_> = sizes.collect();
    sizes.sort_unstable();
    for (position, size) in sizes.iter().enumerate() {
        let share = total / (sizes.len() - position);
        if *size > share {
            return share;
        }
        total -= size;
    }
    usize::MAX
}

/// The machine's memory, or the tightest limit on this process's cgroups.
fn available() -> Option<u64> {
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let read = |path: &Path| read_to_string(path).ok();
    cgroup_limit(&groups, read).into_iter().chain(installed()).min()
}

/// Past `memory.high` a process is not killed, but slowed until it is of no use.
fn cgroup_limit(groups: &str, read: impl Fn(&Path) -> Option<String>) -> Option<u64> {
    let files = groups.lines().filter_map(|line| line.split_once(":/")).flat_map(|(kind, group)| {
        let (root, names): (_, &[_]) = if kind.contains("memory") {
            ("/sys/fs/cgroup/memory", &["memory.limit_in_bytes"])
        } else {
            ("/sys/fs/cgroup", &["memory.max", "memory.high"])
        };
        let folders = Path::new(group).ancestors().map(move |group| Path::new(root).join(group));
        folders.flat_map(move |folder| names.iter().map(move |name| folder.join(name)))
    });
    files.filter_map(|file| read(&file)?.trim().parse().ok()).min()
}

fn installed() -> Option<u64> {
    if let Ok(info) = read_to_string("/proc/meminfo") {
        let kibibytes = info.lines().find_map(|line| line.strip_prefix("MemTotal:")?.split_whitespace().next());
        return Some(kibibytes?.parse::<u64>().ok()? << 10);
    }
    let output = std::process::Command::new("sysctl").args(["-n", "hw.memsize"]).output().ok()?;
    String::from_utf8(output.stdout).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_of_memory_max_and_memory_high_counts_in_the_group_and_above_it() {
        let limit = |files: &[(&str, &str)]| {
            let is_at = |name: &str, path: &Path| Path::new("/sys/fs/cgroup").join(name) == path;
            cgroup_limit("0::/slice/unit\n", |path| {
                files.iter().find(|file| is_at(file.0, path)).map(|file| file.1.into())
            })
        };
        assert_eq!(limit(&[("slice/unit/memory.max", "max\n"), ("slice/unit/memory.high", "max\n")]), None);
        assert_eq!(limit(&[("slice/unit/memory.max", "900\n"), ("slice/unit/memory.high", "500\n")]), Some(500));
        assert_eq!(limit(&[("slice/unit/memory.max", "900\n"), ("slice/memory.high", "700\n")]), Some(700));
        assert_eq!(limit(&[("slice/memory.max", "300\n"), ("slice/unit/memory.high", "500\n")]), Some(300));
    }
}
