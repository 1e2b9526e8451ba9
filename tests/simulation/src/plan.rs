//! What a seed chooses before its run begins.

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;

use crate::kernel::Host;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Shape {
    Server,
    Cluster,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Shape::Server { "server" } else { "cluster" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Kill,
    PowerCut,
    /// A power cut on every server's machine at once.
    Blackout,
    /// A clean stop, and a start.
    Restart,
    Pause,
    /// As when a virtual machine is moved: its steady clock stands still too, and its peers reach it only later.
    Suspend,
    Partition,
    ResetStreams,
    StepClock,
    FillDisk,
    StallDisk,
    FailSync,
}

#[derive(Debug)]
pub struct Plan {
    pub shape: Shape,
    /// Each run leaves some out, since one fault can keep another from doing its harm.
    pub faults: Vec<Fault>,
    pub longest_lull: Duration,
    pub latency: Duration,
    pub sync_time: Duration,
    /// Mostly small, so that a short run folds and cuts its log, and sends snapshots.
    pub history: u64,
    pub fold_window: u64,
    pub election_timeout: Duration,
    /// How long a client lets a server be silent.
    pub heartbeat: Duration,
}

impl Plan {
    pub fn new(shape: Shape, random: &mut Rng) -> Plan {
        use Fault::*;
        let others = [
            Kill,
            Blackout,
            Restart,
            Pause,
            Suspend,
            Partition,
            ResetStreams,
            StepClock,
            FillDisk,
            StallDisk,
            FailSync,
        ];
        let mut faults: Vec<_> = others.into_iter().filter(|_| random.bool()).collect();
        if faults.is_empty() || random.u8(..4) > 0 {
            faults.push(PowerCut);
        }
        let mut one_of = |choices: [u64; 3]| choices[random.usize(..3)];
        Plan {
            shape,
            faults,
            longest_lull: Duration::from_millis(one_of([1000, 2000, 4000])),
            latency: Duration::from_micros(one_of([50, 1000, 8000])),
            sync_time: Duration::from_micros(one_of([100, 2000, 15_000])),
            history: one_of([4 << 10, 32 << 10, 1 << 20]),
            fold_window: one_of([2 << 10, 16 << 10, 64 << 10]),
            election_timeout: Duration::from_millis(one_of([500, 1000, 1000])),
            heartbeat: Duration::from_millis(one_of([400, 1500, 5000])),
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn hosts(&self) -> RangeInclusive<Host> {
        1..=if self.shape == Shape::Server { 1 } else { 3 }
    }

    pub fn addresses(&self) -> Vec<String> {
        self.hosts().map(address).collect()
    }
}

pub fn address(host: Host) -> String {
    format!("127.0.1.{host}:8875")
}
