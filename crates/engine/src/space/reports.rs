//! `waiters`, `stats`, and a space's line in `spaces`.

use std::cmp::Reverse;
use std::sync::Arc;

use tupled_model::access::Access;
use tupled_model::entry::State;
use tupled_model::event::EventKind;
use tupled_model::json::{Object, write_string};
use tupled_model::operation::Op;
use tupled_model::request::{Action, Step};
use tupled_model::response::Response;
use tupled_model::template::Template;
use tupled_model::time::Time;
use tupled_model::type_name::is_system;

use super::parts::Space;
use crate::gates::Bearing;
use crate::halt::Attempt;
use crate::search::TypeStore;
use crate::waiters::Waiter;

const MOST_WAITERS: usize = 1000;
const MOST_TYPES: usize = 1000;
const MOST_STEPS: usize = 16;
/// Of the patterns in one report.
const MOST_BYTES: usize = 4 << 20;

impl Space {
    /// Those whose templates reach no further than the token does.
    fn waiters_open_to<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = &'a Waiter> {
        let is_open = |template: &Arc<Template>| {
            template.types.is_open_to(access)
                && template.narrowing.graph.as_ref().is_none_or(|iri| access.covers_graph(iri))
        };
        self.waiters.iter().filter(move |waiter| waiter.templates().next().is_some() && waiter.templates().all(is_open))
    }

    pub(super) fn report_waiters(&self, access: &Access) -> Response {
        let (mut waiters, mut bytes): (Vec<_>, _) = (self.waiters_open_to(access).collect(), 0);
        waiters.sort_unstable_by_key(|waiter| waiter.arrival);
        let shown = waiters.into_iter().take(MOST_WAITERS).take_while(|waiter| {
            bytes += waiter.templates().take(MOST_STEPS).map(|template| template.pattern.text().len()).sum::<usize>();
            bytes += waiter.job.request.condition.as_ref().map_or(0, |text| text.len());
            bytes < MOST_BYTES
        });
        Response::json(|out| {
            _ = Object::new(out).array("waiters", shown, |waiter, out| self.show_waiter(waiter, access, out))
        })
    }

    fn show_waiter(&self, waiter: &Waiter, access: &Access, out: &mut Vec<u8>) {
        let request = &waiter.job.request;
        let mut shown = Object::new(out);
        shown.word("op", request.op.name());
        if let Action::Atomic(steps) = &request.action {
            let searches = steps.iter().filter_map(|step| Some((step, step.template()?)));
            shown.array("steps", searches.take(MOST_STEPS), |(step, template), out| {
                let mut shown = Object::new(out);
                template.render_members(shown.word("op", step.name()));
                if let Step::Fetch(fetch) = step {
                    shown.optional_raw("as", fetch.caller.as_ref().map(|caller| caller.text()));
                    if fetch.min > 1 {
                        shown.integer("min", fetch.min);
                    }
                }
            });
        } else {
            waiter.templates().for_each(|template| template.render_members(&mut shown));
        }
        // It may name any graph.
        shown.optional("where", request.condition.as_deref().filter(|_| access.graphs.is_empty()));
        shown.optional_raw("as", request.identity.as_ref().map(|identity| identity.text()));
        if let Some(fetch) = request.action.fetch() {
            shown.optional("reader", fetch.reader.as_deref());
            if fetch.min > 1 {
                shown.integer("min", fetch.min);
            }
        }
        shown.time("since", self.now(), waiter.since);
        let until = waiter.layers_until.unwrap_or(waiter.until);
        if until != Time::NEVER {
            shown.time("until", self.now(), until);
        }
    }

    /// Running totals know nothing of graph IRIs, so a token that is bound to some is shown none.
    fn types_open_to<'a>(&'a self, access: &'a Access) -> impl Iterator<Item = &'a TypeStore> {
        self.draft.store().types().filter(|own| !access.bounds_entries() && access.covers_type(&own.name))
    }

    /// The configuration and the largest of the others, in order of name.
    fn types_shown_to<'a>(&'a self, access: &'a Access) -> Vec<&'a TypeStore> {
        let mut types: Vec<_> = self.types_open_to(access).collect();
        if types.len() > MOST_TYPES {
            let rank = |own: &&'a TypeStore| (!is_system(&own.name), Reverse(own.entries.len()), own.name.as_str());
            types.select_nth_unstable_by_key(MOST_TYPES, rank);
            types.truncate(MOST_TYPES);
            types.sort_unstable_by_key(|own| own.name.as_str());
        }
        types
    }

    /// Entries and bytes that the token may read; `None` if, for all it may know, nobody has written here.
    /// Configuration takes bytes, but is not counted among the entries, as it is not by `count *`.
    pub fn size_for(&self, access: &Access) -> Option<(usize, usize)> {
        let size = self.types_open_to(access).fold((0, 0), |(entries, bytes), own| {
            (entries + if is_system(&own.name) { 0 } else { own.entries.len() }, bytes + own.entries.bytes)
        });
        (size != (0, 0) || (self.history.kept().end > 0 && access.types.is_empty())).then_some(size)
    }

    /// For each type that is shown: how many of its ready entries the limits hold back, and since when the oldest other has waited.
    fn survey(&mut self, access: &Access) -> Attempt<Vec<(usize, Option<Time>)>> {
        let (store, mut figures, mut gated) = (self.draft.store(), Vec::new(), Vec::new());
        for own in self.types_shown_to(access) {
            let template = store.gates().map(|_| Template::parse(&format!("={}", own.name), "{}", &self.draft.limits));
            let template = template.transpose()?.filter(|template| store.bearing_on(&template.types) != Bearing::Free);
            gated.extend(template.map(|template| (figures.len(), Arc::new(template))));
            figures.push((0, store.oldest_ready(own).map(|oldest| oldest.ready_since())));
        }
        for (position, template) in gated {
            let (held_back, first) = self.draft.survey(&template)?;
            figures[position] = (held_back, first.and_then(|id| self.get(id)).map(|first| first.ready_since()));
        }
        Ok(figures)
    }

    pub(super) fn report_stats(&mut self, access: &Access) -> Attempt<Response> {
        let figures = self.survey(access)?;
        let is_open = |name: &str| !access.bounds_entries() && access.covers_type(name);
        let records = self.draft.contents().records().into_iter().flat_map(|records| records.types());
        let ((entries, bytes), now) = (self.size_for(access).unwrap_or_default(), self.now());
        let followers = self.waiters_open_to(access).filter(|waiter| waiter.job.request.op == Op::Follow).count();
        let sees_all = access.types.is_empty() && !access.bounds_entries();
        let of_whole_space = |figure: u64| if sees_all { figure } else { 0 };
        let measured = || self.timings.types.iter().filter(|own| is_open(&own.name));
        let mut by_state = [0; State::ALL.len()];
        let open = self.types_open_to(access).chain(records.filter(|own| is_open(&own.name)));
        for own in open.filter(|own| !is_system(&own.name)) {
            by_state.iter_mut().zip(own.entries.by_state).for_each(|(total, count)| *total += count);
        }
        Ok(Response::json(|out| {
            let mut stats = Object::new(out);
            stats
                .word("space", self.name())
                .time("now", now, now.time)
                .integer("entries", entries)
                .integer("bytes", bytes);
            stats.integer("waiters", self.waiters_open_to(access).count() - followers).integer("followers", followers);
            stats.integer("transactions", of_whole_space(self.transactions.len() as u64));
            stats.integer("history_bytes", of_whole_space(self.history.bytes() as u64));
            show_states(&mut stats, "states", by_state);
            stats.integer("held_back", figures.iter().map(|(held_back, _)| held_back).sum::<usize>());
            show_states(&mut stats, "records", by_state);
            stats.integer("records_shed", of_whole_space(self.records_shed));
            let mut events = stats.object("events");
            for (at, kind) in EventKind::ALL.into_iter().enumerate() {
                let total: u64 =
                    if sees_all { self.history.totals[at] } else { measured().map(|own| own.events[at]).sum() };
                events.integer(kind.name(), total);
            }
            drop(events);
            stats.array("events_by_type", measured(), |own, out| {
                let mut shown = Object::new(out);
                let mut events = shown.word("type", &own.name).object("events");
                let happened = EventKind::ALL.into_iter().zip(own.events).filter(|(_, total)| *total > 0);
                happened.for_each(|(kind, total)| _ = events.integer(kind.name(), total));
            });
            stats.integer("type_count", self.types_open_to(access).filter(|own| !is_system(&own.name)).count());
            stats.array(
                "types",
                self.types_shown_to(access).into_iter().zip(figures),
                |(own, (held_back, oldest)), out| {
                    let mut shown = Object::new(out);
                    show_states(
                        shown.word("type", &own.name).integer("entries", own.entries.len()),
                        "states",
                        own.entries.by_state,
                    );
                    shown.integer("held_back", held_back);
                    if let Some(oldest) = oldest {
                        shown.time("oldest_ready_at", now, oldest);
                    }
                    shown.array("indexes", own.entries.index_names(), |name, out| write_string(&name, out));
                },
            );
            let gates = self.draft.store().gates().filter(|_| is_open("sys.limit"));
            let uses = gates.into_iter().flat_map(|gates| gates.use_by_limit(now.time));
            stats.array("limits", uses, |(name, (running, handed_out)), out| {
                Object::new(out).string("name", name).integer("running", running).integer("handed_out", handed_out);
            });
            stats.array("timings", measured().filter(|own| own.has_times()), |own, out| own.render(out));
        }))
    }
}

/// `name` is `states` for those of live entries, or `records`.
fn show_states(within: &mut Object<'_>, name: &'static str, counts: [usize; State::ALL.len()]) {
    let mut states = within.object(name);
    let shown = State::ALL.into_iter().zip(counts).filter(|(state, _)| state.is_record() == (name == "records"));
    shown.for_each(|(state, count)| _ = states.integer(state.name(), count));
}
