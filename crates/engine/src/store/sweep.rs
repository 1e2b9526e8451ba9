//! Walks every match of a template in slices: by id for `list`, `count` and their kin, and by turn for readers.

use std::ops::ControlFlow;

use super::ranks::{Posting, Rank, Union};
use super::shelf::{Lookups, narrowest};
use super::{Stalled, Store, for_each_shelf, shelves_of};
use crate::access::Access;
use crate::entry::{Entry, State};
use crate::template::Template;
use crate::token::Id;

/// A posting list up to this long is sorted by id afresh in each slice. A longer one means that
/// matches are common enough to find by walking.
const SORTABLE: usize = 4096;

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
        mut visit: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<(), Stalled> {
        let Sweep { template, access, state, last } = *sweep;
        let lookups = Lookups::new(template, None);
        let pinpointed = self.pinpoint(template, access);
        let mut listed: Vec<Id> = pinpointed.iter().flatten().copied().collect();
        let mut walked = Union::default();
        if pinpointed.is_none() {
            // The first slice goes without a new index, since it is often the only one.
            let lasting = *after != Id(0);
            for_each_shelf(&mut self.shelves, &template.types, access, |shelf| {
                shelf.touch_indexes(&lookups, self.stock.now);
                if lasting && shelf.len() > SORTABLE && narrowest(&shelf.indexes, &lookups).is_none() {
                    shelf.grow_index(&lookups, &self.stock, &mut self.budget)?;
                    shelf.weigh_aids(&mut self.aid_bytes);
                }
                Ok(())
            })?;
            for shelf in shelves_of(&self.shelves, &template.types, access) {
                match narrowest(&shelf.indexes, &lookups) {
                    _ if state.is_some_and(|state| shelf.by_state[state as usize] == 0) => {}
                    Some((_, union)) if union.len() <= SORTABLE => {
                        listed.extend(union.walk(None).map(|rank| self.stock.id_at(rank)))
                    }
                    _ if state.is_some_and(|state| state != State::Ready) => {
                        walked.0.push(Posting::Many(&shelf.unready));
                    }
                    _ => walked.0.push(Posting::Many(&shelf.ids)),
                }
            }
        }
        listed.retain(|id| id > after);
        listed.sort_unstable();
        let walked = walked.walk(Some((*after).into())).map(|rank| Id(rank.place));
        for entry in merge(listed.into_iter(), walked).take_while(|id| *id <= last).filter_map(|id| self.stock.get(id))
        {
            self.budget.spend(entry)?;
            let wanted = state.is_none_or(|state| state == entry.state())
                && !entry.is_expired(self.stock.now)
                && entry.is_open_to(access)
                && template.matches(entry);
            if wanted && visit(entry).is_break() {
                break;
            }
            *after = entry.id;
        }
        Ok(())
    }

    /// As [`Store::sweep`], in the order in which entries joined the readers' line. `visit` breaks after its last entry.
    pub fn sweep_turns(
        &mut self,
        template: &Template,
        access: &Access,
        after: &mut u64,
        mut visit: impl FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<(), Stalled> {
        let mut own = Union::default();
        let mut issued = Vec::new();
        // One more than a slice can spend, so that running out of these means that there are no more.
        let most = self.budget.0.saturating_add(1);
        for shelf in shelves_of(&self.shelves, &template.types, access) {
            own.0.push(Posting::Many(&shelf.ids));
            issued.push(shelf.turns.range(after.saturating_add(1)..).map(|(turn, id)| (*turn, *id)).take(most));
        }
        let issued: Box<dyn Iterator<Item = (u64, Id)>> = if issued.len() == 1 {
            Box::new(issued.into_iter().flatten())
        } else {
            let mut all: Vec<_> = issued.into_iter().flatten().collect();
            all.sort_unstable();
            Box::new(all.into_iter())
        };
        let own = own.walk(Some(Rank::plain(*after))).map(|rank| (rank.place, Id(rank.place)));
        for (turn, entry) in merge(issued, own).filter_map(|(turn, id)| Some((turn, self.stock.get(id)?))) {
            self.budget.spend(entry)?;
            *after = turn;
            let wanted = entry.turn() == Some(turn) && !entry.is_expired(self.stock.now) && entry.is_open_to(access);
            if wanted && template.matches_apart_from_type(entry) && visit(entry).is_break() {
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
        shelves_of(&self.shelves, &template.types, access).filter(|shelf| shelf.len() > 0).map(move |shelf| {
            let indexed = || narrowest(&shelf.indexes, &Lookups::new(template, None)).map(|(index, _)| index.name());
            (shelf.name.as_str(), pinned.map(String::from).or_else(indexed))
        })
    }
}

fn merge<T: Ord>(left: impl Iterator<Item = T>, right: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    std::iter::from_fn(move || {
        left.next_if(|next| right.peek().is_none_or(|other| next < other)).or_else(|| right.next())
    })
}
