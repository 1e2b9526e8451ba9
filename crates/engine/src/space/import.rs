//! Gives an imported entry back the members that it was exported with.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Space;
use crate::entry::{Entry, Serial, State};
use crate::error::{Error, clip, invalid};
use crate::identity::Identity;
use crate::request::checked_name;
use crate::time::Time;

/// Other members, such as the old id and a claim's lease, have no meaning in a new space.
#[derive(Deserialize)]
struct Exported<'a> {
    state: Option<String>,
    version: Option<u64>,
    written_at: Option<String>,
    key: Option<String>,
    priority: Option<i64>,
    lane: Option<String>,
    ready_at: Option<String>,
    expires_at: Option<String>,
    attempts: Option<u32>,
    max_attempts: Option<u32>,
    error: Option<String>,
    #[serde(borrow)]
    from: Option<&'a RawValue>,
    #[serde(borrow)]
    to: Option<&'a RawValue>,
    #[serde(borrow)]
    holder: Option<&'a RawValue>,
    origin: Option<String>,
}

impl Space {
    pub(super) fn restore_members(&self, entry: &mut Entry, members: &str) -> Result<(), Error> {
        if !members.starts_with('{') {
            return Err(invalid!("it must be an object of an exported entry's members"));
        }
        let exported: Exported<'_> =
            serde_json::from_str(members).map_err(|fault| invalid!("{:.300}", fault.to_string()))?;
        let time = |name, text: &Option<String>| {
            text.as_ref().map(|text| self.now.parse_timestamp(text).map_err(|error| error.within(name))).transpose()
        };
        let name = |name, text: &Option<String>| {
            text.as_deref().map(|text| checked_name(text).map_err(|error| error.within(name))).transpose()
        };
        let identity = |name, json: Option<&RawValue>| {
            json.map_or(Ok(None), |json| Identity::parse(json.get()).map_err(|error| error.within(name)))
        };

        let (mut status, mut labels) = (entry.status().clone(), entry.labels().clone());
        labels.key = name("key", &exported.key)?.or(labels.key);
        labels.lane = name("lane", &exported.lane)?.or(labels.lane);
        labels.origin = name("origin", &exported.origin)?;
        labels.max_attempts = exported.max_attempts.or(labels.max_attempts);
        labels.from = identity("from", exported.from)?;
        labels.to = identity("to", exported.to)?.or(labels.to);
        status.version = exported.version.unwrap_or(1).clamp(1, 1 << 62);
        status.priority = exported.priority.unwrap_or(status.priority);
        status.expires_at = time("expires_at", &exported.expires_at)?.unwrap_or(status.expires_at);
        status.attempts = exported.attempts.unwrap_or(0);
        status.error = exported.error.map(Into::into);
        let state = exported.state.as_deref().unwrap_or("ready");
        status.holder = identity("holder", exported.holder.filter(|_| state != "claimed"))?;
        let ready_at = time("ready_at", &exported.ready_at)?.filter(|time| *time > self.now.time);
        match (State::from_name(state).ok_or_else(|| invalid!("{:?} is not a state", clip(state)))?, ready_at) {
            (State::Dead, _) => {
                (status.state, status.ready_at, status.place, status.turn) =
                    (State::Dead, Time(0), Serial::OWN, Serial::OWN)
            }
            (_, Some(time)) => {
                (status.state, status.ready_at, status.place, status.turn) =
                    (State::Delayed, time, Serial::PENDING, Serial::PENDING)
            }
            _ => {}
        }
        entry.written_at = time("written_at", &exported.written_at)?.unwrap_or(entry.written_at);
        *entry = entry.clone().with(status, labels);
        Ok(())
    }
}
