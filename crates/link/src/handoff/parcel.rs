//! An entry on its way: what is attached to it at home, and the form in which it travels.

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use tupled_model::entry::{Entry, State, Text};
use tupled_model::limits::check_name;
use tupled_model::time::Now;

use crate::clocks::Reading;
use crate::load::Load;
use crate::metadata::SiteId;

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
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Trip {
    pub to: SiteId,
    pub number: u64,
    pub purpose: Purpose,
    pub dead: bool,
}

impl Attachment {
    pub fn of(entry: &Entry) -> Attachment {
        entry.status().attachment.as_ref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn text(&self) -> ArcStr {
        serde_json::to_string(self).expect("it is JSON").into()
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

pub fn with_key(entry: &Entry, key: Option<&str>) -> Entry {
    match key.filter(|key| check_name(key).is_ok()) {
        None => entry.clone(),
        key => entry.with_text(Text { key, ..entry.text() }),
    }
}

impl Parcel {
    /// A moving entry as its destination is to have it.
    pub fn load(entry: &Entry, from: SiteId, now: Now) -> Load {
        let Attachment { mut via, trip, key } = Attachment::of(entry);
        via.retain(|site| *site != from);
        via.push(from);
        let mut entry = with_key(entry, key.as_deref());
        let status = entry.status_mut();
        status.state = if trip.is_some_and(|trip| trip.dead) { State::Dead } else { State::Ready };
        status.attachment = Some(Attachment { via, trip: None, key: None }.text());
        Load::pack(entry, now)
    }
}
