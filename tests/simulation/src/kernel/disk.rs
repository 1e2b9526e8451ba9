//! What a power cut takes from the files. They are real ones in memory, and stand for the page cache.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use fastrand::Rng;

use super::scheduler::{HOSTS, Host, ProcessId};

const SECTOR: u64 = 512;

/// How to take back a change that has not been synced.
pub enum Undo {
    Write { offset: u64, old: Vec<u8> },
    Growth { old_length: u64 },
}

#[derive(Default)]
pub struct Disk {
    pub sync_time: u64,
    /// Syncs do not return before then.
    pub stalled_until: [u64; HOSTS],
    pub fails_next_sync: [bool; HOSTS],
    open: BTreeMap<RawFd, (ProcessId, Host, PathBuf)>,
    /// Oldest first, each with its number.
    unsynced: BTreeMap<(Host, PathBuf), Vec<(u64, Undo)>>,
    changes: u64,
}

impl Disk {
    pub fn open(&mut self, fd: RawFd, process: ProcessId, host: Host, path: PathBuf, is_new: bool) {
        if is_new {
            self.unsynced.remove(&(host, path.clone()));
        }
        self.open.insert(fd, (process, host, path));
    }

    pub fn has(&self, fd: RawFd) -> bool {
        self.open.contains_key(&fd)
    }

    pub fn close(&mut self, fd: RawFd) {
        self.open.remove(&fd);
    }

    fn unsynced_in(&mut self, fd: RawFd) -> &mut Vec<(u64, Undo)> {
        let (_, host, path) = &self.open[&fd];
        self.unsynced.entry((*host, path.clone())).or_default()
    }

    pub fn record(&mut self, fd: RawFd, undo: Undo) {
        self.changes += 1;
        let number = self.changes;
        self.unsynced_in(fd).push((number, undo));
    }

    /// A sync covers only the changes that were made before it began.
    pub fn begin_sync(&self) -> u64 {
        self.changes
    }

    pub fn finish_sync(&mut self, fd: RawFd, begun: u64) {
        self.unsynced_in(fd).retain(|(number, _)| *number > begun);
    }

    /// Closes its files, which lets go of its locks.
    pub fn remove_process(&mut self, process: ProcessId) {
        for (fd, _) in self.open.extract_if(.., |_, (owner, ..)| *owner == process) {
            unsafe { libc::close(fd) };
        }
    }

    /// Loses some or all of the sectors that were not synced, and gives their number.
    pub fn cut_power(&mut self, host: Host, random: &mut Rng) -> usize {
        let (share, mut lost) = ([3, 30, 70, 100, 100][random.usize(..5)], 0);
        for ((_, path), changes) in self.unsynced.extract_if(.., |(own, _), _| *own == host) {
            let Ok(file) = File::options().write(true).open(path) else { continue };
            for (_, undo) in changes.iter().rev() {
                let length = file.metadata().expect("an open file has a length").len();
                match undo {
                    Undo::Growth { old_length } if random.u8(..100) < share => {
                        file.set_len(length.min(*old_length)).expect("a file can be shortened");
                    }
                    Undo::Growth { .. } => {}
                    Undo::Write { offset, old } => {
                        let end = length.min(offset + old.len() as u64);
                        for sector in (offset / SECTOR..end.div_ceil(SECTOR)).filter(|_| random.u8(..100) < share) {
                            let (from, to) = ((sector * SECTOR).max(*offset), ((sector + 1) * SECTOR).min(end));
                            let bytes = &old[(from - offset) as usize..(to.max(from) - offset) as usize];
                            // On a full disk this fails where the write itself did.
                            lost += usize::from(file.write_all_at(bytes, from).is_ok());
                        }
                    }
                }
            }
        }
        lost
    }
}
