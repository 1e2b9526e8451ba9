//! The broker of one hub: its turns under the space's lock, its rounds of durability and its timers.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tupled_engine::Space;
use tupled_hub::{Hub, Listener};
use tupled_journal::LogPosition;
use tupled_server::Login;

use crate::config::Config;
use crate::context::{Common, Context, Figures};
use crate::outbox::{Outbox, Round};
use crate::state::State;
use crate::wire::Refusal;

const TICK: Duration = Duration::from_millis(200);
/// With this many bytes published a round is closed though nobody waits for it, and with eight times as many the
/// publishers wait. So messages of QoS 0 cannot outrun the disk.
const FULL_ROUND: usize = 1 << 20;

pub(crate) struct Broker {
    config: Arc<Config>,
    /// Taken after the space's lock, never before.
    inner: Mutex<(State, Common)>,
    backlog: Arc<AtomicUsize>,
    durable: AtomicU64,
    round_is_wanted: Notify,
}

impl Listener for Broker {
    fn hear(&self, space: &mut Space) {
        self.turn(space, |_, _| {});
    }
}

impl Broker {
    fn turn<T>(&self, space: &mut Space, work: impl FnOnce(&mut State, &mut Context<'_>) -> T) -> T {
        let (state, common) = &mut *self.inner.lock();
        let cx = &mut Context { now: space.now().time, space, common, work: 0 };
        state.hear(cx, None);
        let outcome = work(state, cx);
        cx.space.wake_favouring(&[]);
        state.hear(cx, None);
        cx.space.layer_bytes = cx.common.other_bytes + cx.common.waiting_bytes();
        if !cx.common.waiting.is_empty() || (cx.common.published > FULL_ROUND && cx.space.keeps_data()) {
            self.round_is_wanted.notify_one();
        }
        outcome
    }

    pub fn figures(&self) -> Figures {
        self.inner.lock().1.figures
    }
}

/// A broker with its hub. The hub owns the broker, so the broker cannot own the hub.
#[derive(Clone)]
pub(crate) struct Handle {
    pub hub: Hub,
    pub broker: Arc<Broker>,
}

impl Handle {
    /// The hub must have been started with [its tap](Config::tap), and have yet to serve anyone.
    pub fn start(hub: &Hub, config: Arc<Config>, tokens: Login) -> Handle {
        let common = Common::new(config.clone(), tokens, hub.max_memory());
        let (backlog, inner) = (common.backlog.clone(), Mutex::new((State::new(*hub.limits()), common)));
        let broker =
            Arc::new(Broker { config, inner, backlog, durable: AtomicU64::new(0), round_is_wanted: Notify::new() });
        _ = hub.with_space(&broker.config.space, |space, now| {
            space.catch_up(now);
            let (state, common) = &mut *broker.inner.lock();
            state.recover(&mut Context { now: space.now().time, space, common, work: 0 });
            hub.listen(broker.clone());
        });
        Handle { hub: hub.clone(), broker }
    }

    /// Serves until the hub stops or its journal fails, and then closes the connections.
    pub async fn run(&self) {
        tokio::select! {
            _ = self.run_rounds() => {}
            _ = self.run_timers() => {}
            () = self.hub.stopped() => {}
        }
        // A journal fails only as its hub is about to stop.
        self.hub.stopped().await;
        self.cut_off_all();
    }

    /// For a hub that has stopped. Sessions and wills stay as they are stored, for the next one.
    pub fn cut_off_all(&self) {
        let (state, _) = &mut *self.broker.inner.lock();
        let old = std::mem::replace(state, State::new(state.limits));
        for link in old.sessions.into_iter().filter_map(|(_, session)| session.link) {
            link.outbox.abandon(self.durable());
            link.close(Some(&Refusal::stopping()));
        }
    }

    /// One task waits for the disk on behalf of every connection, so they all share each sync.
    async fn run_rounds(&self) -> Result<(), Refusal> {
        loop {
            self.broker.round_is_wanted.notified().await;
            let ((round, waiting), position) = self.logged(|_, cx| {
                (cx.common.round, cx.common.published) = (cx.common.round + 1, 0);
                (cx.common.round - 1, std::mem::take(&mut cx.common.waiting))
            })?;
            self.hub.settle(position).await?;
            self.broker.durable.store(round, Release);
            waiting.iter().for_each(|outbox| outbox.wake());
        }
    }

    async fn run_timers(&self) -> Result<(), Refusal> {
        loop {
            if self.with(State::run_timers)? { tokio::task::yield_now().await } else { tokio::time::sleep(TICK).await }
        }
    }

    fn logged<T>(&self, work: impl FnOnce(&mut State, &mut Context<'_>) -> T) -> Result<(T, LogPosition), Refusal> {
        let outcome = self.hub.with_space(&self.broker.config.space, |space, now| {
            space.catch_up(now);
            self.broker.turn(space, work)
        });
        outcome.map_err(|_| Refusal::stopping())
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut State, &mut Context<'_>) -> T) -> Result<T, Refusal> {
        self.logged(work).map(|(outcome, _)| outcome)
    }

    pub fn durable(&self) -> Round {
        self.broker.durable.load(Acquire)
    }

    pub fn new_outbox(&self) -> Arc<Outbox> {
        Outbox::new(self.broker.backlog.clone())
    }
}

/// The round that a connection must wait for before it publishes more. Its outbox is then woken.
pub(crate) fn brake(cx: &mut Context<'_>, outbox: &Arc<Outbox>) -> Round {
    let round = if cx.common.published > 8 * FULL_ROUND { cx.round() } else { 0 };
    if round > 0 {
        cx.common.waiting.push(outbox.clone());
    }
    round
}
