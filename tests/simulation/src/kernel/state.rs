//! The one kernel, and how the turn passes. Threads are real, but only the one whose turn it is ever runs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, OnceLock};

use fastrand::Rng;

use super::disk::Disk;
use super::network::Network;
use super::scheduler::{Ending, Host, NEVER, ProcessId, Scheduler, ThreadId, Wait};
use super::turn::Turn;

pub struct Kernel {
    pub scheduler: Scheduler,
    pub network: Network,
    pub disk: Disk,
    /// The next thread to be started belongs to this process, and not to its parent's.
    pub starting: Option<ProcessId>,
    /// By the C library's name for each.
    pub threads: BTreeMap<libc::pthread_t, ThreadId>,
    batons: BTreeMap<ThreadId, &'static Baton>,
}

/// What a thread knows of itself.
pub struct Baton {
    pub thread: ThreadId,
    pub process: ProcessId,
    turn: Turn,
}

static KERNEL: OnceLock<Mutex<Kernel>> = OnceLock::new();

thread_local! {
    /// `None` outside a simulation and inside the kernel, where calls go to the real system.
    static CURRENT: Cell<Option<&'static Baton>> = const { Cell::new(None) };
}

/// Makes the calling thread the first of a simulation.
pub fn boot(random: Rng) {
    let (network, disk) = Default::default();
    let (threads, batons) = Default::default();
    let mut kernel = Kernel { scheduler: Scheduler::new(random), network, disk, starting: None, threads, batons };
    let baton = kernel.add_thread(0);
    assert!(KERNEL.set(Mutex::new(kernel)).is_ok(), "a process runs one simulation");
    CURRENT.set(Some(baton));
}

/// A new thread's first act.
pub fn take_turn(baton: &'static Baton) {
    baton.turn.wait();
    CURRENT.set(Some(baton));
}

fn lock() -> MutexGuard<'static, Kernel> {
    KERNEL.get().expect("the kernel has booted").try_lock().expect("one thread runs at a time")
}

/// `None` unless the caller is a simulated thread that is outside the kernel.
pub fn enter() -> Option<Inside> {
    CURRENT.take().map(|caller| Inside { caller, kernel: Some(lock()) })
}

impl Kernel {
    pub fn add_thread(&mut self, process: ProcessId) -> &'static Baton {
        let thread = self.scheduler.add_thread(process);
        let baton = Box::leak(Box::new(Baton { thread, process, turn: Turn::default() }));
        self.batons.insert(thread, baton);
        baton
    }

    /// Does nothing to a process that has ended already.
    pub fn end_process(&mut self, process: ProcessId, ending: Ending) {
        let Kernel { scheduler, network, disk, .. } = self;
        if scheduler.processes[process].ending.is_some() {
            return;
        }
        scheduler.remove_process(process, ending);
        network.remove_process(scheduler, process, ending);
        disk.remove_process(process);
        let host = scheduler.processes[process].host;
        let lost = if ending == Ending::PowerCut { disk.cut_power(host, &mut scheduler.random) } else { 0 };
        eprintln!("{:>10.6} host {host}: {ending:?}, with {lost} sectors lost", scheduler.now as f64 / 1e9);
    }

    /// Lets time pass until some thread is due.
    fn advance(&mut self) -> &'static Baton {
        loop {
            let ((turn, thread), arrival) = (self.scheduler.next(), self.network.next_arrival());
            assert!(turn.min(arrival) < NEVER, "every thread waits for ever");
            self.scheduler.now = self.scheduler.now.max(turn.min(arrival));
            if turn < arrival {
                self.scheduler.digest(self.scheduler.now ^ thread as u64);
                return self.batons[&thread];
            }
            self.network.deliver_next(&mut self.scheduler);
        }
    }
}

/// A thread's visit to the kernel.
pub struct Inside {
    pub caller: &'static Baton,
    /// `None` while others have their turns.
    kernel: Option<MutexGuard<'static, Kernel>>,
}

impl Inside {
    pub fn host(&self) -> Host {
        self.scheduler.processes[self.caller.process].host
    }

    /// Says whether it was woken before `until`. It never returns if the caller's process has ended.
    pub fn wait(&mut self, wait: Wait, until: u64) -> bool {
        let thread = self.caller.thread;
        self.scheduler.suspend(thread, wait, until);
        let next = self.advance();
        if next.thread != thread {
            self.kernel = None;
            self.caller.turn.pass(&next.turn);
            self.kernel = Some(lock());
        }
        self.scheduler.resume(thread)
    }

    /// Lets any other thread that is due go first.
    pub fn give_way(&mut self) {
        let soon = self.scheduler.soon();
        self.wait(Wait::Time, soon);
    }

    /// Follows each write, sync and send, since the moments worth crashing at lie between those.
    pub fn burn_fuse(&mut self) {
        let process = self.caller.process;
        match &mut self.scheduler.processes[process].fuse {
            Some((0, ending)) => {
                let ending = *ending;
                self.end_own_process(ending);
            }
            Some((left, _)) => *left -= 1,
            None => {}
        }
    }

    pub fn end_own_process(&mut self, ending: Ending) -> ! {
        let process = self.caller.process;
        self.end_process(process, ending);
        self.end_thread()
    }

    /// It leaves the C library no time to tidy up, which would race with the next thread. So its stack is never freed.
    pub fn end_thread(&mut self) -> ! {
        let thread = self.caller.thread;
        self.scheduler.remove_thread(thread);
        let next = self.advance();
        self.kernel = None;
        self.caller.turn.pass(&next.turn);
        unreachable!("a thread that has ended gets no turn")
    }
}

impl Deref for Inside {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        self.kernel.as_ref().expect("it has the turn")
    }
}

impl DerefMut for Inside {
    fn deref_mut(&mut self) -> &mut Kernel {
        self.kernel.as_mut().expect("it has the turn")
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        self.kernel = None;
        CURRENT.set(Some(self.caller));
    }
}
