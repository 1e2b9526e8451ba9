//! Rebuilds the broker from the space, after a restart or failover.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arcstr::ArcStr;
use foldhash::HashMap;
use tupled_model::codec::Decoder;
use tupled_model::event::EventKind;
use tupled_model::log_record::Damaged;
use tupled_model::topic::MESSAGE;

use crate::context::{Context, Record};
use crate::delivery::Delivery;
use crate::entries::CLIENT;
use crate::message::Message;
use crate::replay::Replay;
use crate::session::Session;
use crate::state::State;
use crate::subscription::Subscription;

impl State {
    pub fn recover(&mut self, cx: &mut Context<'_>) {
        let clients = Vec::from_iter(cx.space.entries_of(CLIENT).map(|entry| entry.id));
        for entry in Vec::from_iter(cx.space.entries_of(MESSAGE).filter(|entry| entry.key().is_some()).cloned()) {
            self.index_retained(cx, None, Some(&entry));
        }
        let sessions = self.recover_sessions(cx);
        self.recover_deliveries(cx, &sessions);
        // What came due as the space resumed.
        self.hear(cx, None);
        _ = cx.space.edit(|draft| {
            clients.into_iter().for_each(|id| draft.unset(EventKind::Deleted, id));
            Ok(())
        });
    }

    /// Gives the key of each session that lasts, by its record.
    fn recover_sessions(&mut self, cx: &mut Context<'_>) -> HashMap<u64, usize> {
        let (mut keys, space, now) = (HashMap::default(), cx.space.name().to_owned(), cx.now);
        for (record, session) in read(cx, Record::Session, |record, from| Session::decode(record, from, &space, now)) {
            let (is_durable, due) = (session.is_durable, session.due_at());
            let key = self.add_session(cx, session);
            self.timers.insert((due, key));
            keys.extend(is_durable.then_some((record, key)));
        }
        let mut replays = HashMap::from_iter(read(cx, Record::Replay, Replay::decode));
        for (record, (subscription, topic)) in read(cx, Record::EarlyTopic, |_, from| Replay::decode_early(from)) {
            replays.entry(subscription).and_modify(|replay| _ = replay.early.insert(topic, record));
        }
        for (record, (subscription, filter, session)) in read(cx, Record::Subscription, Subscription::decode) {
            let (Some(&key), filter) = (keys.get(&session), ArcStr::from(filter)) else {
                cx.erase(Record::Subscription, record);
                continue;
            };
            self.add_subscription(cx, key, filter.clone(), subscription);
            if self.sessions[key].subscriptions.contains_key(&filter) {
                self.sessions[key].replays.extend(replays.remove(&record).map(|replay| (filter, replay)));
            }
        }
        replays.into_values().for_each(|replay| replay.erase(cx));
        for (record, (session, id)) in read(cx, Record::Receipt, |_, mut from| Ok((from.number()?, from.number()?))) {
            match keys.get(&session) {
                Some(key) => _ = self.sessions[*key].receipts.insert(id as u16, record),
                None => cx.erase(Record::Receipt, record),
            }
        }
        keys
    }

    fn recover_deliveries(&mut self, cx: &mut Context<'_>, keys: &HashMap<u64, usize>) {
        let messages = read(cx, Record::Message, |record, mut from| {
            Ok(Arc::new(Message { record: record.into(), ..Message::decode(&mut from)? }))
        });
        let messages = HashMap::from_iter(messages);
        let deliveries = read(cx, Record::Delivery, |record, from| Delivery::decode(record, from, &messages));
        for (_, (delivery, _)) in &deliveries {
            *cx.common.references.entry(delivery.message.record.load(Relaxed)).or_default() += 1;
        }
        for (_, (delivery, session)) in deliveries {
            match (self.group_to_retry(&delivery), keys.get(&session).map(|key| &mut self.sessions[*key])) {
                (Some(at), _) => self.groups[at].queue.push(cx, delivery),
                (None, Some(session)) if delivery.id == 0 => session.queue.push(cx, delivery),
                (None, Some(session)) => {
                    session.last_id = delivery.id;
                    session.in_flight.push(cx, delivery);
                }
                (None, None) => delivery.erase(cx),
            }
        }
    }
}

/// All records of a kind, in order. One that cannot be read is left where it is.
fn read<T>(
    cx: &mut Context<'_>,
    kind: Record,
    decode: impl Fn(u64, Decoder<'_>) -> Result<T, Damaged>,
) -> Vec<(u64, T)> {
    let records = kind.all(cx.space).filter_map(|(record, from)| {
        cx.common.last_number = cx.common.last_number.max(record);
        let value =
            decode(record, from).inspect_err(|Damaged(fault)| tracing::error!("skipping an MQTT record: {fault}"));
        Some((record, value.ok()?))
    });
    records.collect()
}
