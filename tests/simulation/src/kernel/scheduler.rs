//! The clock, and which thread runs next. Time passes only here, and jumps ahead when every thread waits.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

/// A machine. The servers' machines count from 1.
pub type Host = usize;
pub type ProcessId = usize;
pub type ThreadId = usize;

pub const CLIENTS: Host = 0;
pub const HOSTS: usize = 4;
pub const NEVER: u64 = u64::MAX;

/// Nanoseconds since 1970, at the start of a run.
const EPOCH: u64 = 1_800_000_000_000_000_000;

pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(NEVER)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Time,
    Futex(usize),
    Thread(ThreadId),
    Process(ProcessId),
    /// A process has one runtime, and so one set of sockets that it waits on.
    Sockets(ProcessId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It was asked to stop, and did.
    Stopped,
    /// By its own decision.
    Exited,
    Killed,
    PowerCut,
}

#[derive(Default)]
pub struct Process {
    pub host: Host,
    pub paused_until: u64,
    /// How far its steady clock has fallen behind.
    pub slept: u64,
    /// It ends in this way after so many more writes, syncs and sends.
    pub fuse: Option<(u32, Ending)>,
    pub ending: Option<Ending>,
    pub has_met_disk_error: bool,
}

struct Thread {
    process: ProcessId,
    runs_at: u64,
    /// Still set when it runs again, if its time ran out.
    waits_for: Option<Wait>,
}

pub struct Scheduler {
    /// In nanoseconds, as are all times here.
    pub now: u64,
    pub random: Rng,
    pub processes: Vec<Process>,
    /// How far each machine's wall clock is ahead.
    pub skews: [i64; HOSTS],
    /// Of every turn and every byte sent, so that two runs can be compared.
    pub digest: u64,
    threads: BTreeMap<ThreadId, Thread>,
    started: ThreadId,
}

impl Scheduler {
    pub fn new(random: Rng) -> Scheduler {
        let processes = vec![Process::default()];
        Scheduler { now: 0, random, processes, skews: [0; HOSTS], digest: 0, threads: BTreeMap::new(), started: 0 }
    }

    pub fn wall_clock(&self, host: Host) -> u64 {
        (EPOCH + self.now).saturating_add_signed(self.skews[host])
    }

    pub fn digest(&mut self, value: u64) {
        self.digest = (self.digest.rotate_left(5) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// About `usual`, but one time in `rarely` it is up to `longest`.
    pub fn delay(&mut self, usual: u64, rarely: u32, longest: u64) -> u64 {
        match self.random.u32(..rarely) {
            0 => self.random.u64(..longest),
            _ => self.random.u64(usual / 2..usual * 3 / 2),
        }
    }

    /// When a thread that is ready gets a core.
    pub fn soon(&mut self) -> u64 {
        self.now + self.delay(20_000, 200, 5_000_000)
    }

    pub fn add_thread(&mut self, process: ProcessId) -> ThreadId {
        let runs_at = self.soon();
        self.started += 1;
        self.threads.insert(self.started, Thread { process, runs_at, waits_for: None });
        self.started
    }

    pub fn has_thread(&self, thread: ThreadId) -> bool {
        self.threads.contains_key(&thread)
    }

    pub fn remove_thread(&mut self, thread: ThreadId) {
        self.threads.remove(&thread);
        self.wake(Wait::Thread(thread), usize::MAX);
    }

    /// Its threads never run again, so no destructor of theirs does either.
    pub fn remove_process(&mut self, process: ProcessId, ending: Ending) {
        self.processes[process].ending = Some(ending);
        self.threads.retain(|_, thread| thread.process != process);
        self.wake(Wait::Process(process), usize::MAX);
    }

    /// Gives how much longer that keeps it from running.
    pub fn pause(&mut self, process: ProcessId, length: u64) -> u64 {
        let paused_until = &mut self.processes[process].paused_until;
        let before = self.now.max(*paused_until);
        *paused_until = before.max(self.now + length);
        *paused_until - before
    }

    /// Only the wall clock can tell it afterwards that any time has passed.
    pub fn pause_with_clock(&mut self, process: ProcessId, length: u64) {
        let added = self.pause(process, length);
        self.processes[process].slept += added;
        for thread in self.threads.values_mut().filter(|thread| thread.process == process) {
            thread.runs_at = thread.runs_at.saturating_add(added);
        }
    }

    pub fn suspend(&mut self, thread: ThreadId, wait: Wait, until: u64) {
        if let Some(thread) = self.threads.get_mut(&thread) {
            (thread.waits_for, thread.runs_at) = (Some(wait), until);
        }
    }

    /// Says whether it was woken before its time ran out.
    pub fn resume(&mut self, thread: ThreadId) -> bool {
        self.threads.get_mut(&thread).is_some_and(|thread| thread.waits_for.take().is_none())
    }

    /// Gives the number woken.
    pub fn wake(&mut self, wait: Wait, most: usize) -> usize {
        let waiting = self.threads.iter().filter(|(_, thread)| thread.waits_for == Some(wait));
        let woken: Vec<_> = waiting.map(|(id, _)| *id).take(most).collect();
        for id in &woken {
            let soon = self.soon();
            self.threads.entry(*id).and_modify(|thread| (thread.waits_for, thread.runs_at) = (None, soon));
        }
        woken.len()
    }

    pub fn next(&self) -> (u64, ThreadId) {
        let turn = |(id, thread): (&ThreadId, &Thread)| {
            (thread.runs_at.max(self.processes[thread.process].paused_until), thread.runs_at, *id)
        };
        self.threads.iter().map(turn).min().map_or((NEVER, 0), |(time, _, id)| (time, id))
    }
}
