//! A session's life: connecting, being taken over, leaving, its will, and its end.

use std::net::SocketAddr;
use std::sync::Arc;

use arcstr::ArcStr;
use mqtt5_protocol::Properties;
use tupled_model::access::Access;
use tupled_model::error::clip;
use tupled_model::event::EventKind;
use tupled_model::request::Write;
use tupled_model::time::{Span, Time};
use tupled_model::topic::key_for;

use crate::config::{MOST_ALIASES, MOST_IN_FLIGHT, PACKET_ALLOWANCE};
use crate::context::{Context, Record};
use crate::entries::{self, CLIENT};
use crate::link::Link;
use crate::outbox::Outbox;
use crate::session::{Rights, Session};
use crate::state::State;
use crate::wire::{self, Connect, Dialect, Reason, Refusal};

/// How much [work](Context::work) one turn does before others get the lock.
pub(crate) const TURN: usize = 2 << 20;

pub(crate) struct Arrival {
    pub connect: Connect,
    pub dialect: Dialect,
    pub access: Arc<Access>,
    pub peer: SocketAddr,
    pub outbox: Arc<Outbox>,
}

pub(crate) fn largest_packet(max_entry: usize) -> usize {
    (max_entry + PACKET_ALLOWANCE).min(1 << 28)
}

impl State {
    /// Gives the key of the client's session.
    pub fn connect(&mut self, cx: &mut Context<'_>, arrival: Arrival) -> Result<usize, Refusal> {
        let Arrival { mut connect, dialect, access, peer, outbox } = arrival;
        let (rights, mut properties) = (Rights::new(access, cx.space.name()), Properties::new());
        rights.access.require_space(cx.space.name())?;
        if let Some(will) = &connect.will {
            rights.require_write(&will.message.topic, cx.space.name())?;
        }
        if connect.id.is_empty() {
            if !dialect.is_five() && !connect.clean_start {
                return Err(Refusal::new(Reason::ClientIdentifierNotValid, "a session that lasts needs a client id"));
            }
            connect.id = std::iter::repeat_with(fastrand::alphanumeric).take(23).collect();
            properties.set_assigned_client_identifier(connect.id.clone());
        }
        properties.set_receive_maximum(MOST_IN_FLIGHT);
        properties.set_topic_alias_maximum(MOST_ALIASES);
        properties.set_maximum_packet_size(largest_packet(self.limits.entry) as u32);
        // Before anything changes. A CONNACK has its flags and its code before the properties.
        dialect.require_room(2 + properties.encoded_len())?;
        let (id, old) = (ArcStr::from(&connect.id), self.by_id.get(connect.id.as_str()).copied());
        match old {
            Some(old) => require_owner(&self.sessions[old], &rights.access, connect.clean_start)?,
            None if connect.session_expiry > 0 => cx.space.shortage().cloned().map_or(Ok(()), Err)?,
            None => {}
        }
        let resumed = old.filter(|old| self.take_over(cx, *old, connect.clean_start));
        let key = match resumed {
            Some(key) => {
                (self.sessions[key].rights, self.sessions[key].expiry) = (rights, connect.session_expiry);
                key
            }
            None => self.add_session(cx, Session::new(id.clone(), rights, connect.session_expiry)),
        };

        // However full the space is: connections have a limit of their own, and may be what drains it.
        let presence = Write { has_ttl: true, ..Write::of(entries::of_client(&id, &connect, dialect, peer)) };
        if let Err(error) = cx.space.edit(|draft| draft.write(&presence, Access::full())) {
            tracing::warn!("the MQTT client {:?} has no entry: {}", clip(&id), error.message);
        }
        let (link, session) = (Link::new(outbox, dialect, &connect), &mut self.sessions[key]);
        link.reply(cx, |out, dialect| wire::write_connack(out, Ok((resumed.is_some(), &properties)), dialect));
        (session.link, session.will) = (Some(link), connect.will.map(Box::new));
        (session.left_at, session.was_cut_off) = (Time::NEVER, false);
        session.save(cx);
        cx.common.figures.clients += 1;
        self.feed(cx, key);
        Ok(key)
    }

    /// Makes way for a new connection with a session's id, and says whether that continues the session. A will that is
    /// due goes out now, so that it can never overwrite what the new connection publishes.
    fn take_over(&mut self, cx: &mut Context<'_>, key: usize, clean_start: bool) -> bool {
        let refusal = Refusal::new(Reason::SessionTakenOver, "another connection has this client id");
        self.unlink(cx, key, Some(&refusal));
        let session = &mut self.sessions[key];
        self.timers.remove(&(session.due_at(), key));
        if session.was_cut_off {
            session.will = None;
        }
        if clean_start || !session.is_durable || session.ends_at() <= cx.now {
            self.end(cx, key);
            return false;
        }
        if session.will.as_ref().is_some_and(|will| will.delay == Span::ZERO) {
            self.publish_will(cx, key);
        }
        true
    }

    fn unlink(&mut self, cx: &mut Context<'_>, key: usize, refusal: Option<&Refusal>) {
        let session = &mut self.sessions[key];
        let Some(link) = session.link.take() else { return };
        link.close(refusal);
        session.left_at = cx.now;
        cx.common.figures.clients -= 1;
        self.take_back_shared(cx, key);
    }

    /// Ends a session's connection. Its will stands unless the caller has taken it away.
    pub fn disconnect(&mut self, cx: &mut Context<'_>, key: usize, refusal: Option<&Refusal>) {
        self.unlink(cx, key, refusal);
        if let Some(id) = cx.space.with_key(CLIENT, &key_for(&self.sessions[key].id)).map(|entry| entry.id) {
            _ = cx.space.edit(|draft| {
                draft.unset(EventKind::Deleted, id);
                Ok(())
            });
        }
        self.attend(cx, key);
    }

    /// Does what is due for a session that is away, and sets its timer for the rest.
    fn attend(&mut self, cx: &mut Context<'_>, key: usize) {
        if self.sessions[key].due_at() <= cx.now {
            self.publish_will(cx, key);
        }
        let session = &mut self.sessions[key];
        if session.due_at() <= cx.now {
            return self.end(cx, key);
        }
        session.save(cx);
        self.timers.insert((session.due_at(), key));
    }

    /// Says whether more is due.
    pub fn run_timers(&mut self, cx: &mut Context<'_>) -> bool {
        while let Some(&(due, key)) = self.timers.first().filter(|(due, _)| *due <= cx.now) {
            if cx.work >= TURN {
                return true;
            }
            cx.work += 1024;
            self.timers.remove(&(due, key));
            self.attend(cx, key);
        }
        false
    }

    fn publish_will(&mut self, cx: &mut Context<'_>, key: usize) {
        let session = &mut self.sessions[key];
        let Some(will) = session.will.take() else { return };
        // The token may have changed or gone since the client connected.
        let outcome = cx.common.tokens.access_of(&session.rights.access.name).and_then(|access| {
            self.sessions[key].rights = Rights::new(access, cx.space.name());
            self.publish(cx, key, will.message)
        });
        if let Err(error) = outcome {
            cx.common.figures.refused += 1;
            tracing::warn!(
                "the will of the MQTT client {:?} is refused: {}",
                clip(&self.sessions[key].id),
                error.message
            );
        }
    }

    fn end(&mut self, cx: &mut Context<'_>, key: usize) {
        self.publish_will(cx, key);
        for name in Vec::from_iter(self.sessions[key].subscriptions.keys().cloned()) {
            self.unsubscribe(cx, key, &name);
        }
        let mut session = self.sessions.remove(key);
        self.by_id.remove(&session.id);
        session.queue.erase_front_while(cx, |_| true);
        session.in_flight.erase_front_while(cx, |_| true);
        session.receipts.values().for_each(|record| cx.erase(Record::Receipt, *record));
        cx.erase(Record::Session, session.record);
        cx.common.other_bytes -= session.weight();
        cx.common.figures.sessions -= 1;
    }
}

/// A server without tokens has no owners. An admin may free an id, but not read what waits for it.
fn require_owner(session: &Session, access: &Access, clean_start: bool) -> Result<(), Refusal> {
    let owner = &session.rights.access.name;
    if *owner == access.name || owner.is_empty() || access.name.is_empty() || (access.is_full() && clean_start) {
        return Ok(());
    }
    Err(Refusal::new(Reason::NotAuthorized, "this client id belongs to another token"))
}
