//! Stores a message and routes it to its subscribers, whether a client sent it or an entry became it.

use std::sync::Arc;

use tupled_engine::Tapped;
use tupled_model::access::Access;
use tupled_model::entry::{Entry, State as EntryState};
use tupled_model::error::{Error, refuse};
use tupled_model::event::EventKind;
use tupled_model::request::Write;
use tupled_model::response::Response;
use tupled_model::token::Id;
use tupled_model::topic::{MESSAGE, includes, key_for};

use crate::context::Context;
use crate::delivery::Grant;
use crate::entries;
use crate::message::Message;
use crate::state::{State, Subscriber};
use crate::wire::{Reason, Refusal};

impl State {
    /// For a message or the will of the session `key`. If it is refused, nobody gets it and nothing changes.
    pub fn publish(&mut self, cx: &mut Context<'_>, key: usize, mut message: Message) -> Result<(), Error> {
        self.sessions[key].rights.require_write(&message.topic, cx.space.name())?;
        message.published_at = cx.now;
        self.tree.find(&message.topic, &mut self.found);
        if let Some(shortage) = cx.space.shortage().filter(|_| message.qos > 0 && self.would_queue()) {
            return Err(shortage.clone());
        }
        let stored = self.store(cx, key, &message)?;
        cx.common.published += 128 + message.payload.len();
        self.route(cx, &Arc::new(message), Some(key));
        if cx.space.has_tapped() {
            cx.space.wake_favouring(&[]);
            self.hear(cx, stored);
        }
        Ok(())
    }

    /// Whether a subscriber that was just found would have the message stored.
    fn would_queue(&self) -> bool {
        self.found.iter().any(|(subscriber, options)| match subscriber {
            Subscriber::Session(key) => self.sessions[*key].is_durable && options.qos > 0,
            Subscriber::Group(at) => self.groups[*at].durable_members > 0,
        })
    }

    /// Gives the id and version of the message's entry, if it has one.
    fn store(&mut self, cx: &mut Context<'_>, key: usize, message: &Message) -> Result<Option<(Id, u64)>, Error> {
        let (config, session) = (&cx.common.config, &mut self.sessions[key]);
        let (is_retained, clears) =
            (message.retain && !message.payload.is_empty(), message.retain && message.payload.is_empty());
        let has_entry = is_retained || config.store.iter().any(|filter| includes(filter, &message.topic));
        if !has_entry && !clears {
            return Ok(None);
        } else if let Some(reason) = &cx.space.read_only {
            return Err(refuse!(NoPerm, "{reason}"));
        }
        let mut unlinked = None;
        let blank = session.link.as_mut().map_or(&mut unlinked, |link| &mut link.blank);
        let blank = blank.get_or_insert_with(|| entries::blank(&session.id, config.ttl));
        let entry = has_entry.then(|| entries::of_message(blank, message, is_retained, &self.limits)).transpose()?;
        let cleared = clears.then(|| cx.space.with_key(MESSAGE, &key_for(&message.topic)).cloned()).flatten();
        cx.work += 512 + message.payload.len();
        cx.space.edit(|draft| {
            // A declared type describes values, and must not stand in the way of clearing one.
            let entry = entry.filter(|entry| !clears || draft.require_declared(entry).is_ok());
            if let Some(cleared) = cleared {
                tupled_engine::Draft::require_at_home(&cleared)?;
                draft.unset(EventKind::Deleted, cleared.id);
            }
            let write = |entry| draft.write(&Write { has_ttl: true, ..Write::of(entry) }, Access::full());
            let response = entry.map(write).transpose()?;
            draft.require_room()?;
            Ok(if let Some(Response::Written(written)) = response { Some((written.id, written.version)) } else { None })
        })
    }

    /// Gives a message to the subscribers that were just found. A session gets one copy, however many of its filters match.
    fn route(&mut self, cx: &mut Context<'_>, message: &Arc<Message>, from: Option<usize>) {
        let found = std::mem::take(&mut self.found);
        for matches in found.chunk_by(|one, other| one.0 == other.0) {
            match matches[0].0 {
                Subscriber::Group(at) => self.offer_to_group(cx, at, message),
                Subscriber::Session(key) => {
                    let mut all =
                        matches.iter().map(|(_, options)| *options).filter(|it| !it.no_local || from != Some(key));
                    let Some(mut grant) = all.next().map(|options| Grant::new(message, options)) else { continue };
                    all.for_each(|options| grant.add(message, options));
                    if !self.sessions[key].replays.is_empty() {
                        self.replay_early(cx, key, &message.topic);
                    }
                    self.sessions[key].offer(cx, message, grant);
                }
            }
        }
        self.found = found;
    }

    /// Publishes the entries that have been written, all but `own`, which has been.
    pub fn hear(&mut self, cx: &mut Context<'_>, own: Option<(Id, u64)>) {
        let mut changes = std::mem::take(&mut self.tapped);
        cx.space.take_tapped(&mut changes);
        for change in changes.drain(..) {
            let Tapped::Changed { event, before, after } = change else {
                self.forget_everything(cx);
                continue;
            };
            self.index_retained(cx, before.as_ref(), after.as_ref());
            let news =
                after.filter(|after| own != Some((after.id, after.status().version)) && is_news(event, &before, after));
            if let Some(message) = news.and_then(|entry| entries::message_in(&entry, cx.now)) {
                self.tree.find(&message.topic, &mut self.found);
                self.route(cx, &Arc::new(message), None);
            }
        }
        changes.shrink_to(64);
        self.tapped = changes;
    }

    /// The space has lost its records, so the clients must connect and subscribe again.
    fn forget_everything(&mut self, cx: &mut Context<'_>) {
        let refusal = Refusal::new(Reason::AdministrativeAction, "the space was dropped");
        let old = std::mem::replace(self, State::new(self.limits));
        old.sessions.iter().flat_map(|(_, session)| &session.link).for_each(|link| link.close(Some(&refusal)));
        let common = &mut *cx.common;
        common.references.clear();
        (common.queue_bytes, common.other_bytes) = (0, 0);
        (common.figures.clients, common.figures.sessions, common.figures.queued) = (0, 0, 0);
    }
}

/// An entry is published when a reader would get it: as it first becomes ready, and whenever it is given new data.
fn is_news(event: EventKind, before: &Option<Entry>, after: &Entry) -> bool {
    let is_visible = after.reader_position().is_some() && after.state() != EntryState::Dead;
    is_visible
        && match (event, before) {
            (EventKind::Written, _) => true,
            (_, Some(before)) if before.reader_position().is_none() => true,
            (EventKind::Updated, Some(before)) => !before.differs_only_in_status(after),
            _ => false,
        }
}
