//! One hub's life, from the batch that opens its epoch to the first doubt.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesOrdered;
use futures_util::{FutureExt, StreamExt};
use openraft::Instant;
use openraft::async_runtime::WatchReceiver;
use openraft::impls::ProgressResponder;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tupled_hub::Hub;

use super::rounds::{Round, Rounds, Verdict};
use super::terms::deposed;
use crate::shared::{Member, Phase, Shared};
use crate::storage::aside;
use crate::types::{Batch, LeaderId, Place, random_id};

/// How long a change waits if nobody waits for it, as when an entry expires.
const STRAY_DELAY: Duration = Duration::from_millis(100);

/// Added to each round while folding is far behind, or the disk is nearly full and must wait for it.
const BRAKE: Duration = Duration::from_millis(20);

struct Leadership<'a> {
    node: &'a Shared,
    member: &'a Member,
    id: LeaderId,
    /// Of the next batch.
    place: Place,
    /// Of the rounds in flight, oldest first.
    verdicts: VecDeque<Verdict>,
}

/// Says whether it started a hub, whose spaces are then lost.
pub(super) async fn run(node: &Shared, member: &Member, id: LeaderId) -> bool {
    let epoch = random_id();
    let mut leadership =
        Leadership { node, member, id, place: Place { epoch, sequence: 0 }, verdicts: VecDeque::new() };
    // Once this is applied, so is every earlier entry, and no straggler from an earlier hub can count.
    let opened = tokio::select! {
        accepted = async { leadership.propose(Vec::new()).await.await } => accepted,
        () = deposed(&member.raft, id) => false,
        () = node.reaches(Phase::Retiring) => false,
    };
    if !opened {
        return false;
    }
    let Some((spaces, new_history)) = member.machine.lend(epoch).await else { return false };
    let rounds = Arc::new(Rounds::new(node.guard.clone()));
    let journal = rounds.clone();
    // A cluster loses nothing by a crash, so its new history is that of an older copy.
    let recovered = tupled_journal::Recovered { now: spaces.now, new_history, was_restored: new_history };
    let hub = aside(move || Hub::start(spaces.recovery, Some(journal), recovered)).await;
    (node.attach)(&hub);
    node.leaderships.fetch_add(1, Relaxed);
    node.dialer.serves.store(true, Relaxed);
    node.role.send_modify(|role| role.hub = Some(hub.clone()));
    tracing::info!(term = id.term, "leading the cluster");
    crate::membership::finish_interrupted(member);

    let reason = leadership.replicate(&hub, &rounds).await;
    node.role.send_modify(|role| role.hub = None);
    node.dialer.serves.store(false, Relaxed);
    hub.stop();
    rounds.close();
    leadership.verdicts.drain(..).for_each(|verdict| _ = verdict.set(false));
    tracing::info!("no longer leading, as {reason}");
    // Before they are read again, so that memory never holds two copies.
    aside(move || hub.discard()).await;
    true
}

impl<'a> Leadership<'a> {
    /// Runs rounds until it must stop, and says why.
    async fn replicate(&mut self, hub: &Hub, rounds: &Rounds) -> &'static str {
        let (node, member) = (self.node, self.member);
        let mut in_flight = FuturesOrdered::<BoxFuture<'a, bool>>::new();
        let mut deposed = pin!(deposed(&member.raft, self.id));
        let mut retiring = pin!(node.reaches(Phase::Retiring));
        let mut ticks = interval(STRAY_DELAY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let mut strays = false;
            tokio::select! {
                biased;
                Some(confirmed) = in_flight.next() => {
                    if !confirmed {
                        return "a majority did not confirm a round";
                    }
                    if let Some(verdict) = self.verdicts.pop_front() { _ = verdict.set(true); }
                }
                () = &mut deposed => return "its term has ended",
                () = &mut retiring, if !hub.is_stopped() => {
                    hub.stop();
                    ticks.reset();
                }
                _ = ticks.tick() => {
                    if self.is_cut_off() {
                        return "it cannot reach a majority";
                    }
                    strays = true;
                }
                () = rounds.bell.notified() => {}
            }
            // Requests that have already arrived can still join the round.
            tokio::task::yield_now().await;
            if let Some(Round { batches, verdict }) = rounds.begin(in_flight.len(), strays || hub.is_stopped()) {
                self.verdicts.push_back(verdict);
                in_flight.push_back(self.launch(batches).await);
            }
            // Not before a tick, so that replies made just before the stop get their round.
            if hub.is_stopped() && strays && in_flight.is_empty() {
                return "it is stopping";
            }
        }
    }

    async fn launch(&mut self, batches: Vec<Vec<u8>>) -> BoxFuture<'a, bool> {
        let (node, member, id) = (self.node, self.member, self.id);
        if batches.is_empty() {
            return member.confirm(&node.options).map(move |read| read.is_some_and(|at| at.leader_id == id)).boxed();
        }
        let began = std::time::Instant::now();
        while node.guard.is_pressed() && began.elapsed() < node.options.silence() {
            sleep(BRAKE).await;
        }
        node.guard.count(batches.iter().map(|batch| batch.len() as u64).sum());
        if node.store.log_bytes() > node.options.journal.retention().backlog_limit() {
            sleep(BRAKE).await;
        }
        let mut outcomes = Vec::with_capacity(batches.len());
        for chunks in batches {
            outcomes.push(self.propose(chunks).await);
        }
        futures_util::future::join_all(outcomes).map(|accepted| !accepted.contains(&false)).boxed()
    }

    /// Queues a batch. The future that it gives says whether the batch was committed and accepted.
    async fn propose(&mut self, chunks: Vec<u8>) -> impl Future<Output = bool> + Send + use<> {
        let batch = Batch { place: self.place, chunks: chunks.into() };
        self.place.sequence += 1;
        let (responder, outcome) = ProgressResponder::complete_only();
        // Bound to this leadership, or it might be appended in a later term. A failure drops the responder.
        _ = self.member.raft.write(batch).with_leader(self.id).responder(responder).await;
        async { matches!(outcome.await, Ok(Ok(response)) if response.data) }
    }

    /// Raft leaves a leader that is cut off in office, and its proposals unanswered.
    fn is_cut_off(&self) -> bool {
        let metrics = self.member.raft.metrics();
        let metrics = metrics.borrow_watched();
        metrics.membership_config.voter_ids().any(|id| id != metrics.id)
            && metrics.last_quorum_acked.is_some_and(|at| Instant::elapsed(&*at) > self.node.options.silence())
    }
}
