//! What each of a connected client's packets does.

use std::sync::Arc;

use tupled_model::codec::put_number;
use tupled_model::error::clip;

use crate::config::MOST_IN_FLIGHT;
use crate::context::{Context, Record};
use crate::lifecycle::{TURN, largest_packet};
use crate::link::Link;
use crate::outbox::Outbox;
use crate::state::State;
use crate::subscription::{filter_of, is_shared};
use crate::wire::{self, Ack, Frame, Inbound, Publish, Reason, Refusal};

const PONG: [u8; 2] = [0xd0, 0];

impl State {
    /// Whether the session `key` is still served by the connection that has this outbox.
    pub fn is_linked(&self, key: usize, outbox: &Arc<Outbox>) -> bool {
        self.sessions
            .get(key)
            .and_then(|session| session.link.as_ref())
            .is_some_and(|link| Arc::ptr_eq(&link.outbox, outbox))
    }

    fn link(&mut self, key: usize) -> &mut Link {
        self.sessions[key].link.as_mut().expect("only a connected client sends packets")
    }

    /// Takes whole packets off the front of `bytes` for one turn. Says whether it stopped short of the last one.
    pub fn receive(&mut self, cx: &mut Context<'_>, key: usize, bytes: &mut &[u8]) -> bool {
        let (dialect, largest) = (self.link(key).dialect, largest_packet(self.limits.entry));
        let mut serve = || {
            while cx.work < TURN {
                let Some(frame) = Frame::take(bytes, largest)? else { break };
                cx.work += 256;
                if !self.handle(cx, key, Inbound::read(frame, dialect)?)? {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        let outcome: Result<bool, Refusal> = serve();
        if let Ok(true) = outcome {
            self.feed(cx, key);
            return cx.work >= TURN && !bytes.is_empty();
        } else if let Err(refusal) = &outcome {
            tracing::info!(
                "closing the MQTT client {:?}: {}",
                clip(&self.sessions[key].id),
                refusal.why.escape_debug()
            );
        }
        self.disconnect(cx, key, outcome.err().as_ref());
        false
    }

    /// Says whether the client stays.
    fn handle(&mut self, cx: &mut Context<'_>, key: usize, packet: Inbound) -> Result<bool, Refusal> {
        match packet {
            Inbound::Publish(publish) => self.take_message(cx, key, publish)?,
            Inbound::Ack { step: Ack::Released, id, .. } => {
                let record = self.sessions[key].receipts.remove(&id);
                cx.erase(Record::Receipt, record.unwrap_or(0));
                self.link(key).acknowledge(cx, Ack::Completed, id, record.is_none().then(unknown_id).as_ref());
            }
            Inbound::Ack { step, id, is_refusal } => {
                if !self.sessions[key].settle(cx, step, id, is_refusal) && step == Ack::Received && !is_refusal {
                    self.link(key).acknowledge(cx, Ack::Released, id, Some(&unknown_id()));
                }
            }
            Inbound::Subscribe(id, requests) => {
                self.require_sound(key, requests.iter().map(|request| &request.filter))?;
                if requests.iter().any(|request| request.options.no_local && is_shared(&request.filter)) {
                    return Err(Refusal::protocol("a shared subscription cannot leave out its own messages"));
                }
                let reasons = Vec::from_iter(requests.iter().map(|request| self.subscribe(cx, key, request)));
                self.link(key).reply(cx, |out, dialect| wire::write_codes(out, true, id, &reasons, dialect));
                self.replay(cx, key);
            }
            Inbound::Unsubscribe(id, filters) => {
                self.require_sound(key, filters.iter())?;
                let reasons = Vec::from_iter(filters.iter().map(|filter| self.unsubscribe(cx, key, filter)));
                self.link(key).reply(cx, |out, dialect| wire::write_codes(out, false, id, &reasons, dialect));
            }
            Inbound::Ping => _ = self.link(key).outbox.push(0, None, |out| out.extend_from_slice(&PONG)),
            Inbound::Disconnect { keeps_will, session_expiry } => {
                let session = &mut self.sessions[key];
                if session.expiry == 0 && session_expiry.is_some_and(|seconds| seconds > 0) {
                    return Err(Refusal::protocol("a session that was to end with its connection cannot be kept"));
                }
                session.expiry = session_expiry.unwrap_or(session.expiry);
                session.will.take_if(|_| !keeps_will);
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Version 3 has no code for a malformed filter, and closes the connection instead.
    fn require_sound<'a>(&mut self, key: usize, mut filters: impl Iterator<Item = &'a String>) -> Result<(), Refusal> {
        let is_sound = self.link(key).dialect.is_five() || filters.all(|name| filter_of(name).is_some());
        if is_sound { Ok(()) } else { Err(Refusal::malformed("a topic filter is malformed")) }
    }

    /// A message of QoS 2 is published as it arrives. Its id is stored in the same chunk, and bars a repeat until released.
    fn take_message(&mut self, cx: &mut Context<'_>, key: usize, publish: Publish) -> Result<(), Refusal> {
        let (Publish { mut message, id, alias }, is_five) = (publish, self.link(key).dialect.is_five());
        if let Some(alias) = alias {
            self.link(key).resolve(alias, &mut message.topic)?;
        }
        let (qos, receipts) = (message.qos, &self.sessions[key].receipts);
        let is_repeat = qos == 2 && receipts.contains_key(&id);
        if is_five && qos > 0 && !is_repeat && receipts.len() >= MOST_IN_FLIGHT.into() {
            let why = format!("{MOST_IN_FLIGHT} messages of QoS 2 have yet to be released");
            return Err(Refusal::new(Reason::ReceiveMaximumExceeded, why));
        }
        let refusal = if is_repeat { None } else { self.publish(cx, key, message).err().map(Refusal::from) };
        cx.common.figures.received += u64::from(!is_repeat);
        cx.common.figures.refused += u64::from(refusal.is_some());
        let session = &mut self.sessions[key];
        match refusal {
            // There is no packet that could carry the reason.
            Some(refusal) if qos == 0 || !is_five => return Err(refusal),
            None if qos == 2 && !is_repeat => {
                let record = session.receipts.entry(id).or_default();
                if session.is_durable {
                    cx.save(Record::Receipt, record, |out| {
                        [session.record, id.into()].into_iter().for_each(|n| put_number(out, n))
                    });
                }
            }
            _ => {}
        }
        if qos > 0 {
            let step = if qos == 1 { Ack::Acknowledged } else { Ack::Received };
            self.link(key).acknowledge(cx, step, id, refusal.as_ref());
        }
        Ok(())
    }
}

fn unknown_id() -> Refusal {
    Refusal::new(Reason::PacketIdentifierNotFound, "no message has this packet identifier")
}
