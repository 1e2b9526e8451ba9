//! The results that are not entries.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tupled_model::response::{Effect, Response};
use tupled_model::time::Now;

use crate::choice::State;
use crate::entry::{Entry, RawEntry};
use crate::error::{Error, Result};
use crate::exact;
use crate::payload::{FromResponse, Payload, RawJson};

/// The data of a result entry, as [`Space::call`](crate::Space::call) gives it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Answer<T> {
    /// The id of the request.
    pub job: String,
    /// What the worker replied.
    pub output: T,
}

/// The result of an ack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Acked {
    /// The entry was replaced while it was claimed, so it stays, and runs once more with its new data.
    #[serde(default)]
    pub again: bool,
}

/// The result of a write.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Written {
    /// The entry's id. It is empty if no entry was made.
    pub id: String,
    /// 1, unless an entry with the same key was there.
    pub version: u64,
    /// The entry with the same key was left as it was.
    #[serde(default)]
    pub kept: bool,
    /// [`State::Dead`] if the entry that was kept is dead, and so will not run until it is retried, and
    /// [`State::Done`] if it is a record.
    pub state: Option<State>,
    /// A rule consumed the entry, so it never became visible.
    #[serde(default)]
    pub consumed: bool,
    /// The IRI, if a graph was written.
    pub graph: Option<String>,
}

/// One page of a listing.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Page<T = Value> {
    /// Oldest first.
    pub entries: Vec<Entry<T>>,
    /// Pass it as `after` for the next page. The last page has none.
    pub next: Option<String>,
    /// The linked spaces that did not answer, with [`Scope::All`](crate::Scope::All).
    #[serde(default)]
    pub unreachable: Vec<String>,
}

/// How many entries were counted, purged or retried.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Count {
    /// The total.
    pub count: u64,
    /// With `by`, the total for each value, largest first.
    #[serde(default)]
    pub groups: Vec<Group>,
    /// The linked spaces that did not answer, with [`Scope::All`](crate::Scope::All).
    #[serde(default)]
    pub unreachable: Vec<String>,
}

/// The entries of a [`Count`] that share a value.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Group {
    /// `None` for the entries that lack the field.
    #[serde(default, deserialize_with = "even_null")]
    pub value: Option<Value>,
    /// How many they are.
    pub count: u64,
}

fn even_null<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

/// The results of atomic steps, in their order.
#[derive(Clone, Debug, Deserialize)]
pub struct Results(Vec<Payload>);

impl Results {
    /// The entry that a step read, took, claimed or updated. Steps count from 0.
    pub fn entry<T: DeserializeOwned>(&self, step: usize) -> Result<Entry<T>> {
        self.step(step)?.decode::<RawEntry>()?.typed()
    }

    /// A step's result as any type, such as [`Written`], or `Vec<Entry<T>>` for a step with a `limit`.
    pub fn get<T: DeserializeOwned>(&self, step: usize) -> Result<T> {
        self.step(step)?.parse()
    }

    fn step(&self, step: usize) -> Result<&Payload> {
        let missing = || Error::invalid(format!("there is no step {step}; the {} steps count from 0", self.0.len()));
        self.0.get(step).ok_or_else(missing)
    }
}

impl FromResponse for Results {
    fn from_response(response: &Response, now: Now) -> Option<Results> {
        Vec::from_response(response, now).map(Results)
    }
}

impl FromResponse for Acked {
    fn from_response(response: &Response, _: Now) -> Option<Acked> {
        matches!(response, Response::Ok | Response::Again).then(|| Acked { again: matches!(response, Response::Again) })
    }
}

impl FromResponse for Written {
    fn from_response(response: &Response, _: Now) -> Option<Written> {
        let Response::Written(written) = response else { return None };
        Some(Written {
            id: written.id.to_string(),
            version: written.version,
            kept: matches!(written.effect, Effect::Kept | Effect::KeptDead | Effect::KeptDone),
            state: match written.effect {
                Effect::KeptDead => Some(State::Dead),
                Effect::KeptDone => Some(State::Done),
                _ => None,
            },
            consumed: written.effect == Effect::Consumed,
            graph: written.graph.as_deref().map(str::to_owned),
        })
    }
}

impl FromResponse for Page<RawJson> {
    fn from_response(response: &Response, now: Now) -> Option<Self> {
        let Response::Page(page) = response else { return None };
        let entries = page.entries.iter().map(|entry| RawEntry::from_response(entry, now));
        let mut entries: Vec<_> = entries.collect::<Option<_>>()?;
        entries.iter_mut().zip(&page.spaces).for_each(|(entry, space)| entry.space = Some(space.to_string()));
        Some(Page { entries, next: page.next.clone(), unreachable: page.unreachable.clone().unwrap_or_default() })
    }
}

impl FromResponse for Count {
    fn from_response(response: &Response, _: Now) -> Option<Count> {
        let Response::Count(total) = response else { return None };
        let groups = total.largest_first().into_iter().map(|(value, count)| {
            Some(Group { value: value.map(exact::from_str).transpose().ok()?, count: count as u64 })
        });
        let (count, unreachable) = (total.count as u64, total.unreachable.clone().unwrap_or_default());
        Some(Count { count, groups: groups.collect::<Option<_>>()?, unreachable })
    }
}
