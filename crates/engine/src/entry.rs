//! An entry, and how every interface shows it.

use std::sync::Arc;

use arcstr::ArcStr;

use crate::access::Access;
use crate::identity::Identity;
use crate::json::Object;
use crate::time::{Now, Span, Time};
use crate::token::Id;

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Ready = 0,
    Delayed = 1,
    Claimed = 2,
    Dead = 3,
    Moving = 4,
}

impl State {
    pub const ALL: [State; 5] = [State::Ready, State::Delayed, State::Claimed, State::Dead, State::Moving];

    pub fn name(self) -> &'static str {
        ["ready", "delayed", "claimed", "dead", "moving"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<State> {
        State::ALL.into_iter().find(|state| state.name() == name)
    }
}

/// Cheap to clone: the history and replies share an entry's text with the space.
#[derive(Clone, Debug)]
pub struct Entry {
    pub id: Id,
    pub type_name: ArcStr,
    /// Compact JSON.
    pub data: ArcStr,
    pub written_at: Time,
    /// Absent while all of it has its default, which keeps a plain entry at 40 bytes.
    details: Option<Arc<Details>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details {
    pub status: Status,
    pub labels: Labels,
}

/// What changes as an entry is handled. The journal can store it without the data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub state: State,
    pub version: u64,
    pub priority: i64,
    /// Its place in the order of delivery.
    pub place: Serial,
    /// Its place in the line that readers follow.
    pub turn: Serial,
    pub lane_place: Serial,
    /// Zero unless it is delayed, or is to be when its claim ends.
    pub ready_at: Time,
    /// When its last delay ended, or it was revived. Zero if it has been ready since it was written.
    pub ready_since: Time,
    pub expires_at: Time,
    pub attempts: u32,
    pub claim: Option<Claim>,
    /// Who holds the claim, or held the one that ended with `error`.
    pub holder: Option<Identity>,
    pub error: Option<ArcStr>,
    /// A link's note of where the entry has been and is going. Never shown.
    pub travel: Option<ArcStr>,
    /// Taken by an open locking transaction. Never stored, because a restart ends those.
    pub(crate) locked: bool,
}

/// What only a write sets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub key: Option<ArcStr>,
    pub lane: Option<ArcStr>,
    /// The types that its writer's token is bound to. In its lane, it holds up no others.
    pub lane_types: Option<ArcStr>,
    pub max_attempts: Option<u32>,
    pub from: Option<Identity>,
    pub to: Option<Identity>,
    pub origin: Option<ArcStr>,
    pub graph: Option<Arc<Graph>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub fence: u64,
    pub until: Time,
    /// What a `renew` with no lease of its own grants.
    pub lease: Span,
    /// Whether it is one of the entry's attempts.
    pub counted: bool,
    /// The entry has been replaced since, so it runs once more however this claim ends.
    pub again: bool,
    /// The lane that it was claimed in, if a replacement has left that. The lane waits for the holder all the same.
    pub former_lane: Option<ArcStr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    pub iri: ArcStr,
    /// N-Triples, which the engine never looks into.
    pub rdf: ArcStr,
}

/// A number from the counter that also issues ids, so that all of them can be ordered together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Serial(pub u64);

impl Serial {
    /// The entry's own id.
    pub const OWN: Serial = Serial(0);
    /// To be issued when the entry becomes ready.
    pub const PENDING: Serial = Serial(1);

    pub(crate) fn issued(self) -> Option<u64> {
        (self.0 > 1).then_some(self.0)
    }
}

static PLAIN: Details = Details {
    status: Status {
        state: State::Ready,
        version: 1,
        priority: 0,
        place: Serial::OWN,
        turn: Serial::OWN,
        lane_place: Serial::OWN,
        ready_at: Time(0),
        expires_at: Time::NEVER,
        attempts: 0,
        ready_since: Time(0),
        claim: None,
        holder: None,
        error: None,
        travel: None,
        locked: false,
    },
    labels: Labels {
        key: None,
        lane: None,
        lane_types: None,
        max_attempts: None,
        from: None,
        to: None,
        origin: None,
        graph: None,
    },
};

/// What a shared text or value costs beyond its own bytes.
const TEXT_HEADER: usize = 24;

impl Details {
    fn weight(&self) -> usize {
        let Details { status, labels } = self;
        let text = |text: &Option<ArcStr>| text.as_ref().map_or(0, |text| TEXT_HEADER + text.len());
        let identity =
            |identity: &Option<Identity>| identity.as_ref().map_or(0, |identity| TEXT_HEADER + identity.0.len());
        let graph = labels.graph.as_ref().map_or(0, |graph| 3 * TEXT_HEADER + graph.iri.len() + graph.rdf.len());
        let texts =
            text(&labels.key) + text(&labels.lane) + text(&labels.origin) + text(&status.error) + text(&status.travel);
        size_of::<Details>() + TEXT_HEADER + texts + identity(&labels.from) + identity(&labels.to) + graph
    }
}

impl Default for Status {
    fn default() -> Status {
        PLAIN.status.clone()
    }
}

impl Entry {
    pub fn plain(id: Id, type_name: ArcStr, data: ArcStr, written_at: Time) -> Entry {
        Entry { id, type_name, data, written_at, details: None }
    }

    #[must_use]
    pub fn with(mut self, status: Status, labels: Labels) -> Entry {
        let details = Details { status, labels };
        self.details = (details != PLAIN).then(|| Arc::new(details));
        self
    }

    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.details.is_none()
    }

    #[inline]
    pub fn status(&self) -> &Status {
        &self.details.as_deref().unwrap_or(&PLAIN).status
    }

    #[inline]
    pub fn labels(&self) -> &Labels {
        &self.details.as_deref().unwrap_or(&PLAIN).labels
    }

    pub fn status_mut(&mut self) -> &mut Status {
        &mut self.details_mut().status
    }

    pub fn labels_mut(&mut self) -> &mut Labels {
        &mut self.details_mut().labels
    }

    fn details_mut(&mut self) -> &mut Details {
        Arc::make_mut(self.details.get_or_insert_with(|| Arc::new(PLAIN.clone())))
    }

    #[inline]
    pub fn state(&self) -> State {
        self.status().state
    }

    pub fn iri(&self) -> Option<&ArcStr> {
        self.labels().graph.as_ref().map(|graph| &graph.iri)
    }

    /// Whether a token's bounds on types and graphs take it in.
    pub fn is_open_to(&self, access: &Access) -> bool {
        access.covers_type(&self.type_name) && self.iri().is_none_or(|iri| access.covers_graph(iri))
    }

    pub(crate) fn fence(&self) -> Option<u64> {
        self.status().claim.as_ref().map(|claim| claim.fence)
    }

    pub(crate) fn runs_again(&self) -> bool {
        self.status().claim.as_ref().is_some_and(|claim| claim.again)
    }

    /// The lanes that it may hold up.
    pub(crate) fn lanes(&self) -> impl Iterator<Item = &ArcStr> {
        self.labels().lane.iter().chain(self.status().claim.iter().flat_map(|claim| &claim.former_lane))
    }

    /// Since when it has waited to be handed out.
    pub(crate) fn ready_since(&self) -> Time {
        self.status().ready_since.max(self.written_at)
    }

    /// Ready, and not hidden by a transaction.
    #[inline]
    pub(crate) fn is_offered(&self) -> bool {
        self.state() == State::Ready && !self.status().locked
    }

    /// In someone's hands, so that it neither expires nor lets its lane move on.
    #[inline]
    pub(crate) fn is_held(&self) -> bool {
        matches!(self.state(), State::Claimed | State::Moving) || self.status().locked
    }

    /// Expiry is done in slices, so an entry can be past its time and not yet removed.
    #[inline]
    pub fn is_expired(&self, now: Time) -> bool {
        self.status().expires_at <= now && !self.is_held()
    }

    pub(crate) fn turn(&self) -> Option<u64> {
        let turn = self.status().turn;
        (turn != Serial::PENDING).then(|| turn.issued().unwrap_or(self.id.0))
    }

    /// The bytes of its data and triples.
    pub(crate) fn content_len(&self) -> usize {
        self.data.len() + self.labels().graph.as_ref().map_or(0, |graph| graph.rdf.len())
    }

    /// Roughly the bytes of memory that it takes.
    #[inline]
    pub fn weight(&self) -> usize {
        size_of::<Entry>() + TEXT_HEADER + self.data.len() + self.details.as_deref().map_or(0, Details::weight)
    }

    pub fn show(&self, now: Now, out: &mut Vec<u8>) {
        self.show_members(now, &mut Object::new(out));
    }

    pub(crate) fn show_members(&self, now: Now, object: &mut Object<'_>) {
        let status = self.status();
        object.word("id", self.id.spelled()).word("type", &self.type_name).raw("data", &self.data);
        if self.is_plain() {
            // Constants are copied without a call.
            object.word("state", "ready").raw("version", "1").time("written_at", now, self.written_at);
        } else {
            object.word("state", status.state.name()).integer("version", status.version);
            self.show_details(now, object.time("written_at", now, self.written_at));
        }
    }

    fn show_details(&self, now: Now, object: &mut Object<'_>) {
        let (status, labels) = (self.status(), self.labels());
        let text = |object: &mut Object<'_>, name, text: &Option<ArcStr>| {
            if let Some(text) = text {
                object.string(name, text);
            }
        };
        let identity = |object: &mut Object<'_>, name, identity: &Option<Identity>| {
            if let Some(identity) = identity {
                object.raw(name, identity.text());
            }
        };
        text(object, "key", &labels.key);
        if status.priority != 0 {
            object.integer("priority", status.priority);
        }
        text(object, "lane", &labels.lane);
        if status.ready_at != Time(0) {
            object.time("ready_at", now, status.ready_at);
        }
        if status.expires_at != Time::NEVER {
            object.time("expires_at", now, status.expires_at);
        }
        if status.attempts > 0 {
            object.integer("attempts", status.attempts);
        }
        if let Some(most) = labels.max_attempts {
            object.integer("max_attempts", most);
        }
        text(object, "error", &status.error);
        identity(object, "from", &labels.from);
        identity(object, "to", &labels.to);
        identity(object, "holder", &status.holder);
        if let Some(claim) = &status.claim {
            object.time("lease_until", now, claim.until);
        }
        text(object, "origin", &labels.origin);
        if let Some(graph) = &labels.graph {
            object.string("graph", &graph.iri).string("rdf", &graph.rdf);
        }
    }
}
