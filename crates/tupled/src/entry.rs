//! An entry, with its data as your own type.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tupled_model::identity::Identity;
use tupled_model::response::Response;
use tupled_model::time::{Now, Time};

use crate::choice::{OnConflict, OnFailure, State};
use crate::error::{Error, Result};
use crate::exact;
use crate::members::{FailedAttempt, Input, Json};
use crate::payload::{FromResponse, RawJson, named};
use crate::time::Timestamp;

/// An entry whose data is a `T`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry<T = Value> {
    /// Opaque, and never reused.
    pub id: String,
    /// Its type, such as `job.resize`.
    #[serde(rename = "type")]
    pub kind: String,
    /// What was written.
    pub data: T,
    /// Where it is in its life.
    pub state: State,
    /// Rises when it is updated or replaced.
    pub version: u64,
    /// When it was written.
    pub written_at: Timestamp,
    /// Unique among entries of its exact type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Higher goes first.
    #[serde(default)]
    pub priority: i64,
    /// Entries in one lane go one at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lane: Option<String>,
    /// When its delay ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Timestamp>,
    /// When its `ttl` ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    /// How many claims have been counted.
    #[serde(default)]
    pub attempts: u64,
    /// The claims allowed before it is dead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_attempts: Option<u64>,
    /// Why its last attempt failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The writer's identity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Value>,
    /// Whom it is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Value>,
    /// The identity of whoever has claimed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Value>,
    /// When the claim on it lapses, unless renewed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_until: Option<Timestamp>,
    /// Its first id, if it came from a linked space.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// The space that has it, only in a list with a scope. This one is `local`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub space: Option<String>,
    /// The claim's token, only in the result of a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// Rises with every claim in the space; only in the result of a claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fence: Option<u64>,
    /// Its IRI, if it is a graph.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    /// Its triples, if it is a graph.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rdf: Option<String>,
    /// How long its record stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_ttl: Option<String>,
    /// The longest that a claim on it lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<String>,
    /// The pauses between its attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Json>,
    /// What was written beside the data, where patterns do not see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta: Option<Json>,
    /// [`OnConflict::Once`] if it was written so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_conflict: Option<OnConflict>,
    /// The ids of the entries that it waits, or waited, for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub needs: Vec<String>,
    /// [`OnFailure::Run`] if it was written so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// The needs that it still waits for; only from `show`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outstanding: Vec<String>,
    /// How each need ended, in order; only from a take or claim, or a list with `bodies`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    /// The delay that starts once it is unblocked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<String>,
    /// Its bytes.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "crate::members::body")]
    pub body: Option<Vec<u8>>,
    /// Takes the place of `body` in a list or an event, unless `bodies` was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_size: Option<u64>,
    /// The media type of its body.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// When it was claimed, if it has a `record_ttl`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When it went, if this is its record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// What a holder last stored. It outlasts the attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Json>,
    /// Its last five failures, if it has a `record_ttl`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<FailedAttempt>,
    /// What its ack stored, unless that was `null`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    /// The linked space that it went to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
}

/// An entry whose data is still text, so that a refusal of the data can name the entry.
pub(crate) type RawEntry = Entry<RawJson>;

impl FromResponse for RawEntry {
    fn from_response(response: &Response, now: Now) -> Option<RawEntry> {
        let (claim, fence) = response.claim().map(|claim| (claim.spelled().to_string(), claim.fence)).unzip();
        Some(Entry { claim, fence, ..RawEntry::of(response.entry()?, now)? })
    }
}

impl RawEntry {
    /// `None` for an entry with a job's members, which is read from its JSON.
    pub(crate) fn of(entry: &tupled_model::entry::Entry, now: Now) -> Option<RawEntry> {
        let (status, labels) = (entry.status(), entry.labels());
        if labels.job.is_some() || status.run.is_some() {
            return None;
        }
        let text = |text: Option<&str>| text.map(str::to_owned);
        let time = |time: Time, unset: Time| (time != unset).then(|| Timestamp::of(time, now));
        let identity = |identity: &Option<Identity>| serde_json::from_str(identity.as_ref()?.text()).ok();
        Some(Entry {
            id: entry.id.to_string(),
            kind: labels.type_name.as_str().to_owned(),
            data: RawJson(entry.data().into()),
            state: named(status.state.name())?,
            version: status.version,
            written_at: Timestamp::of(entry.written_at, now),
            key: text(entry.key()),
            priority: status.priority,
            lane: text(entry.lane()),
            ready_at: time(status.ready_at, Time(0)),
            expires_at: time(entry.expires_at(), Time::NEVER),
            attempts: status.attempts.into(),
            max_attempts: labels.max_attempts.map(u64::from),
            error: text(status.error.as_deref()),
            from: identity(&labels.from),
            to: identity(&labels.to),
            holder: identity(&status.holder),
            lease_until: status.claim.as_ref().map(|claim| Timestamp::of(claim.until, now)),
            origin: text(labels.origin.as_deref()),
            space: None,
            claim: None,
            fence: None,
            graph: text(labels.graph.as_ref().map(|graph| &*graph.iri)),
            rdf: text(labels.graph.as_ref().map(|graph| &*graph.rdf)),
            record_ttl: None,
            time_limit: None,
            backoff: None,
            meta: None,
            on_conflict: None,
            needs: Vec::new(),
            on_failure: None,
            outstanding: Vec::new(),
            inputs: Vec::new(),
            delay: None,
            body: None,
            body_size: None,
            content_type: None,
            started_at: None,
            finished_at: None,
            progress: None,
            errors: Vec::new(),
            result: None,
            moved_to: None,
        })
    }

    pub(crate) fn parse_data<T: DeserializeOwned>(&self) -> Result<T> {
        exact::from_str(&self.data.0).map_err(|cause| {
            let (id, kind, wanted) = (&self.id, &self.kind, std::any::type_name::<T>());
            Error::invalid(format!("the data of entry {id} ({kind}) does not fit {wanted}: {cause}"))
        })
    }

    pub(crate) fn typed<T: DeserializeOwned>(self) -> Result<Entry<T>> {
        let data = self.parse_data()?;
        Ok(self.with_data(data).0)
    }

    /// Also gives the text back.
    pub(crate) fn with_data<T>(self, data: T) -> (Entry<T>, RawJson) {
        let entry = Entry {
            data,
            id: self.id,
            kind: self.kind,
            state: self.state,
            version: self.version,
            written_at: self.written_at,
            key: self.key,
            priority: self.priority,
            lane: self.lane,
            ready_at: self.ready_at,
            expires_at: self.expires_at,
            attempts: self.attempts,
            max_attempts: self.max_attempts,
            error: self.error,
            from: self.from,
            to: self.to,
            holder: self.holder,
            lease_until: self.lease_until,
            origin: self.origin,
            space: self.space,
            claim: self.claim,
            fence: self.fence,
            graph: self.graph,
            rdf: self.rdf,
            record_ttl: self.record_ttl,
            time_limit: self.time_limit,
            backoff: self.backoff,
            meta: self.meta,
            on_conflict: self.on_conflict,
            needs: self.needs,
            on_failure: self.on_failure,
            outstanding: self.outstanding,
            inputs: self.inputs,
            delay: self.delay,
            body: self.body,
            body_size: self.body_size,
            content_type: self.content_type,
            started_at: self.started_at,
            finished_at: self.finished_at,
            progress: self.progress,
            errors: self.errors,
            result: self.result,
            moved_to: self.moved_to,
        };
        (entry, self.data)
    }
}
