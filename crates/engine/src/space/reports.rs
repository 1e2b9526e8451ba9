//! `waiters`, `stats`, and a space's line in `spaces`.

use super::waiters::Waiter;
use super::{Attempt, Space};
use crate::access::Access;
use crate::entry::State;
use crate::history::EventKind;
use crate::json::{Object, write_string};
use crate::operation::Op;
use crate::request::Action;
use crate::store::Shelf;
use crate::time::Time;

const MOST_WAITERS: usize = 1000;
const MOST_TYPES: usize = 1000;
const MOST_STEPS: usize = 16;

impl Space {
    /// Those whose templates reach no further than the token does.
    fn waiters_open_to<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = &'a Waiter> {
        self.waiters.iter().filter(move |waiter| {
            let open = |template: &std::sync::Arc<crate::template::Template>| {
                template.types.is_open_to(access)
                    && template.narrowing.graph.as_ref().is_none_or(|iri| access.covers_graph(iri))
            };
            waiter.templates().next().is_some() && waiter.templates().all(open)
        })
    }

    pub(super) fn report_waiters(&self, access: &Access, out: &mut Vec<u8>) -> Attempt {
        let mut waiters: Vec<_> = self.waiters_open_to(access).collect();
        waiters.sort_unstable_by_key(|waiter| waiter.arrival);
        Object::new(out)
            .array("waiters", waiters.into_iter().take(MOST_WAITERS), |waiter, out| self.show_waiter(waiter, out));
        Ok(())
    }

    fn show_waiter(&self, waiter: &Waiter, out: &mut Vec<u8>) {
        let request = &waiter.request;
        let mut shown = Object::new(out);
        shown.word("op", request.op.name());
        if let Action::Atomic(steps) = &request.action {
            let searches = steps.iter().filter_map(|step| Some((step.name(), step.template()?)));
            shown.array("steps", searches.take(MOST_STEPS), |(name, template), out| {
                template.show_members(Object::new(out).word("op", name))
            });
        } else {
            waiter.templates().for_each(|template| template.show_members(&mut shown));
        }
        if let Some(identity) = &request.identity {
            shown.raw("as", identity.text());
        }
        if let Some(fetch) = request.action.fetch() {
            fetch.reader.iter().for_each(|reader| _ = shown.string("reader", reader));
            if fetch.min > 1 {
                shown.integer("min", fetch.min);
            }
        }
        shown.time("since", self.now, waiter.since);
        if waiter.until != Time::NEVER {
            shown.time("until", self.now, waiter.until);
        }
    }

    /// Running totals know nothing of graph IRIs, so a token that is bound to some is shown none.
    fn shelves_open_to<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = &'a Shelf> {
        self.store.shelves().filter(|shelf| access.graphs.is_empty() && access.covers_type(&shelf.name))
    }

    /// Entries and bytes that the token may read; `None` if, for all it may know, nobody has written here.
    pub fn size_for(&self, access: &Access) -> Option<(usize, usize)> {
        let size = self
            .shelves_open_to(access)
            .fold((0, 0), |(entries, bytes), shelf| (entries + shelf.len(), bytes + shelf.bytes));
        (size.0 > 0 || (self.history.next > 0 && access.types.is_empty())).then_some(size)
    }

    pub(super) fn report_stats(&self, access: &Access, out: &mut Vec<u8>) -> Attempt {
        let (entries, bytes) = self.size_for(access).unwrap_or_default();
        let followers = self.waiters_open_to(access).filter(|waiter| waiter.request.op == Op::Follow).count();
        let of_whole_space = |figure: u64| if access.types.is_empty() && access.graphs.is_empty() { figure } else { 0 };
        let mut stats = Object::new(out);
        stats
            .word("space", &self.name)
            .time("now", self.now, self.now.time)
            .integer("entries", entries)
            .integer("bytes", bytes);
        stats.integer("waiters", self.waiters_open_to(access).count() - followers).integer("followers", followers);
        stats
            .integer("transactions", of_whole_space(self.transactions.len() as u64))
            .integer("history_bytes", of_whole_space(self.history.bytes as u64));
        show_states(&mut stats, |state| self.shelves_open_to(access).map(|shelf| shelf.by_state[state as usize]).sum());
        let mut events = stats.object("events");
        EventKind::ALL
            .into_iter()
            .zip(self.history.totals)
            .for_each(|(kind, total)| _ = events.integer(kind.name(), of_whole_space(total)));
        drop(events);
        stats.array("types", self.shelves_open_to(access).take(MOST_TYPES), |shelf, out| {
            let mut shown = Object::new(out);
            shown.word("type", &shelf.name).integer("entries", shelf.len());
            show_states(&mut shown, |state| shelf.by_state[state as usize]);
            if let Some(oldest) = self.store.oldest_ready(shelf) {
                shown.time("oldest_ready_at", self.now, oldest.ready_since());
            }
            shown.array("indexes", shelf.index_names(), |name, out| write_string(&name, out));
        });
        Ok(())
    }
}

fn show_states(within: &mut Object<'_>, count: impl Fn(State) -> usize) {
    let mut states = within.object("states");
    State::ALL.into_iter().for_each(|state| _ = states.integer(state.name(), count(state)));
}
