//! A command's session: the command and all that it starts, but for what leaves on purpose with `setsid`.

use std::collections::BTreeSet;

use rustix::process::{Pid, Signal, kill_process_group};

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

    /// Each process but the leader, with its group. Where there is no /proc, only the leader's group is within reach.
    #[expect(unsafe_code)]
    fn followers(self) -> impl Iterator<Item = (i32, i32)> {
        let all = std::fs::read_dir("/proc").into_iter().flatten();
        let all = all.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        // SAFETY: both calls take a number and give one. rustix's forms cannot give the 0 of a kernel thread.
        all.filter(move |&process| process != self.0 && unsafe { libc::getsid(process) } == self.0)
            .map(|process| (process, unsafe { libc::getpgid(process) }))
    }
}
