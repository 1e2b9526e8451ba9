//! One run: the machines, the storm, and the workloads that check the promises.

use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::{JoinSet, LocalSet};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use crate::actor::Stage;
use crate::kernel::{self, nanos};
use crate::machine::Machine;
use crate::plan::{Plan, Shape};
use crate::{faults, workloads};

/// How long the workloads may take to finish once the faults have stopped, and again after the last power cut.
const RECOVERY: Duration = Duration::from_secs(60);

/// Writes the trace to the standard error. A broken promise or any other panic goes to the standard output.
pub fn run(shape: Shape, seed: u64) -> ! {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        println!("{} ({place})", panic.payload_as_str().unwrap_or("a panic"));
        unsafe { libc::_exit(1) }
    }));
    let mut random = Rng::with_seed(seed);
    let plan: &Plan = Box::leak(Box::new(Plan::new(shape, &mut random)));
    kernel::boot(random.fork());
    // The first thread's stack lies wherever the program's arguments leave it.
    let play = move || {
        start_trace();
        tracing::info!("seed {seed}: {plan:?}");
        kernel::with(|kernel| {
            (kernel.network.latency, kernel.disk.sync_time) = (nanos(plan.latency), nanos(plan.sync_time));
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        LocalSet::new().block_on(&runtime.expect("a runtime can be made"), play(plan, random));
        tracing::info!("every promise held; the digest is {:016x}", kernel::with(|kernel| kernel.scheduler.digest));
        unsafe { libc::_exit(0) }
    };
    _ = std::thread::Builder::new()
        .name("clients:".into())
        .stack_size(16 << 20)
        .spawn(play)
        .map(std::thread::JoinHandle::<()>::join);
    unreachable!("the run ends the process")
}

fn start_trace() {
    let time: fn(&mut Writer<'_>) -> std::fmt::Result =
        |out| write!(out, "{:>10.6}", kernel::with(|kernel| kernel.scheduler.now) as f64 / 1e9);
    let lines = tracing_subscriber::fmt().with_writer(std::io::stderr).with_timer(time).with_ansi(false);
    let lines = lines.with_target(false).with_level(false).with_thread_names(true);
    lines.finish().with(Targets::new().with_target("tupled", Level::INFO).with_target("simulate", Level::INFO)).init();
}

async fn play(plan: &'static Plan, mut random: Rng) {
    let machines: &[_] = plan.hosts().map(|host| Machine::start(host, plan, random.fork())).collect::<Vec<_>>().leak();
    // Some runs are quiet, since a read that shares a commit with others' writes is never put to the test by itself.
    let mut chosen = workloads::ALL.to_vec();
    random.shuffle(&mut chosen);
    chosen.truncate(if random.u8(..3) == 0 { 1 } else { usize::MAX });
    let stage = Rc::new(Stage::new(plan, random.fork(), chosen.len()));
    let mut running = JoinSet::new();
    for workload in chosen {
        running.spawn_local(workload(stage.clone()));
    }
    tokio::task::spawn_blocking(move || faults::storm(plan, machines, random)).await.expect("a panic ends the run");

    tracing::info!("the faults have stopped");
    stage.is_stormy.set(false);
    let finished = tokio::time::timeout(RECOVERY, stage.curtain.wait()).await;
    assert!(finished.is_ok(), "no progress after the faults stopped, in {:?}", stage.unfinished.borrow());

    tracing::info!("cutting all power, to see what lasts");
    faults::black_out(machines);
    stage.curtain.wait().await;
    assert!(tokio::time::timeout(RECOVERY, running.join_all()).await.is_ok(), "no progress after the last power cut");
}
