//! An entry on its way: what is attached to it at home, and the form in which it travels.

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use tupled_model::entry::{Entry, OUTBOUND, State, Text};
use tupled_model::limits::check_name;
use tupled_model::time::Now;

use crate::clocks::Reading;
use crate::load::Load;
use crate::metadata::SiteId;
use crate::permit::Bounds;

/// An offer stops growing at this size.
pub const OFFER_BYTES: usize = 4 << 20;
/// The most hand-offs that may be under way to one space.
pub const MOST_UNSETTLED: usize = 20_000;
/// The number of a trip that has yet to join the line.
pub const UNNUMBERED: u64 = 0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// Every hand-off below this number is settled at the source.
    pub floor: u64,
    /// The source's clock, by which the parcels tell their times.
    pub sent_at: Reading,
    pub parcels: Vec<Parcel>,
    /// That of the links crossed so far.
    pub authority: Authority,
}

/// What may be done at the destination to the entry that has a parcel's key or graph. The default is anything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Authority {
    pub bounds: Bounds,
    pub lacks_take: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Accepted,
    Refused(String),
    /// Refused for a reason that should pass.
    Deferred(String),
    /// The source has said that this was settled. It can only still care if it has been restored.
    Forgotten,
}

pub type Verdicts = Vec<(u64, Verdict)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Purpose {
    /// The destination asked for it, in its question of this number.
    Search(u64),
    Forward {
        replace: bool,
    },
    Leave,
    /// It was written for the destination, and is never used at the source.
    Write {
        rivalry: Rivalry,
        /// The source keeps it on disk, and no link crossed so far allows it to lose that.
        needs_disk: bool,
        /// Its writer gave no ttl.
        #[serde(default)]
        has_default_ttl: bool,
    },
}

/// What the destination does if the entry's key or graph is in use there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Rivalry {
    Refuse,
    Replace,
    /// It keeps its own entry, and this one ends there.
    Keep,
}

impl Purpose {
    pub fn keeps_order(self) -> bool {
        !matches!(self, Purpose::Search(_))
    }

    pub fn rivalry(self) -> Rivalry {
        match self {
            Purpose::Write { rivalry, .. } => rivalry,
            Purpose::Forward { replace: true } => Rivalry::Replace,
            _ => Rivalry::Refuse,
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Attachment {
    /// The spaces that it has left.
    pub via: Vec<SiteId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trip: Option<Trip>,
    /// The key that it is to have at its destination, and does not hold here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Likewise its lane, which it would hold up here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lane: Option<String>,
    /// That of its writer's token, if that is limited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authority: Option<Authority>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Trip {
    pub to: SiteId,
    pub number: u64,
    pub purpose: Purpose,
    pub dead: bool,
    /// When it was numbered, nothing that must stay in order was unsettled.
    #[serde(default)]
    pub leads: bool,
}

impl Trip {
    pub fn is_write(self) -> bool {
        matches!(self.purpose, Purpose::Write { .. })
    }
}

impl Attachment {
    pub fn of(entry: &Entry) -> Attachment {
        let json = entry.status().attachment.as_ref().map(|text| text.trim_start_matches(OUTBOUND));
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub fn text(&self) -> ArcStr {
        let mark = if self.trip.is_some_and(Trip::is_write) { OUTBOUND } else { "" };
        [mark, &serde_json::to_string(self).expect("it is JSON")].concat().into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parcel {
    pub number: u64,
    /// The unsettled hand-off before it, or 0.
    pub after: u64,
    pub purpose: Purpose,
    /// As in its [`Trip`].
    pub leads: bool,
    /// As in its [`Attachment`].
    pub authority: Option<Authority>,
    /// Its id at the source.
    pub id: u64,
    /// `None` once a link on the way has held it back.
    pub load: Option<Load>,
}

/// Gives an entry the key and the lane that were set aside, if any were.
pub fn with_names(entry: &Entry, key: Option<&str>, lane: Option<&str>) -> Entry {
    match [key, lane].map(|name| name.filter(|name| check_name(name).is_ok())) {
        [None, None] => entry.clone(),
        [key, lane] => entry.with_text(Text { key: key.or(entry.key()), lane: lane.or(entry.lane()), ..entry.text() }),
    }
}

impl Parcel {
    /// A moving entry as its destination is to have it.
    pub fn load(entry: &Entry, from: SiteId, now: Now) -> Load {
        let Attachment { mut via, trip, key, lane, .. } = Attachment::of(entry);
        via.retain(|site| *site != from);
        via.push(from);
        let mut entry = with_names(entry, key.as_deref(), lane.as_deref());
        let status = entry.status_mut();
        status.state = if trip.is_some_and(|trip| trip.dead) { State::Dead } else { State::Ready };
        status.attachment = Some(Attachment { via, ..Attachment::default() }.text());
        Load::pack(entry, now)
    }
}
