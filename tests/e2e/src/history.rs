//! Records what concurrent clients did and saw, and checks that one order of events explains it all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Instant;

use porcupine_rs::{CheckResult, Model, Operation};
use tokio::task::JoinHandle;
use tupled::{Entry, Result, Space, Step};

use crate::patience::{PATIENCE, eventually};

/// A call and its result. Each entry's data is a number that no other has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Write {
        value: u64,
        priority: i64,
    },
    Read(Option<u64>),
    Take(Option<u64>),
    Claim(Option<u64>),
    Release(u64),
    Ack(u64),
    /// An atomic take and write, which writes only if it takes.
    Swap {
        taken: Option<u64>,
        written: u64,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// Each queue is a type of its own, and is checked by itself.
    pub queue: usize,
    pub action: Action,
    /// Nanoseconds, on one clock.
    pub called: i64,
    pub returned: i64,
}

/// Random calls, one after another on each of some clients at once, until it is finished.
///
/// The clients must get a definite answer to every call, so faults have to heal within their time-out.
pub struct Recording {
    start: Instant,
    progress: Arc<Progress>,
    tasks: Vec<JoinHandle<Vec<Record>>>,
}

#[derive(Default)]
struct Progress {
    answered: AtomicUsize,
    is_over: AtomicBool,
}

impl Recording {
    pub fn start(clients: Vec<Space>, queues: usize, seed: u64) -> Recording {
        let (start, progress) = (Instant::now(), Arc::new(Progress::default()));
        let tasks = clients.into_iter().zip(0..).map(|(space, client)| {
            let (mut client, progress) = (Client::new(space, client, seed), progress.clone());
            tokio::spawn(async move {
                let mut records = Vec::new();
                while !progress.is_over.load(Relaxed) || client.holds_a_claim() {
                    let called = start.elapsed().as_nanos() as i64;
                    let (queue, action) = client.act(queues).await.unwrap();
                    records.push(Record { queue, action, called, returned: start.elapsed().as_nanos() as i64 });
                    progress.answered.fetch_add(1, Relaxed);
                }
                records
            })
        });
        Recording { start, tasks: tasks.collect(), progress }
    }

    /// On the clock of its records.
    pub fn now(&self) -> i64 {
        self.start.elapsed().as_nanos() as i64
    }

    /// Waits until this many more calls have been answered.
    pub async fn advance(&self, calls: usize) {
        let answered = || self.progress.answered.load(Relaxed);
        let wanted = answered() + calls;
        while answered() < wanted {
            let before = answered();
            eventually("a call to be answered", async || answered() > before).await;
        }
    }

    pub async fn finish(self) -> Vec<Record> {
        self.progress.is_over.store(true, Relaxed);
        futures_util::future::try_join_all(self.tasks).await.unwrap().concat()
    }
}

/// Makes random calls on the queues.
pub struct Client {
    space: Space,
    random: fastrand::Rng,
    last_value: u64,
    held: Option<(usize, tupled::Claim<[u64; 1]>)>,
}

impl Client {
    /// Each client of a history has its own `number`.
    pub fn new(space: Space, number: u64, seed: u64) -> Client {
        Client { space, random: fastrand::Rng::with_seed(seed * 1000 + number), last_value: number << 32, held: None }
    }

    pub fn holds_a_claim(&self) -> bool {
        self.held.is_some()
    }

    /// Gives the queue, and what happened there.
    pub async fn act(&mut self, queues: usize) -> Result<(usize, Action)> {
        if let Some((queue, claim)) = self.held.take() {
            let [value] = claim.data;
            return match self.random.bool() {
                true => claim.ack().await.map(|()| (queue, Action::Ack(value))),
                false => claim.release().await.map(|()| (queue, Action::Release(value))),
            };
        }
        let queue = self.random.usize(..queues);
        let (space, kind) = (&self.space, format!("queue{queue}"));
        let wait = if self.random.u8(..4) == 0 { "3ms" } else { "0" };
        let value_of = |entry: Entry<[u64; 1]>| entry.data[0];
        self.last_value += 1;
        let value = self.last_value;
        // Takes outnumber writes, because the search for an order grows fast with the length of a queue.
        let action = match self.random.u8(..10) {
            0..3 => {
                let priority = self.random.i64(0..2);
                space.write(kind, [value]).priority(priority).await?;
                Action::Write { value, priority }
            }
            3..7 => Action::Take(space.take(kind).wait(wait).await?.map(value_of)),
            7 => Action::Read(space.read(kind).wait(wait).await?.map(value_of)),
            8 => {
                self.held = space.claim(kind).lease("1h").wait(wait).await?.map(|claim| (queue, claim));
                Action::Claim(self.held.as_ref().map(|(_, claim)| claim.data[0]))
            }
            _ => {
                let results = space.atomic([Step::take(&kind), Step::write(&kind, [value])]).wait(wait).await?;
                let taken = results.map(|results| results.entry(0)).transpose()?.map(value_of);
                Action::Swap { taken, written: value }
            }
        };
        Ok((queue, action))
    }
}

/// Panics if the search is too long to finish, since that proves nothing.
pub fn is_linearizable(history: &[Record]) -> bool {
    let mut queues = BTreeMap::<_, Vec<Operation<Queue>>>::new();
    for &Record { queue, action, called, returned } in history {
        let call = Operation { client_id: None, call_time: called, return_time: returned, op: action, metadata: None };
        queues.entry(queue).or_default().push(call);
    }
    queues.values().all(|calls| match porcupine_rs::check_operations_timeout(calls, PATIENCE) {
        CheckResult::Ok => true,
        CheckResult::Illegal => false,
        CheckResult::Unknown => panic!("the checker ran out of time on {} calls", calls.len()),
    })
}

#[derive(Clone)]
struct Queue;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Item {
    value: u64,
    priority: i64,
    claimed: bool,
}

impl Model for Queue {
    /// In the order of delivery.
    type State = Vec<Item>;
    type Op = Action;
    type Metadata = ();

    fn init() -> Vec<Item> {
        Vec::new()
    }

    fn step(items: &Vec<Item>, action: &Action) -> (bool, Vec<Item>) {
        let mut items = items.clone();
        (apply(&mut items, *action).is_some(), items)
    }
}

/// `None` if the action cannot happen now.
fn apply(items: &mut Vec<Item>, action: Action) -> Option<()> {
    let head = items.iter().position(|item| !item.claimed);
    let head_is = |value| head.filter(|&place| items[place].value == value);
    let claimed = |value| items.iter().position(|item| item.claimed && item.value == value);
    match action {
        Action::Write { value, priority } => {
            let place = items.partition_point(|item| item.priority >= priority);
            items.insert(place, Item { value, priority, claimed: false });
        }
        Action::Read(None) | Action::Take(None) | Action::Claim(None) | Action::Swap { taken: None, .. } => {
            head.is_none().then_some(())?;
        }
        Action::Read(Some(value)) => _ = head_is(value)?,
        Action::Take(Some(value)) => _ = items.remove(head_is(value)?),
        Action::Ack(value) => _ = items.remove(claimed(value)?),
        Action::Claim(Some(value)) => head_is(value).map(|place| items[place].claimed = true)?,
        Action::Release(value) => claimed(value).map(|place| items[place].claimed = false)?,
        Action::Swap { taken, written } => {
            apply(items, Action::Take(taken))?;
            apply(items, Action::Write { value: written, priority: 0 })?;
        }
    }
    Some(())
}
