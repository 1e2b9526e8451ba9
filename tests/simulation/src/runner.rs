//! The command: runs each seed in a process of its own, and reports those that fail.

use std::io;
use std::ops::RangeInclusive;
use std::process::{Command, ExitCode, Output};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use clap::{Parser, ValueEnum};

use crate::plan::Shape;
use crate::{sandbox, scenario};

/// As Automake has it for a test that is skipped.
const CANNOT_RUN: u8 = 77;

/// Runs tupled through faults under a seeded scheduler, clock, network and disk.
#[derive(Parser)]
struct Arguments {
    /// One seed, or a range such as 1-10000
    #[arg(value_parser = parse_seeds)]
    seeds: RangeInclusive<u64>,
    /// Run each seed on only this, and not on both
    #[arg(long)]
    only: Option<Shape>,
    /// Print every call, fault and log line
    #[arg(long)]
    trace: bool,
    /// How many to run at once [default: the number of cores]
    #[arg(long)]
    jobs: Option<std::num::NonZero<usize>>,
    #[arg(long, hide = true, requires = "only")]
    in_this_process: bool,
}

fn parse_seeds(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("write a number, or a rising range such as 1-10000"),
    }
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let outcome = match arguments.only.filter(|_| arguments.in_this_process) {
        Some(shape) => sandbox::enter().map(|()| scenario::run(shape, *arguments.seeds.start())),
        None => run_all(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("the simulation needs user namespaces and fixed addresses, which this system refuses: {error}");
        CANNOT_RUN.into()
    })
}

fn run_all(arguments: &Arguments) -> io::Result<ExitCode> {
    let shapes = Shape::value_variants().iter().filter(|shape| arguments.only.is_none_or(|only| only == **shape));
    let runs = Mutex::new(arguments.seeds.clone().flat_map(|seed| shapes.clone().map(move |shape| (*shape, seed))));
    let next = || runs.lock().expect("no worker panics").next();
    let (ran, failed) = (AtomicU64::new(0), AtomicU64::new(0));
    let work = || {
        while let Some((shape, seed)) = next() {
            let Output { status, stdout, stderr } = run_apart(shape, seed)?;
            if status.code() == Some(CANNOT_RUN.into()) {
                return Ok(false);
            }
            if arguments.trace {
                print!("{}", String::from_utf8_lossy(&stderr));
            }
            if !status.success() {
                failed.fetch_add(1, Relaxed);
                let reason =
                    if stdout.is_empty() { status.to_string().into() } else { String::from_utf8_lossy(&stdout) };
                println!("FAILED: {}\n  replay it with: simulate {seed} --only {shape} --trace", reason.trim_end());
            }
            let count = ran.fetch_add(1, Relaxed) + 1;
            if count % 100 == 0 {
                eprintln!("{count} runs so far, up to seed {seed}");
            }
        }
        io::Result::Ok(true)
    };
    let jobs = arguments.jobs.map_or_else(std::thread::available_parallelism, Ok)?;
    let could_run = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.get()).map(|_| scope.spawn(work)).collect();
        workers.into_iter().map(|worker| worker.join().expect("no worker panics")).collect::<io::Result<Vec<_>>>()
    })?;
    if could_run.contains(&false) {
        return Err(io::Error::other("a private volume cannot be mounted"));
    }
    let (ran, failed) = (ran.into_inner(), failed.into_inner());
    println!("{ran} runs, of which {failed} failed");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The run always writes its trace, so that asking to see it changes nothing.
fn run_apart(shape: Shape, seed: u64) -> io::Result<Output> {
    // By this name, it is the same program even after a rebuild has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.args([&seed.to_string(), "--only", &shape.to_string(), "--in-this-process"]);
    sandbox::fix_addresses(&mut command).output()
}
