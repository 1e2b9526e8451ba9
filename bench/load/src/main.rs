//! Drives one server on loopback from one thread, checks every reply, and prints its figures as JSON.

mod client;
mod cycle;
mod devices;
mod etcd;
mod farm;
mod load;
mod mqtt;
mod pipeline;
mod tally;
mod wake;
mod wire;

use clap::Parser;

use crate::load::{Load, Peer};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    load: Load,
    #[command(subcommand)]
    work: Work,
}

#[derive(clap::Subcommand)]
enum Work {
    /// One RESP command, in which `<n>` counts from 0. A nil reply is a failure
    Repeat {
        /// Make `<n>` jump about among this many numbers, never repeating one
        #[arg(long)]
        among: Option<u64>,
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
    },
    /// Write, claim and ack, in turn on each connection
    Cycle { peer: Peer },
    /// The time from a write until a blocked taker has its entry
    Wake { peer: Peer },
    /// Writes through the Rust library
    Client,
    /// Routed events to waiting devices, at a fixed rate a second
    Devices { rate: u64 },
    /// etcd's gRPC `Put`, of a new key each time
    Etcd,
    /// Workers on jobs that sleep for this many milliseconds
    Farm {
        sleep: u64,
        /// Each worker is down half the time, and loses the job in hand when it goes
        #[arg(long)]
        flaky: bool,
    },
    /// MQTT publishers and subscribers
    Mqtt(mqtt::Shape),
    /// MQTT clients that only stay connected
    MqttIdle,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Arguments { load, work } = Arguments::parse();
    let figures = match work {
        Work::Repeat { among, words } => pipeline::run(load, among, &words).await?,
        Work::Cycle { peer } => cycle::run(load, peer).await?,
        Work::Wake { peer } => wake::run(load, peer).await?,
        Work::Client => client::run(load).await?,
        Work::Devices { rate } => devices::run(load, rate).await?,
        Work::Etcd => etcd::run(load).await?,
        Work::Farm { sleep, flaky } => farm::run(load, sleep, flaky).await?,
        Work::Mqtt(shape) => mqtt::run(load, shape).await?,
        Work::MqttIdle => mqtt::idle(load).await?,
    };
    println!("{figures}");
    Ok(())
}
