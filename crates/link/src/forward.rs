//! Moves a link's matching entries to its other side, in order, while the link is up.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arcstr::ArcStr;
use tupled_engine::Space;
use tupled_model::entry::{Entry, State};
use tupled_model::template::Template;
use tupled_model::token::Id;

use crate::connection::Connection;
use crate::error::{Result, perishable};
use crate::handoff::parcel::{Attachment, OFFER_BYTES, Purpose, Verdict};
use crate::metadata;
use crate::settings::Settings;
use crate::site::Site;

const BATCH: usize = 512;
/// The end of a transaction's lock is no event, so held entries are looked at again this often.
const RETRY: Duration = Duration::from_millis(500);

/// A walk through a space by id that steps back when an entry behind it changes.
#[derive(Default)]
pub struct Walk {
    after: Id,
    /// The next event to look at.
    event: u64,
    /// The first entry that had to be passed over because it was in someone's hands, or in a flow.
    held: Option<Id>,
    /// Lanes that must wait for such an entry.
    stuck: HashMap<ArcStr, Id>,
}

impl Walk {
    fn return_to(&mut self, id: Id) {
        self.after = self.after.min(Id(id.0.saturating_sub(1)));
        self.stuck.retain(|_, first| *first < id);
    }

    /// The next entries to send, and whether the walk has caught up.
    pub fn next_batch(
        &mut self,
        space: &mut Space,
        types: &Template,
        wanted: impl Fn(&Entry) -> bool,
    ) -> (Vec<Id>, bool) {
        let from = if self.after == Id(0) { space.history().kept().end } else { self.event };
        let revived = space.history().since(from).map_or(Some(Id(0)), |events| {
            let behind = events.filter(|event| event.entry.id <= self.after && !event.kind.removes());
            behind.filter(|event| wanted(&event.entry)).map(|event| event.entry.id).min()
        });
        if let Some(id) = revived {
            self.return_to(id);
        }
        self.event = space.history().kept().end;
        let (mut batch, mut bytes, mut is_cut_short) = (Vec::<Entry>::new(), 0, false);
        let done = space.walk_slice(types, None, &mut self.after, |entry| {
            is_cut_short = batch.len() == BATCH || bytes >= OFFER_BYTES;
            if is_cut_short {
                return ControlFlow::Break(());
            }
            if wanted(entry) {
                batch.push(entry.clone());
                bytes += if entry.is_held() { 0 } else { entry.weight() };
            }
            ControlFlow::Continue(())
        });
        batch.retain(|entry| {
            let lane = entry.lane();
            if lane.is_some_and(|lane| self.stuck.contains_key(lane)) {
                return false;
            }
            let must_stay = entry.is_held() || space.is_in_flow(entry);
            if must_stay {
                self.held = Some(self.held.map_or(entry.id, |first| first.min(entry.id)));
                self.stuck.extend(lane.map(|lane| (lane.into(), entry.id)));
            }
            !must_stay
        });
        let caught_up = done && batch.is_empty() && !is_cut_short;
        (batch.iter().map(|entry| entry.id).collect(), caught_up)
    }
}

impl Site {
    pub async fn keep_forwarding(self: Arc<Self>, name: String, settings: Arc<Settings>) {
        let mut topology = self.topology.subscribe();
        loop {
            let connection = self.state.lock().connection_of(&name).cloned();
            let Some(connection) = connection else {
                _ = topology.changed().await;
                continue;
            };
            let obstacle = if connection.permit.give {
                self.would_endanger(&self.state.lock(), &connection).then(|| perishable("the other side"))
            } else {
                Some("its token lacks the write permission".into())
            };
            self.report_forwarding(&name, obstacle.as_ref().map(|cause| format!("nothing is forwarded: {cause}")));
            tokio::select! {
                Err(_) = self.forward(&connection, &settings), if obstacle.is_none() => return,
                _ = self.until(|state| !state.connections.contains_key(&connection.session)) => {}
            }
        }
    }

    async fn forward(&self, connection: &Connection, settings: &Settings) -> Result {
        let to = connection.peer;
        let lists: Vec<_> = settings.forward.iter().map(Template::type_text).collect();
        let joined = Template::parse(&lists.join(","), "{}", self.hub.limits());
        let types = joined.unwrap_or_else(|_| metadata::template("*"));
        let wanted = |entry: &Entry| {
            entry.state() != State::Dead
                && settings.forward.iter().any(|template| template.matches(entry))
                && connection.permit.bounds.covers(entry)
                && !Attachment::of(entry).via.contains(&to)
        };
        let (mut walk, mut history) = (Walk::default(), self.history.subscribe());
        let mut retry = tokio::time::interval(RETRY);
        retry.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            // One batch at a time, so that nothing overtakes an entry that is sent back.
            self.until_settled(|outbox| !outbox.is_pushing(to)).await;
            if self.leaving.load(Relaxed) {
                // Everything goes to the heir, and what comes back is for the leave to see.
                tokio::time::sleep(RETRY).await;
                continue;
            }
            let returns = self.state.lock().post.returns.remove(&to).unwrap_or_default();
            let deferral = returns.into_values().find_map(|verdict| match verdict {
                Verdict::Deferred(reason) => Some(format!("the other side puts off what is forwarded: {reason:.300}")),
                _ => None,
            });
            let is_put_off = deferral.is_some() || self.state.lock().is_departing(to);
            self.report_forwarding(&connection.link, deferral);
            if is_put_off {
                tokio::time::sleep(RETRY).await;
                continue;
            }
            history.mark_unchanged();
            let (caught_up, _) = self.with_space(|space| {
                let (batch, caught_up) = walk.next_batch(space, &types, wanted);
                let mut outbox = self.outbox.lock();
                for id in batch {
                    if !outbox.depart(space, id, to, Purpose::Forward { replace: settings.replace }) {
                        walk.return_to(id);
                    }
                    self.courier.notify_one();
                }
                space.wake_favouring(&[]);
                caught_up
            })?;
            if caught_up {
                tokio::select! {
                    biased;
                    _ = retry.tick(), if walk.held.is_some() => if let Some(id) = walk.held.take() {
                        walk.return_to(id);
                    },
                    _ = history.changed() => {}
                }
            } else {
                tokio::task::yield_now().await;
            }
        }
    }

    fn report_forwarding(&self, name: &str, problem: Option<String>) {
        if let Some(link) = self.state.lock().links.get_mut(name) {
            link.forward_problem = problem;
        }
    }
}
