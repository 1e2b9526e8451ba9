//! A few workers, started when first needed.
//!
//! Each has its own index, so one serves everybody while tasks are quick. Another starts only when a slow task
//! holds the others up.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arcstr::ArcStr;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tupled_hub::Hub;
use tupled_model::access::Access;
use tupled_model::error::{Error, Exceeded};

use crate::config::Config;
use crate::feed::{self, Seen};
use crate::memory::{Memory, Share};
use crate::message::{Answer, Bounds, Order, Scope, Task};
use crate::process::Worker;
use crate::refusals::too_much;
use crate::viewer::Viewer;

/// How long a task waits behind others before another worker is started.
const PATIENCE: Duration = Duration::from_millis(100);
const KEEP_FIRST: Duration = Duration::from_secs(3600);
const KEEP_SPARE: Duration = Duration::from_secs(60);
/// For a worker that has little to lose, and may be holding on to memory that it once needed.
const KEEP_EMPTIED: Duration = Duration::from_secs(3);
const MOST_SPACES: usize = 1024;

pub struct Done {
    pub answer: Answer,
    pub texts: Vec<String>,
    pub seen: Seen,
}

/// What linked spaces add to a task.
#[derive(Default)]
pub struct Brought {
    /// Vocabulary and mappings, for mediation to apply beside the space's own.
    pub vocabulary: ArcStr,
    /// What was wanted in each round, and then the excerpts that came. `None` if there is nobody to ask.
    pub rounds: Option<Vec<Vec<ArcStr>>>,
}

pub struct Pool {
    config: Config,
    output: usize,
    memory: Arc<Memory>,
    /// A permit is the right to use an idle worker, or to start one if there is none.
    seats: Arc<Semaphore>,
    state: Mutex<State>,
}

struct State {
    /// The most recently used is last.
    idle: Vec<Worker>,
    seats: usize,
    /// Workers that are taking in changes. Another would only have the same to do.
    loading: usize,
    grown_at: Instant,
    /// These two start as the configuration has them.
    timeout: Duration,
    task_memory: u64,
}

impl Pool {
    pub fn new(config: &Config, output: usize, memory: &Arc<Memory>) -> Arc<Pool> {
        let (timeout, task_memory, grown_at) = (config.timeout, config.memory, Instant::now());
        let state = Mutex::new(State { idle: Vec::new(), seats: 1, loading: 0, grown_at, timeout, task_memory });
        let seats = Arc::new(Semaphore::new(1));
        let pool = Arc::new(Pool { config: config.clone(), output, memory: memory.clone(), seats, state });
        let weak = Arc::downgrade(&pool);
        memory.reclaim_with(move || {
            if let Some(pool) = weak.upgrade() {
                pool.state.lock().idle.clear();
            }
        });
        pool
    }

    pub fn limit(&self, timeout: Duration, memory: u64) {
        let mut state = self.state.lock();
        (state.timeout, state.task_memory) = (timeout, memory);
    }

    pub fn timeout(&self) -> Duration {
        self.state.lock().timeout
    }

    /// Runs a task, on the viewer's space if there is one. What it saw may not be durable yet. Dropping the future
    /// stops the task.
    pub async fn run(self: &Arc<Self>, task: Task, texts: Vec<ArcStr>, viewer: Option<&Viewer>) -> Result<Done, Error> {
        self.run_with(task, texts, viewer, Brought::default()).await
    }

    pub async fn run_with(
        self: &Arc<Self>,
        task: Task,
        texts: Vec<ArcStr>,
        viewer: Option<&Viewer>,
        brought: Brought,
    ) -> Result<Done, Error> {
        let seat = self.seat().await?;
        let (pool, viewer) = (self.clone(), viewer.cloned());
        let (mut sender, receiver) = oneshot::channel();
        // On a task of its own, so that a hang-up leaves the worker in a known state.
        tokio::spawn(async move {
            let outcome = pool.perform(task, texts, viewer.as_ref(), brought, sender.closed()).await;
            drop(seat);
            _ = sender.send(outcome);
        });
        receiver.await.unwrap_or_else(|_| Err(self.timed_out()))
    }

    async fn seat(&self) -> Result<tokio::sync::OwnedSemaphorePermit, Error> {
        let (mut turn, since) = (pin!(self.seats.clone().acquire_owned()), Instant::now());
        loop {
            if let Ok(seat) = timeout(PATIENCE, &mut turn).await {
                return Ok(seat.expect("the semaphore is never closed"));
            }
            let mut state = self.state.lock();
            if state.loading > 0 {
                continue;
            }
            if state.seats < self.config.workers && state.grown_at.elapsed() >= PATIENCE {
                (state.seats, state.grown_at) = (state.seats + 1, Instant::now());
                self.seats.add_permits(1);
            } else if since.elapsed() > state.timeout.saturating_mul(2).max(Duration::from_secs(10)) {
                let message =
                    "every RDF worker has been busy for too long; try again, or raise the server's --query-workers";
                return Err(Error::limit(Exceeded::Count, message));
            }
        }
    }

    async fn perform(
        &self,
        task: Task,
        mut texts: Vec<ArcStr>,
        viewer: Option<&Viewer>,
        brought: Brought,
        hung_up: impl Future<Output = ()>,
    ) -> Result<Done, Error> {
        let mut worker =
            self.choose(viewer).map_or_else(|| Worker::start(&self.config, Share::of(&self.memory)), Ok)?;
        let outcome = async {
            let (scope, seen) = match viewer {
                Some(viewer) => self.prepare(&mut worker, viewer).await?,
                None => Default::default(),
            };
            let interruption = async {
                tokio::select! {
                    () = sleep(self.timeout()) => {}
                    () = hung_up => {}
                }
                self.timed_out()
            };
            let rounds = brought.rounds.as_ref().map(|rounds| rounds.iter().map(Vec::len).collect());
            texts.extend(brought.rounds.into_iter().flatten().flatten().chain([brought.vocabulary]));
            let bounds = Bounds { memory: self.state.lock().task_memory, output: self.output };
            let order = Order::Run { task, scope: Box::new(scope), bounds, rounds };
            let (answer, texts) = worker.ask(&order, &texts, interruption).await?;
            Ok(Done { answer, texts, seen })
        }
        .await;
        worker.used_at = Instant::now();
        self.state.lock().idle.extend(worker.fit.then_some(worker));
        outcome
    }

    fn choose(&self, viewer: Option<&Viewer>) -> Option<Worker> {
        let idle = &mut self.state.lock().idle;
        let knows = |worker: &Worker| viewer.is_some_and(|viewer| worker.spaces.contains_key(viewer.space.as_str()));
        loop {
            let mut worker = idle.remove(idle.iter().rposition(knows).or(idle.len().checked_sub(1))?);
            if worker.is_alive() {
                return Some(worker);
            }
        }
    }

    async fn prepare(&self, worker: &mut Worker, viewer: &Viewer) -> Result<(Scope, Seen), Error> {
        self.state.lock().loading += 1;
        let seen = feed::catch_up(worker, &viewer.hub, &viewer.space).await;
        self.state.lock().loading -= 1;
        let seen = seen?;
        let scope = Scope {
            space: viewer.space.to_string(),
            access: Access::clone(&viewer.access),
            hidden: seen.hidden.clone(),
            union: seen.union,
            mediation: viewer.mediation.unwrap_or(seen.mediation),
            vocabulary: ArcStr::new(),
        };
        Ok((scope, seen))
    }

    pub fn timed_out(&self) -> Error {
        let (limit, setting) = (self.timeout(), self.config.setting("--query-timeout"));
        too_much(format!("it was stopped after {limit:?}; simplify it, or raise {setting}"))
    }

    /// Ends the idle workers that are not worth their memory, and keeps the others within their spaces' histories.
    pub async fn tend(&self, hub: &Hub) {
        self.retire();
        let idle = self.state.lock().idle.len();
        for _ in 0..idle {
            let Ok(_seat) = self.seats.try_acquire() else { return };
            // Taking each from the front and returning it to the back leaves them in order.
            let Some(mut worker) = self.take_oldest() else { return };
            let held = worker.spaces.iter().filter(|(_, followed)| followed.size > 0);
            self.state.lock().loading += 1;
            for space in held.map(|(space, _)| space.clone()).collect::<Vec<_>>() {
                if feed::catch_up(&mut worker, hub, &space).await.is_err() {
                    worker.fit = false;
                    break;
                }
            }
            worker.fit &= worker.measure();
            let mut state = self.state.lock();
            state.loading -= 1;
            state.idle.extend(worker.fit.then_some(worker));
        }
    }

    fn take_oldest(&self) -> Option<Worker> {
        let idle = &mut self.state.lock().idle;
        (!idle.is_empty()).then(|| idle.remove(0))
    }

    fn retire(&self) {
        let mut state = self.state.lock();
        let newest = state.idle.iter().map(|worker| worker.used_at).max();
        state.idle.retain(|worker| {
            let keep = match Some(worker.used_at) == newest {
                _ if worker.size() <= worker.largest_size / 16 => KEEP_EMPTIED,
                true => KEEP_FIRST,
                false => KEEP_SPARE,
            };
            worker.used_at.elapsed() < keep && worker.spaces.len() <= MOST_SPACES
        });
        let unneeded = self.seats.available_permits().saturating_sub(state.idle.len()).min(state.seats - 1);
        state.seats -= self.seats.forget_permits(unneeded);
    }
}
