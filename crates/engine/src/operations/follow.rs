//! `follow`. The server keeps nothing for a follower: its whole position is in its cursor.

use std::ops::ControlFlow;

use tupled_model::access::Access;
use tupled_model::entry::Entry;
use tupled_model::error::{Error, refuse};
use tupled_model::event::EventKind;
use tupled_model::request::{Follow, Origin};
use tupled_model::response::{Events, Followed, Response};
use tupled_model::state::States;
use tupled_model::time::Time;
use tupled_model::token::{Cursor, Id};

use super::allowance::PAGE_BYTES;
use crate::draft::Draft;
use crate::halt::{Attempt, Halt};
use crate::history::History;
use crate::search::Sweep;

/// The events of one reply.
struct Page<'a> {
    follow: &'a Follow,
    access: &'a Access,
    events: Vec<Followed>,
    bytes: usize,
    cursor: Cursor,
}

pub(crate) fn follow(draft: &mut Draft, history: &History, follow: &mut Follow, access: &Access) -> Attempt<Response> {
    let cursor = starting_cursor(draft, history, follow)?;
    let mut page = Page { follow, access, events: Vec::new(), bytes: 0, cursor };
    // Replies are worth more than a slice, or a follower would need a round trip for every few events.
    draft.budget.left = draft.budget.left.saturating_mul(8);
    // Changes go first, so that nothing listed is older than an event already sent.
    let outcome = page.add_changes(draft, history).and_then(|()| page.add_current(draft));
    let Page { events, cursor, .. } = page;
    follow.from = Origin::At(cursor);
    if events.is_empty() {
        return outcome.and(Err(Halt::NO_MATCH));
    }
    Ok(Response::Events(Box::new(Events { events, bodies: follow.bodies, cursor })))
}

/// The reply of a follower that has seen every event so far, and found none to its liking.
pub(crate) fn nothing_new(history: &History) -> Response {
    let cursor = Cursor { history: history.id(), event: history.kept().end, listing: None };
    Response::Events(Box::new(Events { events: Vec::new(), bodies: false, cursor }))
}

fn starting_cursor(draft: &Draft, history: &History, follow: &Follow) -> Result<Cursor, Error> {
    let event = match follow.from {
        Origin::At(cursor) if cursor.history == history.id() => return Ok(cursor),
        Origin::At(_) => {
            return Err(refuse!(
                TooOld,
                "the cursor is from another space, or from before this one was dropped, restored or lost changes; start again with current true"
            ));
        }
        Origin::Now => history.kept().end,
        Origin::Start => history.kept().start,
    };
    Ok(Cursor { history: history.id(), event, listing: follow.current.then_some((Id(0), Id(draft.counters.serial))) })
}

impl Page<'_> {
    fn is_full(&self) -> bool {
        self.events.len() == self.follow.limit || self.bytes > PAGE_BYTES
    }

    fn add(&mut self, kind: Option<EventKind>, at: Time, entry: Option<&Entry>, matches: bool) {
        self.bytes += entry.map_or(0, Entry::shown_len);
        let cursor = self.follow.cursors.then_some(self.cursor);
        self.events.push(Followed { kind, at, entry: entry.cloned(), matches, cursor });
    }

    fn add_changes(&mut self, draft: &mut Draft, history: &History) -> Attempt {
        let too_old = || {
            refuse!(
                TooOld,
                "the cursor is older than the history kept; start again with current true, or raise the server's --history"
            )
        };
        let (template, access) = (&self.follow.template, self.access);
        for event in history.since(self.cursor.event).ok_or_else(too_old)? {
            if self.is_full() {
                return Err(Halt::Stalled);
            }
            draft.budget.spend(0)?;
            let mut concerns = |entry: &Entry| -> Attempt<bool> {
                Ok(template.types.matches(entry.type_name())
                    && entry.is_open_to(access)
                    && draft.budget.matches(template, entry)?)
            };
            let shown = match event.before.as_deref() {
                _ if concerns(&event.entry)? => Some((&event.entry, true)),
                Some(before) if concerns(before)? => {
                    Some((if event.entry.is_open_to(access) { &event.entry } else { before }, false))
                }
                _ => None,
            };
            self.cursor.event += 1;
            if let Some((entry, matches)) = shown {
                self.add(Some(event.kind), event.at, Some(entry), matches);
            }
        }
        Ok(())
    }

    fn add_current(&mut self, draft: &mut Draft) -> Attempt {
        let Some((mut after, last)) = self.cursor.listing else { return Ok(()) };
        let (now, sweep) = (
            draft.now().time,
            Sweep {
                template: &self.follow.template,
                access: self.access,
                states: States::Live,
                last,
                newest_first: false,
            },
        );
        let outcome = draft.sweep(&sweep, &mut after, |entry, _| {
            if self.is_full() {
                return Ok(ControlFlow::Break(()));
            }
            self.cursor.listing = Some((entry.id, last));
            self.add(None, now, Some(entry), true);
            Ok(ControlFlow::Continue(()))
        });
        self.cursor.listing = Some((after, last));
        outcome?;
        if !self.is_full() {
            self.cursor.listing = None;
            self.add(None, now, None, true);
        }
        Ok(())
    }
}
