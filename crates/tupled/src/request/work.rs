//! A worker in one function.

use std::fmt;
use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::claim::shortened;
use super::fetch::raw_entries;
use super::options::options;
use super::settle::{Fail, Renew};
use crate::background::{runtime, sleep};
use crate::call_state::Resend;
use crate::draft::{Draft, Running, Values};
use crate::entry::{Entry, RawEntry};
use crate::error::{Code, Error, Result};
use crate::inputs::with_results;
use crate::lease::{DEFAULT_LEASE, Lease, OnDrop};
use crate::returned::{Ending, progress_for};
use crate::space::Space;
use crate::time::{IntoDuration, IntoTime};

/// Between renewals, which is how a running job hears that it was cancelled or has met its `time_limit`.
const LONGEST_GAP: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const REWRITE_AFTER: Duration = Duration::from_secs(5);
const MOST_AT_ONCE: usize = 1000;

/// What a worker's handler is given. It dereferences to the [`Entry`].
#[derive(Debug)]
pub struct RunningJob<T = Value> {
    space: Space,
    entry: Entry<T>,
}

impl<T> RunningJob<T> {
    /// Stores any value as the entry's `progress`, which outlasts this attempt.
    pub fn report(&self, progress: impl Serialize) -> Renew {
        self.space.renew(self.entry.claim.as_deref().unwrap_or_default()).progress(progress)
    }

    /// The entry, for its data to be moved.
    pub fn into_entry(self) -> Entry<T> {
        self.entry
    }
}

impl<T> Deref for RunningJob<T> {
    type Target = Entry<T>;

    fn deref(&self) -> &Entry<T> {
        &self.entry
    }
}

/// Why a handler gave no result. `?` makes one from any error, and the job is then tried again.
#[derive(Clone, Debug)]
pub struct Failure {
    error: String,
    retry: bool,
    after: Option<String>,
}

impl Failure {
    /// Makes the job dead at once.
    pub fn permanent(error: impl fmt::Display) -> Failure {
        Failure { retry: false, ..error.into() }
    }

    /// Fails the attempt, and names the pause before the next.
    pub fn retry_after(pause: impl IntoDuration, error: impl fmt::Display) -> Failure {
        Failure { after: Some(pause.into_text()), ..error.into() }
    }
}

impl<E: fmt::Display> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure { error: format!("{error:#}"), retry: true, after: None }
    }
}

type Task<T> = Pin<Box<dyn Future<Output = T> + Send>>;
type Handler = Arc<dyn Fn(Space, RawEntry) -> Task<Result<Ending, Failure>> + Send + Sync>;

/// From [`Space::work`].
#[must_use = "a worker does nothing until it is awaited"]
pub struct Work {
    space: Space,
    task: String,
    claim: Values,
    handler: Handler,
    concurrency: usize,
    stop: Task<()>,
}

impl Work {
    fn edit(self, change: impl FnOnce(Values) -> Values) -> Work {
        Work { claim: change(self.claim), ..self }
    }

    /// How many jobs run at once: 1 unless given. The worker never claims more than it can start.
    pub fn concurrency(self, concurrency: usize) -> Work {
        Work { concurrency, ..self }
    }

    /// Once this is ready, the worker claims no more, and ends when its running jobs have.
    pub fn until(self, stop: impl Future + Send + 'static) -> Work {
        Work { stop: Box::pin(stop.map(drop)), ..self }
    }

    options!(matching lease);

    async fn run(self) -> Result<()> {
        static WORKERS_HERE: AtomicU64 = AtomicU64::new(0);
        if self.concurrency == 0 {
            return Err(Error::invalid("concurrency is 0; give 1 or more"));
        }
        let (host, pid) = (gethostname::gethostname().to_string_lossy().into_owned(), std::process::id());
        let key = match WORKERS_HERE.fetch_add(1, Relaxed) {
            0 => format!("{host}:{pid}"),
            others => format!("{host}:{pid}:{}", others + 1),
        };
        let about = json!({
            "host": host, "pid": pid, "language": "rust", "tasks": [self.task], "capacity": self.concurrency,
            "started_at": SystemTime::now().into_time_text(),
        });
        let (space, load) = (self.space.clone(), Arc::new(Load::default()));
        let ended = tokio::select! {
            ended = self.claim_and_run(&load) => ended,
            never = stay_listed(&space, &key, about, &load) => match never {},
        };
        // If this fails, the entry expires.
        _ = space.purge("=worker").key(key).await;
        ended
    }

    async fn claim_and_run(mut self, load: &Arc<Load>) -> Result<()> {
        let length = self.claim.duration(Param::Lease, DEFAULT_LEASE)?;
        let mut running = JoinSet::new();
        let ended = loop {
            while running.try_join_next().is_some() {}
            let room = (self.concurrency - running.len()).min(MOST_AT_ONCE);
            let claim = Draft::new(&self.space, self.claim.clone().text(Param::Limit, room.to_string()));
            let claimed = tokio::select! {
                biased;
                () = &mut self.stop => break Ok(()),
                _ = running.join_next(), if room == 0 => continue,
                claimed = claim.send(raw_entries), if room > 0 => claimed,
            };
            match claimed {
                Ok(entries) => entries.into_iter().for_each(|entry| {
                    let token = entry.claim.clone().unwrap_or_default();
                    let lease = Lease::keep_every(LONGEST_GAP, &self.space, token, length, OnDrop::Release);
                    let (id, work) = (entry.id.clone(), (self.handler)(self.space.clone(), entry));
                    running.spawn_on(attempt(id, lease, work, load.clone()), &runtime());
                }),
                Err(error) if error.is_passing() || error.is_shortage() => sleep(RETRY_AFTER).await,
                Err(error) => break Err(error),
            }
        };
        while running.join_next().await.is_some() {}
        ended
    }
}

impl IntoFuture for Work {
    type Output = Result<()>;
    type IntoFuture = Running<()>;

    fn into_future(self) -> Running<()> {
        Box::pin(self.run())
    }
}

impl fmt::Debug for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Work").field(&self.claim.0).finish()
    }
}

#[derive(Default)]
struct Load {
    running: AtomicU64,
    done: AtomicU64,
    failed: AtomicU64,
}

/// A worker whose token may not write its entry runs unlisted.
async fn stay_listed(space: &Space, key: &str, mut about: Value, load: &Load) -> std::convert::Infallible {
    loop {
        for (name, count) in [("running", &load.running), ("done", &load.done), ("failed", &load.failed)] {
            about[name] = count.load(Relaxed).into();
        }
        _ = space.write("worker", &about).key(key).ttl(REWRITE_AFTER * 3).await;
        sleep(REWRITE_AFTER).await;
    }
}

async fn attempt(id: String, lease: Lease, work: Task<Result<Ending, Failure>>, load: Arc<Load>) {
    load.running.fetch_add(1, Relaxed);
    let work = pin!(AssertUnwindSafe(work).catch_unwind());
    let ended = tokio::select! {
        ended = work => Some(ended.unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(format!("its handler panicked: {}", message.unwrap_or("with no message")).into())
        })),
        () = lease.renewer.lost() => None,
    };
    let waits = matches!(ended, Some(Ok(Ending::Returns { .. } | Ending::Waits { .. })));
    let has_succeeded = match ended {
        Some(ended) => settle(&id, &lease, ended).await,
        None => false,
    };
    // A claim whose end could not be reported lapses, which counts the attempt.
    lease.forget();
    load.running.fetch_sub(1, Relaxed);
    load.done.fetch_add((has_succeeded && !waits).into(), Relaxed);
    load.failed.fetch_add((!has_succeeded).into(), Relaxed);
}

/// Whether the handler's result was accepted.
async fn settle(id: &str, lease: &Lease, ended: Result<Ending, Failure>) -> bool {
    let space = lease.space();
    let on_claim = |op| Values::new(op).text(Param::Claim, lease.token());
    // The claim may outlast an outage that ends other calls, and the job would then run again.
    let patiently = |values| Draft { resend: Resend::WithinWindow, ..Draft::new(space, values) };
    let wait_for = async |needs: Vec<String>, progress: String| {
        patiently(on_claim(Op::Renew).text(Param::Progress, progress)).done().await?;
        patiently(on_claim(Op::Release).json(Param::Needs, needs)).done().await
    };
    let report = async |ending| match ending {
        Ending::Done(result) if result == "null" => patiently(on_claim(Op::Ack)).done().await,
        Ending::Done(result) => patiently(on_claim(Op::Ack).text(Param::Result, result)).done().await,
        Ending::Returns { needs, value } => {
            let stands: RawEntry = patiently(Values::new(Op::Show).text(Param::Id, id)).result().await?;
            wait_for(needs.clone(), progress_for(needs, value, &stands)?).await
        }
        Ending::Waits { needs, progress } => wait_for(needs, progress).await,
    };
    let failure = match ended {
        Ok(ending) => match report(ending).await {
            Err(error) if matches!(error.code(), Code::Invalid | Code::Limit | Code::NotFound | Code::NoPerm) => {
                Failure::permanent(format_args!("its result was refused: {error}"))
            }
            reported => return reported.is_ok(),
        },
        Err(failure) => failure,
    };
    let error = space.without_token(&failure.error);
    let fail = || Fail::new(patiently(on_claim(Op::Fail))).error(shortened(&error)).retry(failure.retry);
    // A pause that is no duration, or that outlasts the entry, must not keep the failure from being reported.
    match failure.after {
        Some(pause) if fail().delay(&pause).await.is_ok() => {}
        _ => _ = fail().await,
    }
    false
}

/// # Working
impl Space {
    /// Runs the handler for each job of exactly this type, and stores what it returns as the job's result. If that
    /// holds a [`Job`](crate::Job), the job waits for that one and takes its result in that place.
    ///
    /// A job whose data does not fit `T` is dead at once, and a panic fails the attempt. A handler's future is dropped
    /// if its job is cancelled, its claim is lost or its `time_limit` ends. Dropping the worker gives its jobs back.
    ///
    /// ```
    /// # use tupled::RunningJob;
    /// # tupled::example(async |space| {
    /// let double = |job: RunningJob<[u32; 1]>| async move { Ok(job.data[0] * 2) };
    /// tokio::spawn(space.work("double", double).concurrency(8).into_future());
    /// assert_eq!(space.submit::<u32>("double", [21]).await?.result().await?, 42);
    /// # Ok(()) });
    /// ```
    pub fn work<T, R, F>(
        &self,
        kind: impl Into<String>,
        handler: impl Fn(RunningJob<T>) -> F + Send + Sync + 'static,
    ) -> Work
    where
        T: DeserializeOwned + Send + 'static,
        R: Serialize,
        F: Future<Output = Result<R, Failure>> + Send + 'static,
    {
        let (task, handler) = (kind.into(), Arc::new(handler));
        let handler: Handler = Arc::new(move |space, entry| {
            let handler = handler.clone();
            Box::pin(async move {
                if let Some(ending) = Ending::of_earlier_run(&entry) {
                    return ending.map_err(Failure::permanent);
                }

                let entry = with_typed_data(entry).map_err(Failure::permanent)?;
                let result = handler(RunningJob { space, entry }).await?;
                Ending::of(result).map_err(Failure::permanent)
            })
        });
        let claim = self.template(Op::Claim, format!("={task}")).values.text(Param::Wait, "forever");
        Work { space: self.clone(), task, claim, handler, concurrency: 1, stop: Box::pin(std::future::pending()) }
    }
}

fn with_typed_data<T: DeserializeOwned>(mut entry: RawEntry) -> Result<Entry<T>> {
    if !entry.inputs.is_empty() {
        entry.data.0 = with_results(&entry.data.0, &entry.inputs)?.into();
    }
    entry.typed()
}
