//! Merges the pages of events from several spaces into one reply, and moves a bookmark along. There is no I/O here.

use std::collections::{BTreeSet, VecDeque};

use tupled_model::json::{self, Object, write_string};
use tupled_model::request::Follow;
use tupled_model::response::{Followed, Response};
use tupled_model::time::Now;
use tupled_model::token::Cursor;

use crate::bookmark::Bookmark;
use crate::metadata::SiteId;

const PAGE_BYTES: usize = 16 << 20;

/// One space's changes. Each has its cursor.
pub struct Page {
    pub events: VecDeque<Followed>,
    pub cursor: Cursor,
    pub filter: u32,
}

impl Page {
    /// Makes one of the pages of two parts of a space, as far as both have got. `None` if their histories differ.
    pub fn join(self, other: Page) -> Option<Page> {
        let (one, two) = (self.cursor, other.cursor);
        let listings = one.listing.into_iter().chain(two.listing);
        let listing = listings.reduce(|one, two| (one.0.min(two.0), one.1.min(two.1)));
        let end = Cursor { history: one.history, event: one.event.min(two.event), listing };
        // Changes come first, by their number, and then what is listed, by its id.
        let place = |event: &Followed| match event.kind {
            Some(_) => Some((false, event.cursor?.event)),
            None => Some((true, event.entry.as_ref()?.id.0)),
        };
        let mut events = Vec::from_iter(self.events.into_iter().chain(other.events));
        events.retain(|event| match place(event) {
            Some((false, number)) => number <= end.event,
            Some((true, id)) => listing.is_none_or(|(after, _)| id <= after.0),
            None => false,
        });
        events.sort_by_key(place);
        events.dedup_by_key(|event| place(event));
        for cursor in events.iter_mut().filter_map(|event| event.cursor.as_mut()) {
            cursor.event = cursor.event.min(end.event);
        }
        let filter = self.filter.wrapping_add(other.filter);
        (one.history == two.history).then(|| Page { events: events.into(), cursor: end, filter })
    }
}

/// What one space said.
pub struct Account {
    pub site: SiteId,
    pub name: String,
    /// `None` if its history has run out.
    pub page: Option<Page>,
}

pub struct Merge {
    pub bookmark: Bookmark,
    pub unreachable: BTreeSet<String>,
    pub follow: Follow,
    /// What a `synced` event gives as its space.
    home: String,
    events: Vec<String>,
    bytes: usize,
}

impl Merge {
    pub fn new(bookmark: Bookmark, follow: Follow, home: &str) -> Merge {
        Merge { bookmark, unreachable: BTreeSet::new(), follow, home: home.into(), events: Vec::new(), bytes: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.events.is_empty()
    }

    fn is_full(&self) -> bool {
        self.events.len() >= self.follow.limit || self.bytes > PAGE_BYTES
    }

    /// Takes in a round. What does not fit leaves the bookmark as it was, and so is asked for again.
    pub fn add(&mut self, departed: &[SiteId], accounts: Vec<Account>, now: Now) {
        for site in departed {
            if !self.is_full()
                && let Some(place) = self.bookmark.places.remove(site)
            {
                self.mark("gap", &place.name, now);
            }
        }
        if self.is_full() {
            return;
        }
        let (sites, mut pages, mut broken) =
            (Vec::from_iter(accounts.iter().map(|it| it.site)), Vec::new(), Vec::new());
        for Account { site, name, page } in accounts {
            let place = self.bookmark.places.get(&site).filter(|place| place.cursor.is_some());
            self.bookmark.owes_synced |= self.bookmark.lists && place.is_none();
            match page {
                Some(page) if place.is_some_and(|place| place.filter != page.filter) => {
                    broken.push((site, name, Some(page.filter)))
                }
                // These go first, so that every event's cursor has them.
                Some(page) if page.events.is_empty() => self.move_to(site, &name, page.cursor, page.filter),
                Some(page) => pages.push((site, name, page)),
                None => broken.push((site, name, None)),
            }
        }
        let is_whole = broken.is_empty();
        broken.into_iter().for_each(|(site, name, filter)| self.add_gap(site, &name, filter, now));
        self.add_events(&mut pages, now);
        let is_listing = |site| self.bookmark.places.get(site).is_none_or(|place| place.is_listing());
        if self.bookmark.owes_synced && is_whole && !self.is_full() && !sites.iter().any(is_listing) {
            self.bookmark.owes_synced = false;
            self.mark("synced", &self.home.clone(), now);
        }
    }

    /// With a filter, the history is whole but is now seen through another.
    fn add_gap(&mut self, site: SiteId, name: &str, filter: Option<u32>, now: Now) {
        if self.is_full() {
            return;
        }
        let lists = self.bookmark.lists;
        self.bookmark.owes_synced |= lists;
        let place = self.bookmark.place(site, name);
        place.cursor.take_if(|_| lists || filter.is_none());
        place.filter = filter.unwrap_or_default();
        let name = place.name.clone();
        self.mark("gap", &name, now);
    }

    /// The oldest first, as far as the spaces' clocks tell.
    fn add_events(&mut self, pages: &mut [(SiteId, String, Page)], now: Now) {
        while !self.is_full() {
            let heads = pages.iter_mut().filter(|(.., page)| !page.events.is_empty());
            let Some((site, name, page)) = heads.min_by_key(|(.., page)| page.events[0].at) else { return };
            let Some(event) = page.events.pop_front() else { return };
            let cursor = event.cursor.filter(|_| !page.events.is_empty()).unwrap_or(page.cursor);
            self.move_to(*site, name, cursor, page.filter);
            // The end of one space's listing is not yet the end of all.
            if event.entry.is_some() {
                let (bodies, name) = (self.follow.bodies, self.bookmark.places[site].name.clone());
                self.push(&name, |object| event.render_members(now, bodies, object));
            }
        }
    }

    fn move_to(&mut self, site: SiteId, name: &str, cursor: Cursor, filter: u32) {
        let place = self.bookmark.place(site, name);
        (place.cursor, place.filter) = (Some(cursor.spelled().to_string()), filter);
    }

    /// Moves a space's cursor past changes that were of no interest. One part of several has another filter, and cannot.
    pub fn skip(&mut self, site: SiteId, page: &Page) {
        if let Some(place) = self.bookmark.places.get_mut(&site).filter(|place| place.filter == page.filter) {
            place.cursor = Some(page.cursor.spelled().to_string());
        }
    }

    fn mark(&mut self, event: &str, space: &str, now: Now) {
        let unreachable = (event == "synced").then(|| self.unreachable.clone());
        self.push(space, |object| {
            object.word("event", event).time("at", now, now.time);
            unreachable.iter().for_each(|names| add_unreachable(names, object));
        });
    }

    fn push(&mut self, space: &str, members: impl FnOnce(&mut Object<'_>)) {
        let event = json::written(|out| {
            let mut object = Object::new(out);
            members(&mut object);
            let cursor = self.follow.cursors.then(|| self.bookmark.spelled());
            object.string("space", space).optional("cursor", cursor.as_deref());
        });
        self.bytes += event.len();
        self.events.push(event);
    }

    pub fn finish(self) -> Response {
        Response::json(|out| {
            let mut object = Object::new(out);
            object.array("events", &self.events, |event, out| out.extend_from_slice(event.as_bytes()));
            object.word("cursor", self.bookmark.spelled());
            add_unreachable(&self.unreachable, &mut object);
        })
    }
}

fn add_unreachable(names: &BTreeSet<String>, object: &mut Object<'_>) {
    object.array("unreachable", names, |name, out| write_string(name, out));
}
