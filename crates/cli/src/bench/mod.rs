//! `tupled bench`: measures a running server, and checks its answers while doing so.

mod report;

use std::cell::{Cell, RefCell};
use std::time::Instant;

use futures_util::future::{join_all, try_join_all};
use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use self::report::Measurement;
use crate::connection::{self, Connection, Link};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, progress};
use crate::signals::Signals;
use crate::values::field;

const EXAMPLES: &str =
    "It works in a new space, which it removes at the end. With --space it uses a new type in that space instead.

Examples:
  tupled bench
  tupled bench --count 200000 --concurrency 256 --json
  tupled bench --count 2000 --concurrency 1     # the latency of one call at a time";

/// Measure write, read, take, and claim with ack, against a running server
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    /// Entries for each operation
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20_000, value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    count: u32,
    /// Calls in flight at once
    #[arg(long, short = 'c', value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
    /// Connections that those calls share
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    connections: u16,
    /// Bytes of padding in each entry
    #[arg(long, value_name = "BYTES", default_value_t = 64, value_parser = clap::value_parser!(u32).range(..=1 << 26))]
    size: u32,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy)]
enum Phase {
    Write,
    Read,
    Take,
    ClaimAndAck,
}

impl Phase {
    fn name(self) -> &'static str {
        match self {
            Phase::Write => "write",
            Phase::Read => "read",
            Phase::Take => "take",
            Phase::ClaimAndAck => "claim+ack",
        }
    }
}

struct Run {
    links: Vec<Link>,
    type_name: String,
    padding: String,
    count: u32,
    concurrency: usize,
}

impl Bench {
    pub async fn run(mut self) -> Outcome {
        let name = connection::unique_name("bench")[..18].to_owned();
        let owns_space = self.connection.space.is_none();
        self.connection.space.get_or_insert_with(|| name.clone());
        let mut links = Vec::new();
        for _ in 0..self.connections.min(self.concurrency) {
            links.push(self.connection.open().await?);
        }
        let padding = "x".repeat(self.size as usize);
        let run = Run { links, type_name: name, padding, count: self.count, concurrency: self.concurrency.into() };
        let mut signals = Signals::catch()?;
        let measured = signals.unless_interrupted(run.measure_all()).await;
        let cleared = signals.unless_interrupted(run.clear(&self.connection, owns_space)).await;
        let report = report::render(&measured?, self.output);
        output::print(&report).and(cleared)
    }
}

impl Run {
    fn call(&self, op: Op) -> Call<'static> {
        Call::new(op, "").with(Param::Type, self.type_name.clone())
    }

    async fn measure_all(&self) -> Outcome<Vec<Measurement>> {
        let write = self.measure(Phase::Write, self.count).await?;
        let read = self.measure(Phase::Read, self.count).await?;
        let take = self.measure(Phase::Take, 0).await?;
        self.measure(Phase::Write, self.count).await?;
        Ok(vec![write, read, take, self.measure(Phase::ClaimAndAck, 0).await?])
    }

    /// Every entry must be met exactly once, and `left` must remain.
    async fn measure(&self, phase: Phase, left: u32) -> Outcome<Measurement> {
        let bar = progress::entries(phase.name(), self.count.into());
        let (next, met) = (Cell::new(0), RefCell::new(vec![false; self.count as usize]));
        let caller = async |link: &Link| {
            let mut latencies = Vec::new();
            while next.get() < self.count {
                let (number, sent) = (next.replace(next.get() + 1), Instant::now());
                let got = self.once(phase, link, number).await?;
                latencies.push(sent.elapsed());
                if met.borrow_mut().get_mut(got as usize).is_none_or(|met| std::mem::replace(met, true)) {
                    return Err(miscount(phase, &format!("entry {got} came twice, or was never written")));
                }
                bar.inc(1);
            }
            Ok(latencies)
        };
        let started = Instant::now();
        let latencies = try_join_all(self.links.iter().cycle().take(self.concurrency).map(&caller)).await?;
        let measurement = Measurement::new(phase.name(), started.elapsed(), latencies.concat());
        match self.links[0].count(self.call(Op::Count)).await? {
            found if found == u64::from(left) => Ok(measurement),
            found => Err(miscount(phase, &format!("the space has {found} entries afterwards, not {left}"))),
        }
    }

    /// Gives the number of the entry that it met.
    async fn once(&self, phase: Phase, link: &Link, number: u32) -> Outcome<u32> {
        let by_number = |op| self.call(op).with(Param::Pattern, format!(r#"{{"n":{number}}}"#));
        let call = match phase {
            Phase::Write => {
                let data = format!(r#"{{"n":{number},"padding":"{}"}}"#, self.padding);
                link.ask(self.call(Op::Write).with(Param::Data, data)).await?;
                return Ok(number);
            }
            Phase::Read => by_number(Op::Read),
            Phase::Take => by_number(Op::Take),
            Phase::ClaimAndAck => self.call(Op::Claim),
        };
        let entry =
            link.request(call).await?.ok_or_else(|| miscount(phase, &format!("call {number} found no entry")))?;
        let entry = Json::new(&entry);
        let got = entry.field("data").and_then(|data| data.field("n")?.integer());
        match (phase, got) {
            (Phase::ClaimAndAck, Some(got)) => {
                link.ask(Call::new(Op::Ack, "").with(Param::Claim, field(entry, "claim"))).await?;
                Ok(got)
            }
            (_, Some(got)) if got == number => Ok(got),
            _ => Err(miscount(phase, &format!("call {number} got the wrong entry, {}", field(entry, "id")))),
        }
    }

    async fn clear(&self, connection: &Connection, owns_space: bool) -> Outcome {
        // Takes that were interrupted put their entries back first.
        join_all(self.links.iter().map(Link::close)).await;
        let link = connection.open().await?;
        if !owns_space || link.ask(Call::new(Op::Drop, "")).await.is_err() {
            link.ask(self.call(Op::Purge)).await?;
        }
        Ok(())
    }
}

fn miscount(phase: Phase, how: &str) -> Failure {
    Failure::Local(format!("the counts do not add up in {}: {how}", phase.name()))
}
