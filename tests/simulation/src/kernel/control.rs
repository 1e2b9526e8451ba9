//! What a scenario may do to the simulated machines.

use std::time::Duration;

use super::scheduler::{Ending, Host, Process, ProcessId, Wait, nanos};
use super::state::{Inside, Kernel, enter};

fn inside() -> Inside {
    enter().expect("the caller is a simulated thread")
}

pub fn with<T>(work: impl FnOnce(&mut Kernel) -> T) -> T {
    work(&mut inside())
}

/// Starts a process, and its machine if that is off.
pub fn spawn(host: Host, main: impl FnOnce() + Send + 'static) -> ProcessId {
    let process = with(|Kernel { scheduler, network, starting, .. }| {
        network.is_dark[host] = false;
        network.retransmit(scheduler);
        scheduler.processes.push(Process { host, ..Process::default() });
        *starting.insert(scheduler.processes.len() - 1)
    });
    std::thread::spawn(main);
    process
}

/// How it ended, or `None` if it has not in that time.
pub fn wait_for(process: ProcessId, longest: Duration) -> Option<Ending> {
    let mut inside = inside();
    if inside.scheduler.processes[process].ending.is_none() {
        let until = inside.scheduler.now.saturating_add(nanos(longest));
        inside.wait(Wait::Process(process), until);
    }
    inside.scheduler.processes[process].ending
}

/// Ends the caller's own process.
pub fn exit(ending: Ending) -> ! {
    inside().end_own_process(ending)
}

pub fn end(process: ProcessId, ending: Ending) {
    inside().end_process(process, ending);
}

/// Has a process end after so many more writes, syncs and sends.
pub fn light_fuse(process: ProcessId, calls: u32, ending: Ending) {
    inside().scheduler.processes[process].fuse = Some((calls, ending));
}

/// Holds up what is sent from each first machine to each second, or lets it through again.
pub fn cut(routes: &[(Host, Host)], is_cut: bool) {
    with(|Kernel { scheduler, network, .. }| {
        for &(from, to) in routes {
            let cuts = &mut network.cuts[from][to];
            *cuts = if is_cut { *cuts + 1 } else { *cuts - 1 };
        }
        network.retransmit(scheduler);
    });
}

pub fn sever(host: Host) {
    with(|Kernel { scheduler, network, .. }| network.sever(scheduler, host));
}
