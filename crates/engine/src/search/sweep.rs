//! Walks every match of a template in slices: by id for `list`, `count` and their kin, and by position for readers.

use std::ops::ControlFlow;

use tupled_model::access::Access;
use tupled_model::entry::{Entry, State};
use tupled_model::state::States;
use tupled_model::template::Template;
use tupled_model::time::Time;
use tupled_model::token::Id;

use super::collection::Lookups;
use super::store::Store;
use crate::budget::Budget;
use crate::halt::Stalled;
use crate::ranks::{Posting, Rank, Union};

/// A posting list up to this long is sorted by id afresh in each slice. A longer one means that
/// matches are common enough to find by walking.
const SORTABLE: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Sweep<'a> {
    pub template: &'a Template,
    pub access: &'a Access,
    pub states: States,
    /// Entries written later are left out, so that the sweep ends however fast they come.
    pub last: Id,
    pub newest_first: bool,
}

impl Sweep<'_> {
    #[inline]
    pub fn wants(&self, entry: &Entry, now: Time, budget: &mut Budget) -> Result<bool, Stalled> {
        Ok(self.states.has(entry.state())
            && !entry.is_expired(now)
            && entry.is_open_to(self.access)
            && self.template.types.matches(entry.type_name())
            && budget.matches(self.template, entry)?)
    }
}

impl Store {
    /// Every entry beyond `after` that the sweep might want, in order of id or the reverse.
    pub fn candidates<'a>(
        &'a mut self,
        sweep: &Sweep<'_>,
        after: Id,
        budget: &mut Budget,
    ) -> Result<impl Iterator<Item = &'a Entry> + use<'a>, Stalled> {
        let Sweep { template, access, states, last, newest_first } = *sweep;
        let state = if let States::Only(state) = states { Some(state) } else { None };
        let (lookups, pinpointed) = (Lookups::new(template, None), self.pinpoint(template));
        let mut listed: Vec<Id> = pinpointed.iter().flatten().copied().collect();
        let mut walked = Union::default();
        let named = template.narrowing.ids.clone().filter(|_| pinpointed.is_none());
        if pinpointed.is_none() && named.is_none() {
            let selection = self.types.select(&template.types, access, &self.entries, budget)?;
            for number in 0..selection.len() {
                self.types.with_collection(&selection, number, |own| {
                    own.touch_indexes(&lookups, self.entries.now);
                    // The first slice goes without a new index, since it is often the only one.
                    let wants_index = after != Id(0) && own.len() > SORTABLE && own.narrowest(&lookups).is_none();
                    if wants_index { own.grow_index(&lookups, &self.entries, budget) } else { Ok(false) }
                })?;
            }
            for own in (0..selection.len()).map(|number| self.types.collection(&selection, number)) {
                match own.narrowest(&lookups) {
                    _ if state.is_some_and(|state| own.by_state[state as usize] == 0) => {}
                    Some((_, union)) if union.len() <= SORTABLE => {
                        listed.extend(union.walk(None).map(|rank| self.id_at(rank)))
                    }
                    _ if state.is_some_and(|state| state != State::Ready) => walked.0.push(Posting::Many(&own.unready)),
                    _ => walked.0.push(Posting::Many(&own.ids)),
                }
            }
        }
        let beyond_last = Id(last.0.saturating_add(1));
        let (above, below) = match after {
            Id(0) => (Id(0), beyond_last),
            _ if newest_first => (Id(0), after.min(beyond_last)),
            _ => (after, beyond_last),
        };
        // A long list of ids is shared, since copying it in each slice would be quadratic.
        let listed = named.unwrap_or_else(|| {
            listed.sort_unstable();
            listed.into()
        });
        let mut positions = listed.partition_point(|id| *id <= above)..listed.partition_point(|id| *id < below);
        let listed = std::iter::from_fn(move || {
            (if newest_first { positions.next_back() } else { positions.next() }).map(|position| listed[position])
        });
        let forth = (!newest_first).then(|| walked.walk(Some(above.into()))).into_iter().flatten();
        let back = newest_first.then(|| walked.walk_back(below.into())).into_iter().flatten();
        let (walked, entries) = (forth.chain(back).map(|rank| Id(rank.place)), &self.entries);
        let ids = merge_by(listed, walked, move |id| turn_of(*id, newest_first)).take_while(move |id| *id < below);
        Ok(ids.filter_map(|id| entries.get(id)))
    }

    /// Shows `visit` the matches beyond `after`, in the order in which entries joined the readers' line. `visit` breaks after its last entry.
    pub fn sweep_for_reader(
        &mut self,
        template: &Template,
        access: &Access,
        after: &mut u64,
        budget: &mut Budget,
        mut visit: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<(), Stalled> {
        let selection = self.types.select(&template.types, access, &self.entries, budget)?;
        let mut by_id = Union::default();
        let mut issued: Box<dyn Iterator<Item = (u64, Id)>> = Box::new(std::iter::empty());
        for own in (0..selection.len()).map(|number| self.types.collection(&selection, number)) {
            by_id.0.push(Posting::Many(&own.ids));
            if !own.reader_positions.is_empty() {
                let later =
                    own.reader_positions.range(after.saturating_add(1)..).map(|(position, id)| (*position, *id));
                issued = Box::new(merge_by(issued, later, |item| *item));
            }
        }
        let by_id = by_id.walk(Some(Rank::plain(*after))).map(|rank| (rank.place, Id(rank.place)));
        for (position, entry) in
            merge_by(issued, by_id, |item| *item).filter_map(|(position, id)| Some((position, self.get(id)?)))
        {
            budget.spend(0)?;
            let is_wanted = entry.reader_position() == Some(position)
                && !entry.is_expired(self.now)
                && entry.is_open_to(access)
                && budget.matches(template, entry)?;
            *after = position;
            if is_wanted && visit(entry).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The field by which each of the template's types would be looked up; `None` where it would be walked.
    pub fn plans<'a>(
        &'a self,
        template: &'a Template,
        access: &'a Access,
    ) -> impl Iterator<Item = (&'a str, Option<String>)> {
        let narrowing = &template.narrowing;
        let pinned =
            [(narrowing.id.is_some(), "id"), (narrowing.key.is_some(), "key"), (narrowing.graph.is_some(), "graph")];
        let pinned = pinned.into_iter().find(|(given, _)| *given).map(|(_, name)| name);
        let family = self.types.family(&template.types, access);
        self.types_within(&template.types, access).map(move |own| {
            let indexed = || {
                family.unwrap_or(&own.entries).narrowest(&Lookups::new(template, None)).map(|(index, _)| index.name())
            };
            (own.name.as_str(), pinned.map(String::from).or_else(indexed))
        })
    }
}

/// Lower comes first in a sweep.
#[inline]
pub(crate) fn turn_of(id: Id, newest_first: bool) -> u64 {
    if newest_first { !id.0 } else { id.0 }
}

pub(crate) fn merge_by<T, K: Ord>(
    left: impl Iterator<Item = T>,
    right: impl Iterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> impl Iterator<Item = T> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    std::iter::from_fn(move || {
        left.next_if(|next| right.peek().is_none_or(|other| key(next) < key(other))).or_else(|| right.next())
    })
}
