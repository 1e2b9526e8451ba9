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
    /// Every entry beyond `after` that the sweep might want, in order of id.
    pub fn candidates<'a>(
        &'a mut self,
        sweep: &Sweep<'_>,
        after: Id,
        budget: &mut Budget,
    ) -> Result<impl Iterator<Item = &'a Entry> + use<'a>, Stalled> {
        let Sweep { template, access, states, last } = *sweep;
        let state = if let States::Only(state) = states { Some(state) } else { None };
        let (lookups, pinpointed) = (Lookups::new(template, None), self.pinpoint(template));
        let mut listed: Vec<Id> = pinpointed.iter().flatten().copied().collect();
        let mut walked = Union::default();
        if pinpointed.is_none() {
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
        listed.retain(|id| *id > after);
        listed.sort_unstable();
        let (walked, entries) = (walked.walk(Some(after.into())).map(|rank| Id(rank.place)), &self.entries);
        let ids = merge_by(listed.into_iter(), walked, |id| *id).take_while(move |id| *id <= last);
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
