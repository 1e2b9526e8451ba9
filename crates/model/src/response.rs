//! What a request gives. It refers to entries and copies none of their text.

use crate::entry::{Entry, State};
use crate::error::Error;
use crate::event::EventKind;
use crate::time::Time;
use crate::token::{ClaimToken, Cursor, Id, TxnToken};

/// `None` is *no match*.
pub type Reply = Result<Option<Response>, Error>;

#[derive(Clone, Debug)]
pub enum Response {
    Ok,
    /// An `ack` whose entry was replaced during the claim, and stays.
    Again,
    Written(Written),
    /// An imported entry that had already expired.
    Expired,
    Entry(Entry),
    Taken(Entry),
    /// With the id of the space's history, which is part of the claim's token.
    Claimed(Entry, u64),
    /// The entries of a call with `limit`, or the results of steps.
    Many(Vec<Response>),
    LeaseUntil(Time),
    State(State),
    Txn(TxnToken),
    Page(Box<Page>),
    Count(Box<Count>),
    Events(Box<Events>),
    /// What nothing but the caller looks into: a report, a query's results, or another server's answer.
    Json(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Written {
    pub id: Id,
    pub version: u64,
    pub graph: Option<arcstr::ArcStr>,
    pub effect: Effect,
}

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Stored = 0,
    /// By a rule.
    Consumed = 1,
    /// The entry that had the key was left as it was.
    Kept = 2,
    KeptDead = 3,
    KeptDone = 4,
}

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub entries: Vec<Response>,
    /// With a scope, the name of the space that has each entry.
    pub spaces: Vec<arcstr::ArcStr>,
    pub next: Option<String>,
    pub bodies: bool,
    /// The linked spaces that did not answer, if any were asked.
    pub unreachable: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct Count {
    pub count: usize,
    /// Each value as JSON, with how many entries have it.
    pub groups: Option<Vec<(Option<Box<str>>, usize)>>,
    pub unreachable: Option<Vec<String>>,
}

#[derive(Clone, Debug)]
pub struct Events {
    pub events: Vec<Followed>,
    pub bodies: bool,
    pub cursor: Cursor,
}

#[derive(Clone, Debug)]
pub struct Followed {
    /// `None` for an entry that was already there, or with no entry, for the end of those.
    pub kind: Option<EventKind>,
    pub at: Time,
    pub entry: Option<Entry>,
    pub matches: bool,
    pub cursor: Option<Cursor>,
}

impl Followed {
    pub fn name(&self) -> &'static str {
        self.kind.map_or(if self.entry.is_some() { "current" } else { "synced" }, EventKind::name)
    }
}

impl Response {
    /// JSON that `write` makes.
    pub fn json(write: impl FnOnce(&mut Vec<u8>)) -> Response {
        Response::Json(crate::json::written(write))
    }

    pub fn count(count: usize) -> Response {
        Response::Count(Box::new(Count { count, ..Count::default() }))
    }

    /// The entry, if it is one.
    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Response::Entry(entry) | Response::Taken(entry) | Response::Claimed(entry, _) => Some(entry),
            _ => None,
        }
    }

    pub fn claim(&self) -> Option<ClaimToken> {
        let Response::Claimed(entry, history) = self else { return None };
        Some(ClaimToken { id: entry.id, fence: entry.fence()?, history: *history })
    }

    /// Visits itself, or each result in it.
    #[inline]
    pub fn for_each<'a>(&'a self, visit: &mut impl FnMut(&'a Response)) {
        match self {
            Response::Many(parts) => parts.iter().for_each(|part| part.for_each(visit)),
            _ => visit(self),
        }
    }

    /// Roughly the bytes of its JSON.
    #[inline]
    pub fn shown_len(&self) -> usize {
        match self {
            Response::Entry(entry) | Response::Taken(entry) | Response::Claimed(entry, _) => entry.shown_len(),
            Response::Many(parts) => parts.iter().map(Response::shown_len).sum(),
            Response::Page(page) => page.entries.iter().map(Response::shown_len).sum(),
            Response::Events(page) => {
                page.events.iter().filter_map(|event| event.entry.as_ref()).map(Entry::shown_len).sum()
            }
            Response::Count(count) => {
                count.groups.iter().flatten().map(|(value, _)| 32 + value.as_deref().map_or(0, str::len)).sum()
            }
            Response::Json(json) => json.len(),
            _ => 32,
        }
    }

    /// Every entry in it, for a layer that changes how they are shown.
    pub fn entries_mut(&mut self) -> Vec<&mut Entry> {
        match self {
            Response::Entry(entry) | Response::Taken(entry) | Response::Claimed(entry, _) => vec![entry],
            Response::Many(parts) => parts.iter_mut().flat_map(Response::entries_mut).collect(),
            Response::Page(page) => page.entries.iter_mut().flat_map(Response::entries_mut).collect(),
            Response::Events(page) => page.events.iter_mut().filter_map(|event| event.entry.as_mut()).collect(),
            _ => Vec::new(),
        }
    }
}
