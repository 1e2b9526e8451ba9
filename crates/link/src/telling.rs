//! A space's changes as they cross a link to a follower.

use tupled_engine::Space;
use tupled_model::error::refuse;
use tupled_model::event::EventKind;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::response::{Followed, Response};
use tupled_model::time::{Now, Time};
use tupled_model::token::Cursor;

use crate::clocks::{Reading, Since};
use crate::error::Result;
use crate::load::Load;
use crate::merge::Page;
use crate::metadata::SiteId;
use crate::settings::roots;
use crate::site::Site;
use crate::wire::{Answer, Query, Told, malformed};

impl Site {
    /// Unless the query has a cursor, it starts at `since`.
    pub async fn tell_changes(&self, from: SiteId, query: &Query, since: Option<Since>) -> Result<Answer> {
        let (mut call, access) = self.call_of(from, query)?;
        if call.op != Op::Follow {
            return Err(malformed());
        }
        if let Some(since) = since.filter(|_| call.get(Param::After).is_none()) {
            call.set(Param::After, self.with_space(|space| cursor_at(space, since))?.0?.spelled().to_string());
        }
        let mut bounds = query.bounds.clone();
        if roots(call.get(Param::Type).unwrap_or_default()).all(|name| bounds.covers_type(name)) {
            // Routes that differ only in other types show the same.
            bounds.types = None;
        }
        let filter = bounds.digest() as u32;
        let Some(Response::Events(page)) = self.hub.call(call, &access).await? else { return Err(malformed()) };
        let now = self.hub.now();
        let events = page.events.into_iter().map(|event| Told {
            kind: event.kind.map_or(0, |kind| kind as u8),
            at: Reading::of(Now { time: event.at, ..now }),
            entry: event.entry.map(|entry| Load::shown(entry, now)),
            matches: event.matches,
            cursor: event.cursor.unwrap_or(page.cursor).spelled().to_string(),
        });
        Ok(Answer::Events(events.collect(), page.cursor.spelled().to_string(), filter))
    }
}

fn cursor_at(space: &Space, since: Since) -> Result<Cursor> {
    let (history, time) = (space.history(), since.time(space.now()));
    let (mut first, mut end) = (history.kept().start, history.kept().end);
    while first < end {
        let middle = first + (end - first) / 2;
        match history.since(middle).and_then(|mut events| events.next()) {
            Some(event) if event.at < time => first = middle + 1,
            _ => end = middle,
        }
    }
    if first > 0 && first == history.kept().start {
        return Err(refuse!(TooOld, "the history does not go back so far"));
    }
    Ok(Cursor { history: history.id(), event: first, listing: None })
}

pub fn page_of(events: Vec<Told>, cursor: &str, filter: u32, now: Now) -> Result<Page> {
    let events = events.into_iter().map(|told| {
        Ok(Followed {
            kind: EventKind::ALL.into_iter().find(|kind| *kind as u8 == told.kind),
            at: Time(told.at.0.saturating_add_signed(now.skew.saturating_neg())),
            entry: told.entry.map(|load| load.unpack_any(now)).transpose()?,
            matches: told.matches,
            cursor: Some(Cursor::parse(&told.cursor)?),
        })
    });
    Ok(Page { events: events.collect::<Result<_>>()?, cursor: Cursor::parse(cursor)?, filter })
}
