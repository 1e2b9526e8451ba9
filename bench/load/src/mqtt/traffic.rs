//! Publishers and subscribers in rooms. Each subscriber must get every message of its room once, and in order.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::connection::{Connection, PUBACK, PUBLISH, string};
use super::stages::{many, pause};
use crate::load::Load;
use crate::tally::Tally;

/// Its numbers have a fixed width, so that they are written and read in place.
const READING: [u8; 71] = *br#"{"sensor":1000000000,"n":1000000000,"micros":1000000000,"celsius":21.5}"#;
const SENSOR: Range<usize> = 11..20;
const NUMBER: Range<usize> = 26..35;
const MICROS: Range<usize> = 46..55;

const LONGEST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, clap::Args)]
pub struct Shape {
    #[arg(long)]
    subscribers: u64,
    /// Publishers and subscribers are shared out evenly among this many
    #[arg(long)]
    rooms: u64,
    /// At 1, the subscribers have persistent sessions
    #[arg(long, default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=1))]
    qos: u8,
    /// Publish this many a second at QoS 0, however slowly they arrive
    #[arg(long, conflicts_with = "qos")]
    rate: Option<u64>,
}

struct Run {
    load: Load,
    shape: Shape,
    tally: Arc<Tally>,
    /// For each publisher.
    progress: Vec<Progress>,
}

#[derive(Default)]
struct Progress {
    deliveries: AtomicU64,
    awaited: AtomicU64,
    reached: Notify,
}

/// `--connections` publishers send `--count` messages in all. The figures count deliveries.
pub async fn run(load: Load, shape: Shape) -> Result<Value> {
    let shares = [(load.count, load.connections), (load.connections, shape.rooms), (shape.subscribers, shape.rooms)];
    for (whole, parts) in shares {
        ensure!(whole > 0 && whole.is_multiple_of(parts), "{whole} cannot be shared evenly among {parts}");
    }
    let subscribers = many(shape.subscribers, |n| async move {
        let mut subscriber = Connection::open(load.port, &format!("subscriber-{n}"), shape.qos == 0).await?;
        subscriber.subscribe(&format!("room/{}/sensor/+", n % shape.rooms), shape.qos).await?;
        Ok(subscriber)
    })
    .await?;
    let open = |n| async move { Connection::open(load.port, &format!("publisher-{n}"), true).await };
    let publishers = many(load.connections, open).await?;
    pause("connected")?;

    let tally = Tally::start(load.count * shape.subscribers / shape.rooms);
    let run = Arc::new(Run { load, shape, tally, progress: publishers.iter().map(|_| Progress::default()).collect() });
    let mut tasks = JoinSet::new();
    for (n, subscriber) in (0..).zip(subscribers) {
        tasks.spawn(run.clone().listen(n % shape.rooms, subscriber));
    }
    if let Some(rate) = shape.rate {
        tasks.spawn(run.clone().pace(rate, publishers));
    } else {
        for (sensor, publisher) in (0..).zip(publishers) {
            tasks.spawn(run.clone().flood(sensor, publisher));
        }
    }
    let _still_open = run.finish(tasks).await?;
    let figures = run.tally.figures()?;
    pause("done")?;
    Ok(figures)
}

impl Run {
    fn topic(&self, sensor: u64) -> Vec<u8> {
        string(&format!("room/{}/sensor/{sensor}", sensor % self.shape.rooms))
    }

    fn reading(&self, sensor: u64) -> [u8; READING.len()] {
        let mut reading = READING;
        write_digits(&mut reading[SENSOR], sensor);
        write_digits(&mut reading[MICROS], self.tally.elapsed().as_micros() as u64);
        reading
    }

    /// Keeps up to `--pipeline` messages on their way. One is on its way until it has been delivered, so even at QoS 0
    /// the broker never has a reason to drop any.
    async fn flood(self: Arc<Run>, sensor: u64, mut publisher: Connection) -> Result<Vec<Connection>> {
        let (total, window, qos) = (self.load.count / self.load.connections, self.load.pipeline, self.shape.qos);
        let (topic, progress) = (self.topic(sensor), &self.progress[sensor as usize]);
        let audience = self.shape.subscribers / self.shape.rooms;
        let packet_id = |n: u64| ((n % 65_535 + 1) as u16).to_be_bytes();
        let (mut sent, mut arrived, mut acknowledged) = (0, 0, if qos == 0 { total } else { 0 });
        while arrived < total {
            let mut reading = self.reading(sensor);
            while sent < total.min(arrived + window) {
                write_digits(&mut reading[NUMBER], sent);
                let id = &packet_id(sent)[..2 * usize::from(qos)];
                publisher.output.packet(PUBLISH | qos << 1, &[&topic, id, &reading]);
                sent += 1;
            }
            publisher.send().await?;
            let awaited = sent.min(arrived + window.div_ceil(2));
            progress.awaited.store(awaited * audience, Relaxed);
            while acknowledged < awaited {
                publisher
                    .receive(|header, body, _| {
                        ensure!(header == PUBACK && body == packet_id(acknowledged), "got {header:#x} {body:?}");
                        acknowledged += 1;
                        Ok(())
                    })
                    .await?;
            }
            while progress.deliveries.load(Relaxed) < awaited * audience {
                progress.reached.notified().await;
            }
            arrived = acknowledged.min(progress.deliveries.load(Relaxed) / audience);
        }
        Ok(vec![publisher])
    }

    /// It never waits for the broker, so a stall counts in the latency of every message that it delays.
    async fn pace(self: Arc<Run>, rate: u64, mut publishers: Vec<Connection>) -> Result<Vec<Connection>> {
        let topics: Vec<_> = (0..self.load.connections).map(|sensor| self.topic(sensor)).collect();
        let mut ticks = tokio::time::interval(Duration::from_millis(1));
        let mut sent = 0;
        while sent < self.load.count {
            ticks.tick().await;
            let due = self.load.count.min(self.tally.elapsed().as_micros() as u64 * rate / 1_000_000);
            while sent < due {
                let sensor = sent % self.load.connections;
                let mut reading = self.reading(sensor);
                write_digits(&mut reading[NUMBER], sent / self.load.connections);
                let publisher = &mut publishers[sensor as usize];
                publisher.output.packet(PUBLISH, &[&topics[sensor as usize], &reading]);
                publisher.send().await?;
                sent += 1;
            }
        }
        Ok(publishers)
    }

    /// Of the messages in one read, only the first is timed.
    async fn listen(self: Arc<Run>, room: u64, mut subscriber: Connection) -> Result<Vec<Connection>> {
        let Shape { rooms, qos, .. } = self.shape;
        let mut expected = vec![0; (self.load.connections / rooms) as usize];
        let mut left = self.load.count / rooms;
        while left > 0 {
            let (mut count, mut published) = (0, None);
            subscriber
                .receive(|header, body, output| {
                    ensure!(header == PUBLISH | qos << 1, "a subscriber got {header:#x} {body:?}");
                    let (front, reading) = body.split_last_chunk::<{ READING.len() }>().context("a short message")?;
                    let (sensor, number) = (read_digits(&reading[SENSOR]), read_digits(&reading[NUMBER]));
                    ensure!(sensor % rooms == room, "room {room} got a message from sensor {sensor}");
                    let next = &mut expected[(sensor / rooms) as usize];
                    ensure!(number == *next, "message {number} of sensor {sensor} came in place of {next}");
                    *next += 1;
                    if qos == 1 {
                        output.packet(PUBACK, &[&front[front.len() - 2..]]);
                    }
                    let progress = &self.progress[sensor as usize];
                    if progress.deliveries.fetch_add(1, Relaxed) + 1 == progress.awaited.load(Relaxed) {
                        progress.reached.notify_one();
                    }
                    published.get_or_insert_with(|| Duration::from_micros(read_digits(&reading[MICROS])));
                    count += 1;
                    Ok(())
                })
                .await?;
            if let Some(published) = published {
                self.tally.record(count, self.tally.elapsed() - published);
            }
            subscriber.send().await?;
            left = left.checked_sub(count).context("more messages arrived than were published")?;
        }
        Ok(vec![subscriber])
    }

    /// Waits for the tasks, and keeps their connections, since closing them is work for the broker.
    async fn finish(&self, mut tasks: JoinSet<Result<Vec<Connection>>>) -> Result<Vec<Connection>> {
        let (mut connections, mut before) = (Vec::new(), 0);
        loop {
            match tokio::time::timeout(LONGEST_SILENCE, tasks.join_next()).await {
                Ok(Some(outcome)) => connections.extend(outcome??),
                Ok(None) => return Ok(connections),
                Err(_) => match self.progress.iter().map(|each| each.deliveries.load(Relaxed)).sum() {
                    now if now == before => bail!("the broker stopped after {now} deliveries"),
                    now => before = now,
                },
            }
        }
    }
}

fn write_digits(place: &mut [u8], mut number: u64) {
    for digit in place.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

fn read_digits(place: &[u8]) -> u64 {
    place.iter().fold(0, |number, digit| number * 10 + u64::from(digit & 15))
}
