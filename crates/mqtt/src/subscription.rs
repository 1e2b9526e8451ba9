//! A subscription, and the names of shared ones.

use mqtt5_protocol::packet::subscribe::SubscriptionOptions;
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::log_record::Damaged;
use tupled_model::topic::{check_filter, is_topic};

use crate::context::{Context, Record};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub qos: u8,
    pub no_local: bool,
    pub keeps_retain: bool,
    /// Zero is none.
    pub identifier: u32,
}

impl Options {
    pub fn new(asked: SubscriptionOptions, identifier: u32) -> Options {
        Options { qos: asked.qos as u8, no_local: asked.no_local, keeps_retain: asked.retain_as_published, identifier }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Subscription {
    pub options: Options,
    pub record: u64,
}

impl Subscription {
    pub fn save(&mut self, cx: &mut Context<'_>, session: u64, filter: &str) {
        let Options { qos, no_local, keeps_retain, identifier } = self.options;
        cx.save(Record::Subscription, &mut self.record, |out| {
            put_bytes(out, filter);
            let numbers = [session, qos.into(), no_local.into(), keeps_retain.into(), identifier.into()];
            numbers.into_iter().for_each(|number| put_number(out, number));
        });
    }

    /// With its filter and its session's record.
    pub fn decode(record: u64, mut from: Decoder<'_>) -> Result<(Subscription, String, u64), Damaged> {
        let (filter, session) = (from.text()?.to_owned(), from.number()?);
        let (qos, no_local, keeps_retain) = (from.number()?.min(2) as u8, from.number()? == 1, from.number()? == 1);
        let options = Options { qos, no_local, keeps_retain, identifier: from.number()? as u32 & 0x0fff_ffff };
        Ok((Subscription { options, record }, filter, session))
    }
}

pub(crate) fn is_shared(name: &str) -> bool {
    name.starts_with("$share/")
}

/// What a subscription matches: for `$share/GROUP/FILTER`, the last part. `None` if it is malformed.
pub(crate) fn filter_of(name: &str) -> Option<&str> {
    let filter = match name.strip_prefix("$share/") {
        Some(rest) => rest.split_once('/').filter(|(group, _)| is_topic(group))?.1,
        None => name,
    };
    check_filter(filter).is_ok().then_some(filter)
}

/// Roughly the memory that a subscription to it takes, in its session and in the tree.
pub(crate) fn weight_of(name: &str) -> usize {
    256 + 2 * name.len() + 160 * name.split('/').count()
}
