//! An entry on its way: the note that it carries at home, and the form in which it travels.

use arcstr::ArcStr;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tupled_model::codec::{Decoder, put_entry};
use tupled_model::entry::{Entry, State};
use tupled_model::time::Time;
use tupled_model::token::Id;

use crate::notes::SiteId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// The destination asked for it, in its question of this number.
    Search(u64),
    Forward {
        replace: bool,
    },
    Leave,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Travel {
    /// The spaces that it has left.
    pub via: Vec<SiteId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trip: Option<Trip>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Trip {
    pub to: SiteId,
    pub number: u64,
    pub purpose: Purpose,
    pub dead: bool,
}

impl Travel {
    pub fn of(entry: &Entry) -> Travel {
        entry.status().travel.as_ref().and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default()
    }

    pub fn note(&self) -> ArcStr {
        serde_json::to_string(self).expect("a note is JSON").into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    pub number: u64,
    /// The unsettled hand-off before it, or 0.
    pub after: u64,
    pub purpose: Purpose,
    /// Its id at the source.
    pub id: u64,
    /// `None` once a link on the way has held it back.
    pub load: Option<Load>,
}

/// An entry whose times are by the wall clock.
#[derive(Clone, Debug)]
pub struct Load(pub Entry);

impl Load {
    pub fn pack(entry: &Entry, from: SiteId, skew: i64) -> Load {
        let Travel { mut via, trip } = Travel::of(entry);
        via.retain(|site| *site != from);
        via.push(from);
        let mut entry = retimed(entry, |time| time.saturating_add_signed(skew));
        let status = entry.status_mut();
        status.state = if trip.is_some_and(|trip| trip.dead) { State::Dead } else { State::Ready };
        status.travel = Some(Travel { via, trip: None }.note());
        Load(entry)
    }

    pub fn unpack(&self, id: u64, skew: i64) -> Entry {
        let mut entry = retimed(&self.0, |time| time.saturating_sub_signed(skew));
        entry.id = Id(id);
        entry.status_mut().travel = Some(Travel { trip: None, ..Travel::of(&entry) }.note());
        entry
    }
}

fn retimed(entry: &Entry, shift: impl Fn(u64) -> u64) -> Entry {
    let shifted = |time: Time| if time == Time(0) || time == Time::NEVER { time } else { Time(shift(time.0)) };
    let mut entry = entry.clone();
    entry.written_at = shifted(entry.written_at);
    let status = entry.status_mut();
    (status.ready_at, status.expires_at) = (shifted(status.ready_at), shifted(status.expires_at));
    entry
}

impl Serialize for Load {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        put_entry(&mut bytes, &self.0);
        to.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Load {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Load, D::Error> {
        let entry = Decoder(<&[u8]>::deserialize(from)?).entry(Id(0), |name| name.into());
        entry.map(Load).map_err(|damage| serde::de::Error::custom(damage.0))
    }
}
