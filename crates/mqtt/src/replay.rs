//! How far a subscription has come through the retained messages. A lasting session stores it, so that a restart
//! neither repeats nor skips any.

use foldhash::HashMap;
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::log_record::Damaged;

use crate::context::{Context, Record};

#[derive(Default)]
pub(crate) struct Replay {
    /// The last topic that has had its turn.
    pub after: Option<Box<str>>,
    /// What was retained after this serial has reached the subscription as it was published.
    pub horizon: u64,
    /// Topics beyond `after` that went out of turn, ahead of a newer message, with their records.
    pub early: HashMap<Box<str>, u64>,
    /// Its subscription's record, which is also the number of its own. Zero if the session does not last.
    pub subscription: u64,
}

impl Replay {
    pub fn save(&self, cx: &mut Context<'_>) {
        if self.subscription != 0 {
            cx.save(Record::Replay, &mut { self.subscription }, |out| {
                put_number(out, self.horizon);
                put_bytes(out, self.after.as_deref().unwrap_or_default());
            });
        }
    }

    pub fn decode(subscription: u64, mut from: Decoder<'_>) -> Result<Replay, Damaged> {
        let (horizon, after) = (from.number()?, Some(from.text()?).filter(|topic| !topic.is_empty()));
        Ok(Replay { after: after.map(Box::from), horizon, early: HashMap::default(), subscription })
    }

    /// Notes that a topic goes out of turn. Says whether it had not yet.
    pub fn advance(&mut self, cx: &mut Context<'_>, topic: &str) -> bool {
        if self.after.as_deref().is_some_and(|after| after >= topic) || self.early.contains_key(topic) {
            return false;
        }
        let record = self.early.entry(topic.into()).or_default();
        if self.subscription != 0 {
            cx.save(Record::EarlyTopic, record, |out| {
                put_number(out, self.subscription);
                put_bytes(out, topic);
            });
        }
        true
    }

    /// Gives the subscription's record, and the topic.
    pub fn decode_early(mut from: Decoder<'_>) -> Result<(u64, Box<str>), Damaged> {
        Ok((from.number()?, from.text()?.into()))
    }

    pub fn erase(self, cx: &mut Context<'_>) {
        self.early.values().for_each(|record| cx.erase(Record::EarlyTopic, *record));
        cx.erase(Record::Replay, self.subscription);
    }
}
