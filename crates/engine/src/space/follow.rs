//! `follow`. The server keeps nothing for a follower: its whole position is in its cursor.

use std::ops::ControlFlow;

use super::{Attempt, Halt, PAGE_BYTES, Space};
use crate::access::Access;
use crate::entry::Entry;
use crate::error::{Error, refuse};
use crate::json::Object;
use crate::request::{Follow, Origin};
use crate::store::Sweep;
use crate::time::{Now, Time};
use crate::token::{Cursor, Id};

/// The events of one reply.
struct Page<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    count: usize,
    limit: usize,
    cursors: bool,
    now: Now,
}

impl<'a> Page<'a> {
    fn open(follow: &Follow, now: Now, out: &'a mut Vec<u8>) -> Page<'a> {
        out.extend_from_slice(br#"{"events":["#);
        Page { start: out.len(), out, count: 0, limit: follow.limit, cursors: follow.cursors, now }
    }

    fn is_full(&self) -> bool {
        self.count == self.limit || self.out.len() - self.start > PAGE_BYTES
    }

    fn add(&mut self, name: &str, at: Time, entry: Option<&Entry>, matches: bool, cursor: Cursor) {
        self.out.extend((self.count > 0).then_some(b','));
        self.count += 1;
        let mut event = Object::new(self.out);
        event.word("event", name).time("at", self.now, at);
        if let Some(entry) = entry {
            entry.show(self.now, event.member("entry"));
        }
        if !matches {
            event.raw("matches", "false");
        }
        if self.cursors {
            event.word("cursor", cursor.spelled());
        }
    }

    fn close(self, cursor: Cursor) {
        self.out.extend_from_slice(br#"],"cursor":""#);
        self.out.extend_from_slice(cursor.spelled().as_ref());
        self.out.extend_from_slice(br#""}"#);
    }
}

impl Space {
    pub(super) fn follow(&mut self, follow: &mut Follow, access: &Access, out: &mut Vec<u8>) -> Attempt {
        let mut cursor = self.starting_cursor(follow)?;
        let mut page = Page::open(follow, self.now, out);
        // Changes go first, so that nothing listed is older than an event already sent.
        let outcome = self
            .add_changes(follow, access, &mut cursor, &mut page)
            .and_then(|()| self.add_current(follow, access, &mut cursor, &mut page));
        follow.from = Origin::At(cursor);
        if page.count == 0 {
            return outcome.and(Err(Halt::NoMatch));
        }
        page.close(cursor);
        Ok(())
    }

    /// The reply of a follower that has seen every event so far, and found none to its liking.
    pub(super) fn nothing_new(&self, follow: &Follow, out: &mut Vec<u8>) {
        Page::open(follow, self.now, out).close(Cursor {
            history: self.history.id,
            event: self.history.next,
            listing: None,
        });
    }

    fn starting_cursor(&mut self, follow: &Follow) -> Result<Cursor, Error> {
        let event = match follow.from {
            Origin::At(cursor) if cursor.history == self.history.id => return Ok(cursor),
            Origin::At(_) => {
                return Err(refuse!(
                    TooOld,
                    "the cursor is from another space, or from before this one was dropped, restored or lost changes; start again with current true"
                ));
            }
            Origin::Now => self.history.next,
            Origin::Start => self.history.kept().start,
        };
        if !self.log.followed {
            // A cursor must outlive a restart even in a space that nobody has written to, which then takes room.
            if let Some(shortage) = self.shortage.as_ref().filter(|_| self.holds_nothing()) {
                return Err(shortage.clone());
            }
            (self.log.followed, self.log.counters_due) = (true, true);
        }
        Ok(Cursor { history: self.history.id, event, listing: follow.current.then_some((Id(0), Id(self.serial))) })
    }

    fn add_changes(&mut self, follow: &Follow, access: &Access, cursor: &mut Cursor, page: &mut Page<'_>) -> Attempt {
        let too_old = || {
            refuse!(
                TooOld,
                "the cursor is older than the history kept; start again with current true, or raise the server's --history"
            )
        };
        // Replies are worth more than a slice, or a follower would need a round trip for every few events.
        self.store.budget.0 = self.store.budget.0.saturating_mul(8);
        for event in self.history.since(cursor.event).ok_or_else(too_old)? {
            if page.is_full() {
                return Err(Halt::Stalled);
            }
            self.store.budget.spend(&event.entry)?;
            cursor.event += 1;
            let concerns = |entry: &Entry| follow.template.matches(entry) && entry.is_open_to(access);
            if concerns(&event.entry) {
                page.add(event.kind.name(), event.at, Some(&event.entry), true, *cursor);
            } else if let Some(before) = event.before.as_deref().filter(|before| concerns(before)) {
                let shown = if event.entry.is_open_to(access) { &event.entry } else { before };
                page.add(event.kind.name(), event.at, Some(shown), false, *cursor);
            }
        }
        Ok(())
    }

    fn add_current(&mut self, follow: &Follow, access: &Access, cursor: &mut Cursor, page: &mut Page<'_>) -> Attempt {
        let Some((mut after, last)) = cursor.listing else { return Ok(()) };
        let (now, at) = (self.now.time, *cursor);
        let outcome =
            self.store.sweep(&Sweep { template: &follow.template, access, state: None, last }, &mut after, |entry| {
                if page.is_full() {
                    return ControlFlow::Break(());
                }
                page.add("current", now, Some(entry), true, Cursor { listing: Some((entry.id, last)), ..at });
                ControlFlow::Continue(())
            });
        cursor.listing = Some((after, last));
        outcome?;
        if !page.is_full() {
            cursor.listing = None;
            page.add("synced", now, None, true, *cursor);
        }
        Ok(())
    }
}
