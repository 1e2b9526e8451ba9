//! The source's side of a hand-off.

use std::collections::{BTreeMap, BTreeSet};

use arcstr::ArcStr;
use tupled_engine::Space;
use tupled_model::entry::{Entry, State, Text};
use tupled_model::event::EventKind;
use tupled_model::token::Id;

use super::parcel::{
    Attachment, MOST_UNSETTLED, OFFER_BYTES, Offer, Parcel, Purpose, Trip, UNNUMBERED, Verdict, Verdicts, with_names,
};
use crate::clocks::Reading;
use crate::entries;
use crate::metadata::{self, SiteId};

/// All that matters in it is also in the moving entries themselves.
pub struct Outbox {
    site: SiteId,
    queues: BTreeMap<SiteId, Queue>,
}

#[derive(Default)]
struct Queue {
    unsettled: BTreeMap<u64, Id>,
    /// The highest number offered since the last rewind.
    offered: u64,
    /// The highest number that was forwarded or handed over.
    last_pushed: u64,
    /// Entries written for the destination that it has put off, or that are behind those or a full line.
    unnumbered: BTreeSet<Id>,
    /// The unsettled numbers that must stay in order.
    ordered: BTreeSet<u64>,
    /// One of those has been put off, so the rest will be too.
    is_put_off: bool,
}

impl Queue {
    fn add(&mut self, trip: Trip, id: Id) {
        if trip.number == UNNUMBERED {
            self.unnumbered.insert(id);
            return;
        }
        self.unsettled.insert(trip.number, id);
        self.ordered.extend(trip.purpose.keeps_order().then_some(trip.number));
        if matches!(trip.purpose, Purpose::Forward { .. } | Purpose::Leave) {
            self.last_pushed = self.last_pushed.max(trip.number);
        }
    }

    fn len(&self) -> usize {
        self.unsettled.len() + self.unnumbered.len()
    }

    fn set_trip(&mut self, space: &mut Space, mut entry: Entry, trip: Trip) {
        self.add(trip, entry.id);
        let Attachment { via, key, lane, authority, .. } = Attachment::of(&entry);
        let mut attachment = Attachment { via, trip: Some(trip), ..Attachment::default() };
        if trip.is_write() {
            attachment.authority = authority;
            attachment.key = entry.key().map(String::from).or(key);
            attachment.lane = entry.lane().map(String::from).or(lane);
            if entry.key().or(entry.lane()).is_some() {
                entry = entry.with_text(Text { key: None, lane: None, ..entry.text() });
            }
        }
        entries::start_move(space, entry, attachment.text());
    }

    fn number_waiting(&mut self, space: &mut Space) {
        while !self.is_put_off
            && self.unsettled.len() < MOST_UNSETTLED
            && let Some(id) = self.unnumbered.pop_first()
        {
            if let Some((entry, trip)) = moving(space, id) {
                let (number, leads) = (space.issue_number(), self.ordered.is_empty());
                self.set_trip(space, entry, Trip { number, leads, ..trip });
            }
        }
    }
}

/// What came of some verdicts.
#[derive(Default)]
pub struct Settled {
    /// The type of each entry that has arrived.
    pub delivered: Vec<ArcStr>,
    /// Entries that are back, and why.
    pub returned: Vec<(Id, Verdict)>,
}

impl Outbox {
    pub fn recover(site: SiteId, space: &mut Space) -> Outbox {
        let mut outbox = Outbox { site, queues: BTreeMap::new() };
        outbox.adopt(space);
        outbox
    }

    /// Takes on every moving entry that it does not know of.
    pub fn adopt(&mut self, space: &mut Space) {
        for entry in metadata::entries(space, "*", Some(State::Moving)) {
            if let Some(trip) = Attachment::of(&entry).trip {
                self.queues.entry(trip.to).or_default().add(trip, entry.id);
            }
        }
    }

    /// Each space that has been sent anything, and how many entries are on their way to it.
    pub fn loads(&self) -> impl Iterator<Item = (SiteId, usize)> {
        self.queues.iter().map(|(to, queue)| (*to, queue.len()))
    }

    pub fn load(&self, to: SiteId) -> usize {
        self.queues.get(&to).map_or(0, Queue::len)
    }

    /// Whether something forwarded is still unsettled. Searches alone could keep the load above zero for ever.
    pub fn is_pushing(&self, to: SiteId) -> bool {
        self.queues.get(&to).is_some_and(|queue| queue.unsettled.range(..=queue.last_pushed).next().is_some())
    }

    pub fn awaits_verdict(&self, to: SiteId) -> bool {
        self.queues.get(&to).is_some_and(|queue| queue.unsettled.range(..=queue.offered).next().is_some())
    }

    /// The entries that may be at their destination as well as here.
    pub fn unsettled(&self, to: SiteId) -> impl Iterator<Item = Id> {
        self.queues.get(&to).into_iter().flat_map(|queue| queue.unsettled.values().copied())
    }

    /// The entries that [`Outbox::offer`] has yet to give.
    pub fn unoffered(&self, to: SiteId) -> impl Iterator<Item = Id> {
        self.queues.get(&to).into_iter().flat_map(|queue| queue.unsettled.range(queue.offered + 1..).map(|(_, id)| *id))
    }

    /// Step 1. Says whether the entry was free to go.
    pub fn depart(&mut self, space: &mut Space, id: Id, to: SiteId, purpose: Purpose) -> bool {
        let queue = self.queues.entry(to).or_default();
        let Some(entry) = space.get(id).filter(|entry| !entry.is_held() && !space.is_in_flow(entry)).cloned() else {
            return false;
        };
        if queue.unsettled.len() >= MOST_UNSETTLED {
            return false;
        }
        let (number, dead, leads) = (space.issue_number(), entry.state() == State::Dead, queue.ordered.is_empty());
        queue.set_trip(space, entry, Trip { to, number, purpose, dead, leads });
        true
    }

    /// Step 1 for an entry that has just been written for another space. It does not overtake any that wait.
    pub fn post(&mut self, space: &mut Space, id: Id) {
        let Some((_, trip)) = moving(space, id).filter(|(_, trip)| trip.number == UNNUMBERED) else { return };
        let queue = self.queues.entry(trip.to).or_default();
        queue.add(trip, id);
        if queue.unnumbered.len() == 1 {
            queue.number_waiting(space);
        }
    }

    /// Has the written entries that wait join the line, as far as there is room.
    pub fn resume(&mut self, space: &mut Space) {
        self.queues.values_mut().for_each(|queue| queue.number_waiting(space));
    }

    /// The next hand-off to send, and those after it that can `go_along`. With none, the offer still lets the destination
    /// forget the old ones.
    pub fn offer(&mut self, space: &Space, to: SiteId, go_along: impl Fn(&Entry) -> bool) -> Option<Offer> {
        let queue = self.queues.get_mut(&to)?;
        let floor = queue.unsettled.keys().next().copied().unwrap_or(queue.offered + 1);
        let mut after = queue.unsettled.range(..=queue.offered).next_back().map_or(0, |(number, _)| *number);
        let (mut parcels, mut bytes) = (Vec::new(), 0);
        for (&number, &id) in queue.unsettled.range(queue.offered + 1..) {
            let Some(entry) = space.get(id).filter(|entry| entry.state() == State::Moving) else { continue };
            let Attachment { trip: Some(Trip { purpose, leads, .. }), authority, .. } = Attachment::of(entry) else {
                continue;
            };
            let entry = space.carrying_inputs(entry);
            if bytes > 0 && (bytes + entry.weight() > 2 * OFFER_BYTES || !go_along(&entry)) {
                break;
            }
            bytes += entry.weight();
            let load = Some(Parcel::load(&entry, self.site, space.now()));
            parcels.push(Parcel { number, after, purpose, leads, authority, id: id.0, load });
            after = number;
        }
        queue.offered = queue.offered.max(after);
        Some(Offer { floor, sent_at: Reading::of(space.now()), parcels, authority: Default::default() })
    }

    /// Has everything unsettled offered again, because it or its verdict may have been lost.
    pub fn rewind(&mut self, to: SiteId) {
        if let Some(queue) = self.queues.get_mut(&to)
            && let Some(first) = queue.unsettled.keys().next()
        {
            queue.offered = first - 1;
        }
    }

    /// Step 3. `name` is what people call the destination.
    pub fn settle(&mut self, space: &mut Space, to: SiteId, name: &str, verdicts: Verdicts) -> Settled {
        let mut settled = Settled::default();
        let Some(queue) = self.queues.get_mut(&to) else { return settled };
        for (number, verdict) in verdicts {
            queue.is_put_off |= queue.ordered.remove(&number) && matches!(verdict, Verdict::Deferred(_));
            let Some((entry, trip)) = queue.unsettled.remove(&number).and_then(|id| moving(space, id)) else {
                continue;
            };
            let cause_of_death = match (&verdict, trip.purpose) {
                (Verdict::Accepted, _) => {
                    entries::finish_move(space, entry.id, name);
                    settled.delivered.push(entry.type_name().clone());
                    continue;
                }
                (Verdict::Deferred(_), Purpose::Write { .. }) => {
                    queue.set_trip(space, entry, Trip { number: UNNUMBERED, ..trip });
                    continue;
                }
                (Verdict::Refused(reason), Purpose::Forward { .. } | Purpose::Write { .. }) => {
                    Some(format!("{name} refused it: {reason:.300}"))
                }
                (Verdict::Forgotten, _) => Some(format!(
                    "it was on its way to {name} when the backup was made, and probably arrived; delete it, or retry it"
                )),
                _ => None,
            };
            if !trip.is_write() {
                settled.returned.push((entry.id, verdict));
            }
            take_back(space, entry, trip, cause_of_death);
        }
        queue.is_put_off &= !queue.ordered.is_empty();
        settled
    }

    /// Settles everything on its way to a space that will never give a verdict, and says how much that was.
    pub fn abandon(&mut self, space: &mut Space, to: SiteId, reclaim: bool) -> usize {
        let queue = self.queues.remove(&to).unwrap_or_default();
        for id in queue.unsettled.values().chain(&queue.unnumbered) {
            match moving(space, *id) {
                Some((entry, trip)) if reclaim => take_back(space, entry, trip, None),
                _ => entries::remove(space, *id, EventKind::Deleted),
            }
        }
        queue.len()
    }
}

fn moving(space: &Space, id: Id) -> Option<(Entry, Trip)> {
    let entry = space.get(id).filter(|entry| entry.state() == State::Moving)?;
    Some((entry.clone(), Attachment::of(entry).trip?))
}

fn take_back(space: &mut Space, entry: Entry, trip: Trip, mut cause_of_death: Option<String>) {
    let Attachment { via, key, lane, authority, .. } = Attachment::of(&entry);
    // A write that was refused keeps its destination, for `retry`.
    let again = (trip.is_write() && cause_of_death.is_some()).then_some(Trip { number: UNNUMBERED, ..trip });
    let attachment =
        Attachment { via, trip: again, key: again.and(key.clone()), lane: None, authority: again.and(authority) };
    let mut entry = with_names(&entry, None, lane.as_deref());
    if let Some(key) = key {
        let keyed = with_names(&entry, Some(&key), None);
        if entries::has_no_rival(space, &keyed) {
            entry = keyed;
        } else {
            let cause = cause_of_death.as_deref().unwrap_or("it was not delivered");
            cause_of_death = Some(format!("{cause}; it does not hold its key {key:?}, which is in use here"));
        }
    }
    let death = (trip.dead || cause_of_death.is_some()).then(|| cause_of_death.map(Into::into));
    let attachment = (again.is_some() || !attachment.via.is_empty()).then(|| attachment.text());
    entries::undo_move(space, entry, attachment, death);
}
