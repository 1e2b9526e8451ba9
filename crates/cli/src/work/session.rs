//! A command's session: the command and all that it starts, but for what leaves on purpose with `setsid`.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

/// Too short for Linux to go once round its process ids, of which it has 32,768 or more by default.
const BRIEF: Duration = Duration::from_millis(50);
/// Past this many ids, listing every process costs about the same.
const MOST_ASKED: i32 = 256;

/// The id of the command, which leads it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Session(pub i32);

impl Session {
    pub fn signal(self, signal: Signal) {
        // By group, so that nothing escapes by forking. Shells and `timeout` make groups of their own.
        let groups: BTreeSet<_> = self.followers().map(|(_, group)| group).chain([self.0]).collect();
        for group in groups.into_iter().filter(|&group| group > 1).filter_map(Pid::from_raw) {
            // It fails only if the group has already gone.
            let _ = kill_process_group(group, signal);
        }
    }

    /// Whether anything but the command is running.
    pub fn has_followers(self) -> bool {
        let has_ended = |process: i32| {
            let status = std::fs::read(format!("/proc/{process}/stat")).unwrap_or_default();
            status.rsplit(|&byte| byte == b')').next().is_none_or(|rest| rest.is_empty() || rest.starts_with(b" Z"))
        };
        self.followers().any(|(process, _)| !has_ended(process))
    }

    /// For a command that has exited, whether it is sure to have left nothing, at a cost that does not grow with the
    /// machine's processes. Linux gives ids in turn, so whatever a brief command started has one of the next few.
    pub fn is_surely_empty(self, age: impl Fn() -> Duration) -> bool {
        let mut asked = self.0;
        // A process that was not there when asked for may have forked first, so this goes on until no id is new.
        while let Some(newest) = newest_id()
            && (asked..self.0 + MOST_ASKED).contains(&newest)
            && age() < BRIEF
        {
            if newest == asked {
                return true;
            }
            if (asked + 1..=newest).any(|process| self.holds(process)) {
                break;
            }
            asked = newest;
        }
        false
    }

    /// Each process but the leader, with its group. Where there is no /proc, only the leader's group is within reach.
    #[expect(unsafe_code)]
    fn followers(self) -> impl Iterator<Item = (i32, i32)> {
        let all = std::fs::read_dir("/proc").into_iter().flatten();
        let all = all.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        // SAFETY: it takes a number and gives one.
        all.filter(move |&process| process != self.0 && self.holds(process))
            .map(|process| (process, unsafe { libc::getpgid(process) }))
    }

    #[expect(unsafe_code)]
    fn holds(self, process: i32) -> bool {
        // SAFETY: it takes a number and gives one. rustix's form cannot give the 0 of a kernel thread.
        unsafe { libc::getsid(process) == self.0 }
    }
}

/// The last that Linux gave to a process or a thread.
fn newest_id() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/ns_last_pid").ok()?.trim_end().parse().ok()
}
