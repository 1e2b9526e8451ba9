//! The storm: faults at random moments, which may overlap.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::kernel::{self, CLIENTS, Ending, Host, nanos};
use crate::machine::Machine;
use crate::plan::{Fault, Plan};
use crate::sandbox::{VOLUME_BYTES, volume};

const STORM: Duration = Duration::from_secs(12);
const LONGEST_STOP: Duration = Duration::from_secs(60);

/// In nanoseconds. A step while a server is stopped counts as downtime, so a larger one would end the queues' claims.
const LARGEST_SKEW: i64 = 200_000_000_000;

/// Returns once every fault is over, though a machine may still be starting.
pub fn storm(plan: &Plan, machines: &[&Machine], mut random: Rng) {
    let began = Instant::now();
    std::thread::scope(|scope| {
        while began.elapsed() < STORM {
            sleep(plan.longest_lull.mul_f64(random.f64()));
            let fault = plan.faults[random.usize(..plan.faults.len())];
            let (any, aims_at_leader) = (machines[random.usize(..machines.len())], random.bool());
            let victim = machines.iter().copied().find(|machine| aims_at_leader && machine.last_led()).unwrap_or(any);
            let random = random.fork();
            scope.spawn(move || inflict(fault, victim, machines, random));
        }
    });
    kernel::with(|kernel| kernel.disk.fails_next_sync.fill(false));
}

fn inflict(fault: Fault, victim: &Machine, machines: &[&Machine], mut random: Rng) {
    let (host, process, length) = (victim.host, victim.process(), Duration::from_millis(random.u64(50..4000)));
    tracing::info!("host {host}: {fault:?} begins");
    match fault {
        Fault::Kill => crash(victim, Ending::Killed, &mut random),
        Fault::PowerCut => crash(victim, Ending::PowerCut, &mut random),
        Fault::Blackout => {
            crash(victim, Ending::PowerCut, &mut random);
            black_out(machines);
        }
        Fault::Restart => {
            victim.ask_to_stop();
            assert!(kernel::wait_for(process, LONGEST_STOP).is_some(), "the server on host {host} does not stop");
        }
        Fault::Pause => {
            kernel::with(|kernel| kernel.scheduler.pause(process, nanos(length)));
            sleep(length);
        }
        Fault::Suspend => {
            let peers = machines.iter().map(|machine| machine.host).filter(|peer| *peer != host);
            let routes = Vec::from_iter(peers.flat_map(|peer| [(host, peer), (peer, host)]));
            kernel::with(|kernel| kernel.scheduler.pause_with_clock(process, nanos(length)));
            kernel::cut(&routes, true);
            sleep(length + Duration::from_millis(random.u64(..1000)));
            kernel::cut(&routes, false);
        }
        Fault::Partition => {
            let routes = routes_to_cut(host, machines, &mut random);
            tracing::info!("cutting {routes:?}");
            kernel::cut(&routes, true);
            sleep(length);
            kernel::cut(&routes, false);
        }
        Fault::ResetStreams => {
            for _ in 0..5 {
                kernel::sever(host);
                sleep(length / 20);
            }
        }
        Fault::StepClock => {
            let largest = if random.bool() { LARGEST_SKEW } else { LARGEST_SKEW / 50 };
            kernel::with(|kernel| kernel.scheduler.skews[host] = random.i64(-largest..largest));
        }
        // A server that has never started has no spare room yet, and rightly refuses to.
        Fault::FillDisk if victim.folder().join("log.spare").exists() => fill_disk(host, length, &mut random),
        Fault::FillDisk => {}
        Fault::StallDisk => {
            kernel::with(|kernel| kernel.disk.stalled_until[host] = kernel.scheduler.now + nanos(length));
            sleep(length);
        }
        Fault::FailSync => kernel::with(|kernel| kernel.disk.fails_next_sync[host] = true),
    }
    tracing::info!("host {host}: {fault:?} is over");
}

pub fn black_out(machines: &[&Machine]) {
    machines.iter().for_each(|machine| kernel::end(machine.process(), Ending::PowerCut));
}

/// Ends the process amid its work, or after a second if it has too little.
fn crash(victim: &Machine, ending: Ending, random: &mut Rng) {
    let process = victim.process();
    kernel::light_fuse(process, random.u32(..60), ending);
    kernel::wait_for(process, Duration::from_secs(1));
    kernel::end(process, ending);
}

/// From all the other servers, perhaps with its clients, or else along any routes and in either direction.
fn routes_to_cut(host: Host, machines: &[&Machine], random: &mut Rng) -> Vec<(Host, Host)> {
    let (is_whole, cuts_clients) = (random.bool(), machines.len() == 1 || random.u8(..3) == 0);
    let others = machines.iter().map(|machine| machine.host).chain(cuts_clients.then_some(CLIENTS));
    let routes = others.filter(|other| *other != host).flat_map(|other| [(host, other), (other, host)]);
    routes.filter(|_| is_whole || random.bool()).collect()
}

/// Another program takes all the room, or all but a little.
fn fill_disk(host: Host, length: Duration, random: &mut Rng) {
    let path = volume(host).join(format!("ballast-{}", random.u64(..)));
    let ballast = File::create(&path).expect("an empty file takes no room");
    let mut figures = unsafe { std::mem::zeroed() };
    assert_eq!(unsafe { libc::fstatvfs(ballast.as_raw_fd(), &mut figures) }, 0);
    let left = if random.bool() { 0 } else { random.u64(..VOLUME_BYTES / 8) };
    let size = (figures.f_bavail * figures.f_frsize).saturating_sub(left);
    unsafe { libc::fallocate(ballast.as_raw_fd(), 0, 0, size as i64) };
    sleep(length);
    std::fs::remove_file(path).expect("the ballast is there");
}
