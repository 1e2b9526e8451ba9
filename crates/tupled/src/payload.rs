//! A result on its way to becoming one of this library's types.

use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tupled_model::response::Response;
use tupled_model::time::Now;

use crate::encode::from_json;
use crate::error::Result;

/// `None` is no match.
pub(crate) type Reply = Result<Option<Payload>>;

#[derive(Clone, Debug)]
pub(crate) enum Payload {
    /// JSON, from a server.
    Text(String),
    /// From an embedded space, with the clock that its times are read against.
    #[cfg_attr(not(all(unix, feature = "embedded")), allow(dead_code))]
    Typed(Response, Now),
}

/// What can be had from an embedded space's response with no JSON in between.
pub(crate) trait FromResponse: DeserializeOwned {
    /// `None` has it read from the response's JSON.
    fn from_response(_response: &Response, _now: Now) -> Option<Self> {
        None
    }
}

impl Payload {
    pub fn decode<T: FromResponse>(&self) -> Result<T> {
        if let Payload::Typed(response, now) = self
            && let Some(result) = T::from_response(response, *now)
        {
            return Ok(result);
        }
        self.parse()
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        match self {
            Payload::Text(text) | Payload::Typed(Response::Json(text), _) => from_json(text),
            typed => from_json(&typed.clone().into_text()),
        }
    }

    pub fn is_array(&self) -> bool {
        match self {
            Payload::Text(text) | Payload::Typed(Response::Json(text), _) => text.starts_with('['),
            Payload::Typed(response, _) => matches!(response, Response::Many(_)),
        }
    }

    pub fn into_text(self) -> String {
        match self {
            Payload::Text(text) | Payload::Typed(Response::Json(text), _) => text,
            Payload::Typed(response, now) => String::from_utf8(response.to_json(now)).expect("JSON is UTF-8"),
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Payload, D::Error> {
        RawJson::deserialize(deserializer).map(|RawJson(text)| Payload::Text(text.into()))
    }
}

impl FromResponse for Payload {
    fn from_response(response: &Response, now: Now) -> Option<Payload> {
        Some(Payload::Typed(response.clone(), now))
    }
}

impl FromResponse for Value {}
impl FromResponse for Map<String, Value> {}

impl<T: FromResponse> FromResponse for Vec<T> {
    fn from_response(response: &Response, now: Now) -> Option<Vec<T>> {
        let Response::Many(parts) = response else { return None };
        parts.iter().map(|part| T::from_response(part, now)).collect()
    }
}

/// JSON text that is known to be valid. Making a [`RawValue`] would check it again.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct RawJson(pub Box<str>);

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<RawJson, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|raw| RawJson(raw.into()))
    }
}

impl serde::Serialize for RawJson {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

/// The variant of an enum that has this name in JSON.
pub(crate) fn named<T: DeserializeOwned>(name: &str) -> Option<T> {
    T::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(name)).ok()
}

#[cfg(all(test, unix, feature = "embedded"))]
mod tests {
    use serde_json::json;
    use tupled_model::call::Call;
    use tupled_model::operation::Op;

    use super::*;
    use crate::call_state::Resend;
    use crate::entry::RawEntry;
    use crate::outcome::{Acked, Count, Page, Written};
    use crate::space::Space;

    /// A result made from the response itself, and the same read from its JSON, under a clock that has been set.
    async fn both<T: FromResponse>(space: &Space, op: Op, arguments: Value) -> [T; 2] {
        let call = Call::from_json(op, "", arguments.to_string().as_bytes()).unwrap();
        let reply = space.exchange(Box::new(call), Resend::Usual, Ok).await.unwrap();
        let Some(Payload::Typed(response, now)) = reply else { panic!("{op:?} gave {reply:?}") };
        let now = Now { skew: -5000, ..now };
        [T::from_response(&response, now).expect("it needs no JSON"), Payload::Typed(response, now).parse().unwrap()]
    }

    #[track_caller]
    fn same<T: PartialEq + std::fmt::Debug>([made, read]: [T; 2]) -> T {
        assert_eq!(made, read);
        made
    }

    #[tokio::test]
    async fn an_embedded_result_is_what_its_json_would_give() {
        let space = &Space::in_memory().with_identity(json!({"app": "a"})).unwrap();
        let typed = |entry: RawEntry| entry.typed::<Value>().unwrap();
        let full = json!({
            "type": "job", "data": {"n": null}, "key": "k", "lane": "l", "priority": -2, "ttl": "1h", "max_attempts": 3,
            "to": {"app": "a"}, "on_conflict": "keep",
        });
        for write in [&full, &full, &json!({"type": "job", "data": [1], "delay": "1h"})] {
            same::<Written>(both(space, Op::Write, write.clone()).await);
        }
        let claim = async |lease| same(both(space, Op::Claim, json!({"type": "job", "lease": lease})).await.map(typed));
        space.fail(claim("1m").await.claim.unwrap()).error("why").delay("0").await.unwrap();
        let token = claim("forever").await.claim;
        same::<Count>(both(space, Op::Count, json!({"type": "job", "by": "data.n"})).await);
        let pages = both::<Page<RawJson>>(space, Op::List, json!({"type": "job"})).await;
        assert_eq!(same(pages.map(|page| Vec::from_iter(page.entries.into_iter().map(typed)))).len(), 2);
        same::<Acked>(both(space, Op::Ack, json!({"claim": token})).await);
    }
}
