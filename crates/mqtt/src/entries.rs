//! Messages and clients as entries, and entries as messages.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tupled_model::entry::{Entry, Labels, Status, Text};
use tupled_model::error::Error;
use tupled_model::identity::Identity;
use tupled_model::job::{Job, check_content_type};
use tupled_model::json::{self, Json, Object};
use tupled_model::limits::{LARGEST_NOTE, Limits, at_most};
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;
use tupled_model::topic::{MESSAGE, key_for, topic_in};

use crate::message::{Message, Properties};
use crate::wire::{Connect, Dialect};

pub(crate) const CLIENT: &str = "mqtt.client";

/// What an entry's `meta` says of its message.
#[derive(Default, Serialize, Deserialize)]
struct Meta<'a> {
    qos: Option<u8>,
    #[serde(flatten)]
    properties: Cow<'a, Properties>,
}

/// The `from` of a client's messages. `None` if its id is too long for one.
pub(crate) fn sender(client: &str) -> Option<Identity> {
    Identity::parse(&json::written(|out| _ = Object::new(out).string("device", client))).ok().flatten()
}

/// An entry as a client's plain messages are, but for their data. They all share its other parts.
pub(crate) fn blank(client: &str, ttl: Span) -> Entry {
    let labels = Labels { from: sender(client), ..Labels::of_type(MESSAGE) };
    Entry::new(Id(0), Time(0), Text::default(), &labels, Status { ttl, ..Status::default() })
}

/// With `is_retained`, it is keyed by its topic and stays.
pub(crate) fn of_message(blank: &Entry, message: &Message, is_retained: bool, limits: &Limits) -> Result<Entry, Error> {
    let Message { topic, payload, .. } = message;
    let text = str::from_utf8(payload).ok();
    let value = text.and_then(|text| json::check(text, limits.nesting.saturating_sub(1)).ok());
    let data_with = |has_value: bool| {
        json::written(|out| {
            out.reserve(40 + 3 * topic.len() + if has_value { payload.len() } else { 0 });
            let mut data = Object::new(out);
            data.string("topic", topic).array("path", topic.split('/'), json::write_string);
            match value.as_deref().filter(|_| has_value) {
                Some(value) => data.raw("value", value),
                None => data.optional("value", text.filter(|_| has_value)),
            };
        })
    };
    // A string is published without its quotes, so one that came with them is not reproduced.
    let mut has_body =
        text.is_none() || value.as_deref().is_some_and(|value| Some(value) != text || value.starts_with('"'));
    let mut data = data_with(true);
    if data.len() + if has_body { payload.len() } else { 0 } > limits.entry {
        (data, has_body) = (data_with(false), true);
        at_most("the size in bytes of the message's entry", data.len() + payload.len(), limits.entry, "--max-entry")?;
    }
    let has_meta = is_retained || message.forwarded.is_some();
    if !has_meta && !has_body && message.lifetime.is_none() {
        return Ok(blank.with_data(&data));
    }
    let properties = message.forwarded.as_ref().map_or_else(Cow::default, |it| Cow::Borrowed(&it.properties));
    let content_type =
        properties.content_type.as_deref().filter(|it| has_body && check_content_type(it).is_ok()).map(Into::into);
    let meta =
        has_meta.then(|| serde_json::to_string(&Meta { qos: Some(message.qos), properties }).expect("it is JSON"));
    if meta.as_ref().is_some_and(|meta| meta.len() > LARGEST_NOTE) {
        let why = format!("a stored message may have {LARGEST_NOTE} bytes of properties; send fewer");
        return Err(Error::limit(tupled_model::error::Exceeded::Size, why));
    }
    let job = Job {
        meta: meta.map(Into::into),
        body: has_body.then(|| Arc::from(&payload[..])),
        content_type,
        ..Job::default()
    };
    let lifetime = message.lifetime.map(|seconds| Span::seconds(seconds.into()));
    let ttl = lifetime.unwrap_or(if is_retained { Span::FOREVER } else { blank.status().ttl });
    let key = is_retained.then(|| key_for(topic));
    let text = Text { data: &data, key: key.as_deref(), lane: None };
    Ok(Entry::new(Id(0), Time(0), text, &blank.labels().clone().with_job(job), Status { ttl, ..Status::default() }))
}

/// `None` if it has no sound topic. Unless its `meta` says otherwise, each subscriber gets it at the QoS that it asked for.
pub(crate) fn message_in(entry: &Entry, now: Time) -> Option<Message> {
    let (topic, job, retain) = (topic_in(entry.data())?, entry.job(), entry.retained_topic().is_some());
    let payload = match (&job.body, Json::new(entry.data()).field("value")) {
        (Some(body), _) => Bytes::from_owner(body.clone()),
        (None, Some(value)) => Bytes::copy_from_slice(value.string().as_deref().unwrap_or(value.text()).as_bytes()),
        (None, None) => Bytes::new(),
    };
    let meta: Meta<'_> = job.meta.as_ref().and_then(|meta| serde_json::from_str(meta).ok()).unwrap_or_default();
    let mut properties = meta.properties.into_owned();
    properties.content_type = properties.content_type.or_else(|| job.content_type.as_deref().map(String::from));
    let seconds_left = now.until(entry.expires_at()).0.div_ceil(1000);
    Some(Message {
        topic: topic.into(),
        payload,
        qos: meta.qos.unwrap_or(2).min(2),
        retain,
        published_at: now,
        lifetime: u32::try_from(seconds_left).ok().filter(|_| retain),
        forwarded: properties.encode(),
        ..Message::default()
    })
}

pub(crate) fn of_client(id: &str, connect: &Connect, dialect: Dialect, peer: SocketAddr) -> Entry {
    let data = json::written(|out| {
        Object::new(out)
            .string("id", id)
            .string("address", &peer.to_string())
            .integer("version", dialect.level)
            .integer("keep_alive", connect.keep_alive)
            .raw("persistent", if connect.session_expiry > 0 { "true" } else { "false" });
    });
    let text = Text { data: &data, key: Some(&key_for(id)), lane: None };
    Entry::new(Id(0), Time(0), text, &Labels::of_type(CLIENT), Status::default())
}
