//! Gives an imported entry back the members that it was exported with.

use serde::Deserialize;
use serde_json::value::RawValue;
use tupled_model::entry::{Entry, Labels, Serial, State, Text};
use tupled_model::error::{Error, clip, invalid};
use tupled_model::identity::Identity;
use tupled_model::limits::check_name;
use tupled_model::time::{Now, Time};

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

pub(crate) fn restore_members(entry: &Entry, members: &str, now: Now) -> Result<Entry, Error> {
    if !members.starts_with('{') {
        return Err(invalid!("it must be an object of an exported entry's members"));
    }
    let exported: Exported<'_> =
        serde_json::from_str(members).map_err(|fault| invalid!("{:.300}", fault.to_string()))?;
    let time = |name, text: &Option<String>| {
        text.as_ref().map(|text| now.parse_timestamp(text).map_err(|error| error.within(name))).transpose()
    };
    fn name<'a>(member: &str, text: &'a Option<String>) -> Result<Option<&'a str>, Error> {
        text.as_deref().map(check_name).transpose().map_err(|error| error.within(member))
    }
    let identity = |name, json: Option<&RawValue>| {
        json.map_or(Ok(None), |json| Identity::parse(json.get()).map_err(|error| error.within(name)))
    };

    let (key, lane) = (name("key", &exported.key)?.or(entry.key()), name("lane", &exported.lane)?.or(entry.lane()));
    let labels = Labels {
        origin: name("origin", &exported.origin)?.map(Into::into),
        max_attempts: exported.max_attempts.or(entry.labels().max_attempts),
        from: identity("from", exported.from)?,
        to: identity("to", exported.to)?.or(entry.labels().to.clone()),
        ..entry.labels().clone()
    };
    let written_at = time("written_at", &exported.written_at)?.unwrap_or(entry.written_at);
    let state = exported.state.as_deref().unwrap_or("ready");
    let mut status = entry.status().clone();
    status.version = exported.version.unwrap_or(1).clamp(1, 1 << 62);
    status.priority = exported.priority.unwrap_or(status.priority);
    status.ttl = written_at.until(time("expires_at", &exported.expires_at)?.unwrap_or(entry.expires_at()));
    status.attempts = exported.attempts.unwrap_or(0);
    status.error = exported.error.as_deref().map(Into::into);
    status.holder = identity("holder", exported.holder.filter(|_| state != "claimed"))?;
    let ready_at = time("ready_at", &exported.ready_at)?.filter(|time| *time > now.time);
    match (State::from_name(state).ok_or_else(|| invalid!("{:?} is not a state", clip(state)))?, ready_at) {
        (State::Dead, _) => {
            (status.state, status.ready_at) = (State::Dead, Time(0));
            (status.place, status.reader_position) = (Serial::OWN, Serial::OWN);
        }
        (_, Some(time)) => status.delay_until(time),
        _ => {}
    }
    Ok(Entry::new(entry.id, written_at, Text { data: entry.data(), key, lane }, &labels, status))
}
