//! Runs the hand-off over real links: it holds each message until what it depends on is durable.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tupled_engine::Space;
use tupled_model::token::Id;

use crate::error::Result;
use crate::handoff::ledger::{self, Arrival};
use crate::handoff::outbox::Outbox;
use crate::handoff::parcel::{OFFER_BYTES, Offer, Purpose, Verdict, Verdicts};
use crate::map::Route;
use crate::metadata::SiteId;
use crate::permit::Need;
use crate::site::Site;
use crate::state::{Letter, PendingOffers};
use crate::wire::{Answer, Message};

const ROUND: Duration = Duration::from_secs(1);
/// A broken route is noticed from the map, so this is only for what that misses.
const RESEND_AFTER: Duration = Duration::from_secs(10);
const MOST_HELD_VERDICTS: usize = 4096;
const MOST_RETURNS: usize = 4096;

impl Site {
    pub async fn run_courier(self: Arc<Self>) {
        let mut last_round = Instant::now();
        loop {
            _ = tokio::time::timeout(ROUND, self.courier.notified()).await;
            let is_round = last_round.elapsed() >= ROUND;
            if is_round {
                last_round = Instant::now();
            }
            let busy = self.retried.load(Relaxed) || self.outbox.lock().loads().any(|(_, load)| load > 0);
            if !busy && self.state.lock().post.is_empty() {
                continue;
            }
            let Ok((letters, position)) = self.with_space(|space| self.gather(space, is_round)) else { return };
            if !letters.is_empty() && self.hub.secure(position).await.is_err() {
                // These may not be sent. A break makes every site offer and ask again.
                self.state.lock().connections.values().for_each(|open| open.close(false));
                continue;
            }
            letters.into_iter().for_each(|(to, route, message)| self.send(to, route, message));
        }
    }

    fn gather(&self, space: &mut Space, is_round: bool) -> Vec<Letter> {
        let (mut outbox, mut guard) = (self.outbox.lock(), self.state.lock());
        let state = &mut *guard;
        if is_round {
            if self.retried.swap(false, Relaxed) {
                outbox.adopt(space);
            }
            outbox.resume(space);
        }
        let mut letters = std::mem::take(&mut state.post.verdicts);
        for (to, load) in outbox.loads().collect::<Vec<_>>() {
            let backlog =
                |route: &Route| state.connections.get(&route[0]).map_or(0, |first| first.queued.load(Relaxed));
            let pending = &mut state.post.pending;
            if load == 0 {
                // An empty offer lets the other side forget what is settled.
                if is_round && pending.remove(&to).is_some() {
                    let letter = state.map.routes(Need::Give).remove(&to).zip(outbox.offer(space, to, |_| true));
                    letters.extend(letter.map(|(route, offer)| (to, route, Message::Offer(offer))));
                }
                continue;
            }
            let is_lost = |offers: &PendingOffers| {
                let overdue = offers.heard.elapsed() > RESEND_AFTER;
                offers
                    .route
                    .as_ref()
                    .is_some_and(|route| !state.map.is_intact(route) || (overdue && backlog(route) == 0))
            };
            if pending.get(&to).is_some_and(is_lost) {
                pending.remove(&to);
                outbox.rewind(to);
            }
            let Some(first) = outbox.unoffered(to).find_map(|id| space.get(id)) else { continue };
            let in_use = pending.get(&to).and_then(|offers| offers.route.clone());
            let route = (in_use.clone().filter(|route| state.map.bounds(route).covers(first)))
                .or_else(|| state.map.route_for(to, first))
                // An entry that no route may carry is refused on any, and so comes back.
                .or_else(|| in_use.clone())
                .or_else(|| state.map.routes(Need::Give).remove(&to));
            let is_free = |route: &Route| in_use.as_ref().is_none_or(|in_use| in_use == route);
            let Some(route) = route.filter(|route| is_free(route) && backlog(route) < 4 * OFFER_BYTES) else {
                continue;
            };
            if in_use.is_none() {
                pending.insert(to, PendingOffers { route: Some(route.clone()), heard: Instant::now() });
            }
            let bounds = state.map.bounds(&route);
            let offer = outbox.offer(space, to, |entry| bounds.covers(entry));
            letters.extend(offer.map(|offer| (to, route, Message::Offer(offer))));
            if outbox.unoffered(to).next().is_some() {
                self.courier.notify_one();
            }
        }
        letters
    }

    pub fn take_offer(&self, from: SiteId, back: Route, offer: &Offer) -> Result {
        let closed = self.leaving.load(Relaxed).then_some("it is leaving the SuperSpace");
        self.with_space(|space| {
            let (verdicts, arrivals) = ledger::receive(space, from, offer, closed);
            let mut state = self.state.lock();
            if let Some(by) = state.connections.get(&back[0]) {
                by.traffic.entries_in.fetch_add(arrivals.iter().filter(|new| new.id.is_some()).count() as u64, Relaxed);
            }
            state.note_moves(arrivals.iter().filter_map(|new| Some(space.get(new.id?)?.type_name())));
            let (mut favoured, mut answers) = (Vec::new(), Vec::new());
            for group in arrivals.chunk_by(|a, b| a.purpose == b.purpose) {
                let Purpose::Search(number) = group[0].purpose else { continue };
                let Some(asked) = state.take_asked(from, number) else { continue };
                let ids: Vec<Id> = group.iter().filter_map(|arrival| arrival.id).collect();
                let is_refused = |arrival: &&Arrival| matches!(arrival.verdict, Verdict::Refused(_));
                let refused = group.iter().filter(is_refused).map(|arrival| arrival.source_id).collect();
                answers.push((asked.answer, Answer::Arrived(ids.len(), refused)));
                favoured.extend(asked.caller.map(|caller| (caller, ids)));
            }
            if !verdicts.is_empty() && state.post.verdicts.len() < MOST_HELD_VERDICTS {
                state.post.verdicts.push((from, back, Message::Verdicts(verdicts)));
            }
            drop(state);
            space.wake_favouring(&favoured);
            answers.into_iter().for_each(|(asker, answer)| _ = asker.send(Ok(answer)));
        })?;
        self.courier.notify_one();
        Ok(())
    }

    pub fn take_verdicts(&self, from: SiteId, verdicts: Verdicts) -> Result {
        self.with_space(|space| {
            let (mut outbox, mut guard) = (self.outbox.lock(), self.state.lock());
            let state = &mut *guard;
            let settled = outbox.settle(space, from, &state.name_of(from), verdicts);
            state.note_moves(&settled.delivered);
            if let Some(offers) = state.post.pending.get_mut(&from) {
                if let Some(by) = offers.route.as_ref().and_then(|route| state.connections.get(&route[0])) {
                    by.traffic.entries_out.fetch_add(settled.delivered.len() as u64, Relaxed);
                }
                offers.heard = Instant::now();
                offers.route.take_if(|_| !outbox.awaits_verdict(from));
            }
            let returns = state.post.returns.entry(from).or_default();
            returns.extend(settled.returned);
            while returns.len() > MOST_RETURNS {
                returns.pop_first();
            }
            space.wake_favouring(&[]);
        })?;
        self.settled.send_replace(());
        self.courier.notify_one();
        Ok(())
    }

    /// Resolves once enough hand-offs have been settled for something to hold.
    pub async fn until_settled(&self, holds: impl Fn(&Outbox) -> bool) {
        let mut settled = self.settled.subscribe();
        while !holds(&self.outbox.lock()) {
            _ = settled.changed().await;
        }
    }
}
