//! Walks every match of a template in slices: by id for `list`, `count` and their kin, and by position for readers.

use std::ops::ControlFlow;

use tupled_model::access::Access;
use tupled_model::entry::{Entry, State};
use tupled_model::template::Template;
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
    pub state: Option<State>,
    /// Entries written later are left out, so that the sweep ends however fast they come.
    pub last: Id,
}

impl Store {
    /// Shows `visit` the matches beyond `after` in order of id, moving `after` along. `Ok` means
    /// that they ran out or that `visit` had enough; the entry that it broke on is not passed.
    pub fn sweep(
        &mut self,
        sweep: &Sweep<'_>,
        after: &mut Id,
        budget: &mut Budget,
        mut visit: impl FnMut(&Entry, &mut Budget) -> Result<ControlFlow<()>, Stalled>,
    ) -> Result<(), Stalled> {
        let Sweep { template, access, state, last } = *sweep;
        let (lookups, pinpointed) = (Lookups::new(template, None), self.pinpoint(template));
        let mut listed: Vec<Id> = pinpointed.iter().flatten().copied().collect();
        let mut walked = Union::default();
        if pinpointed.is_none() {
            let selection = self.types.select(&template.types, access, &self.entries, budget)?;
            for number in 0..selection.len() {
                self.types.with_collection(&selection, number, |own| {
                    own.touch_indexes(&lookups, self.entries.now);
                    // The first slice goes without a new index, since it is often the only one.
                    let wants_index = *after != Id(0) && own.len() > SORTABLE && own.narrowest(&lookups).is_none();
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
        listed.retain(|id| id > after);
        listed.sort_unstable();
        let walked = walked.walk(Some((*after).into())).map(|rank| Id(rank.place));
        for entry in merge(listed.into_iter(), walked).take_while(|id| *id <= last).filter_map(|id| self.get(id)) {
            budget.spend(0)?;
            let is_wanted = state.is_none_or(|state| state == entry.state())
                && !entry.is_expired(self.now)
                && entry.is_open_to(access)
                && template.types.matches(entry.type_name())
                && budget.matches(template, entry)?;
            if is_wanted && visit(entry, budget)?.is_break() {
                break;
            }
            *after = entry.id;
        }
        Ok(())
    }

    /// As [`Store::sweep`], in the order in which entries joined the readers' line. `visit` breaks after its last entry.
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
                issued = Box::new(merge(issued, later));
            }
        }
        let by_id = by_id.walk(Some(Rank::plain(*after))).map(|rank| (rank.place, Id(rank.place)));
        for (position, entry) in merge(issued, by_id).filter_map(|(position, id)| Some((position, self.get(id)?))) {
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

fn merge<T: Ord>(left: impl Iterator<Item = T>, right: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    std::iter::from_fn(move || {
        left.next_if(|next| right.peek().is_none_or(|other| next < other)).or_else(|| right.next())
    })
}
