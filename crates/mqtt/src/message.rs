//! A message, as all of its subscribers share it.

use std::sync::atomic::AtomicU64;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use mqtt5_protocol::encoding::decode_variable_int;
use mqtt5_protocol::{PropertyId, PropertyValue};
use serde::{Deserialize, Serialize};
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::log_record::Damaged;
use tupled_model::time::{Span, Time};

#[derive(Debug, Default)]
pub(crate) struct Message {
    pub topic: Box<str>,
    pub payload: Bytes,
    pub qos: u8,
    pub retain: bool,
    pub published_at: Time,
    /// Its expiry interval, in seconds.
    pub lifetime: Option<u32>,
    pub forwarded: Option<Box<Forwarded>>,
    /// The number of its record, or zero while no stored delivery refers to it.
    pub record: AtomicU64,
}

/// The properties of version 5 that reach subscribers unchanged.
#[derive(Debug)]
pub(crate) struct Forwarded {
    pub properties: Properties,
    /// As a packet has them, without their length.
    pub encoded: Vec<u8>,
}

/// In the form that an entry's `meta` has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Properties {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utf8: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_topic: Option<String>,
    /// In base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_data: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub user_properties: Vec<(String, String)>,
}

impl Properties {
    pub fn among(all: &mqtt5_protocol::Properties) -> Properties {
        let mut own = Properties::default();
        for property in all.iter() {
            match property {
                (PropertyId::PayloadFormatIndicator, PropertyValue::Byte(format)) => own.utf8 = Some(*format == 1),
                (PropertyId::ContentType, PropertyValue::Utf8String(text)) => own.content_type = Some(text.clone()),
                (PropertyId::ResponseTopic, PropertyValue::Utf8String(text)) => own.response_topic = Some(text.clone()),
                (PropertyId::CorrelationData, PropertyValue::BinaryData(bytes)) => {
                    own.correlation_data = Some(BASE64.encode(bytes));
                }
                (_, PropertyValue::Utf8StringPair(name, value)) => {
                    own.user_properties.push((name.clone(), value.clone()))
                }
                _ => {}
            }
        }
        own
    }

    /// `None` if there are none, or if an entry gave some that no packet can carry.
    pub fn encode(self) -> Option<Box<Forwarded>> {
        if self == Properties::default()
            || self.response_topic.as_ref().is_some_and(|it| !tupled_model::topic::is_topic(it))
        {
            return None;
        }
        let (mut all, own) = (mqtt5_protocol::Properties::new(), self.clone());
        own.utf8.into_iter().for_each(|utf8| all.set_payload_format_indicator(utf8));
        own.content_type.into_iter().for_each(|text| all.set_content_type(text));
        own.response_topic.into_iter().for_each(|text| all.set_response_topic(text));
        own.user_properties.into_iter().for_each(|(name, value)| all.add_user_property(name, value));
        if let Some(text) = own.correlation_data {
            all.set_correlation_data(BASE64.decode(text).ok()?.into());
        }
        let mut with_length = Vec::new();
        all.encode(&mut with_length).ok()?;
        let mut encoded = &with_length[..];
        decode_variable_int(&mut encoded).ok()?;
        Some(Box::new(Forwarded { encoded: encoded.into(), properties: self }))
    }
}

impl Message {
    pub fn encoded_properties(&self) -> &[u8] {
        self.forwarded.as_ref().map_or(&[], |forwarded| &forwarded.encoded)
    }

    pub fn is_expired(&self, now: Time) -> bool {
        self.lifetime.is_some_and(|seconds| self.published_at.after(Span::seconds(seconds.into())) < now)
    }

    pub fn seconds_left(&self, now: Time) -> Option<u32> {
        let waited = u32::try_from(now.since(self.published_at).0 / 1000).unwrap_or(u32::MAX);
        self.lifetime.map(|seconds| seconds.saturating_sub(waited))
    }

    /// Roughly the bytes of memory that it takes.
    pub fn weight(&self) -> usize {
        size_of::<Message>() + self.topic.len() + self.payload.len() + 8 * self.encoded_properties().len()
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put_bytes(out, &*self.topic);
        put_bytes(out, &self.payload);
        let lifetime = self.lifetime.map_or(0, |seconds| u64::from(seconds) + 1);
        [self.qos.into(), self.retain.into(), self.published_at.0, lifetime]
            .into_iter()
            .for_each(|n| put_number(out, n));
        let properties = self.forwarded.as_ref().and_then(|forwarded| serde_json::to_vec(&forwarded.properties).ok());
        put_bytes(out, properties.unwrap_or_default());
    }

    pub fn decode(from: &mut Decoder<'_>) -> Result<Message, Damaged> {
        Ok(Message {
            topic: from.text()?.into(),
            payload: Bytes::copy_from_slice(from.bytes()?),
            qos: from.number()?.min(2) as u8,
            retain: from.number()? == 1,
            published_at: Time(from.number()?),
            lifetime: from.number()?.checked_sub(1).map(|seconds| seconds as u32),
            forwarded: serde_json::from_slice(from.bytes()?).ok().and_then(Properties::encode),
            record: AtomicU64::new(0),
        })
    }
}

#[derive(Debug)]
pub(crate) struct Will {
    pub message: Message,
    pub delay: Span,
}
