//! One open transaction: what it has seen, and what it has staged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tupled_model::entry::{Entry, State};
use tupled_model::template::Template;
use tupled_model::time::{Span, Time};
use tupled_model::token::Id;
use tupled_model::type_name::is_system;

use crate::change::Kind;
use crate::draft::Draft;
use crate::halt::CallerId;
use crate::search::{Hidden, Store};
use crate::shares::Charge;

#[derive(Debug, Default)]
pub(super) struct Transaction {
    pub owner: String,
    pub _charge: Option<Charge>,
    pub locking: bool,
    pub lease: Span,
    pub since: Time,
    pub until: Time,
    /// Each committed entry that it read, took or changed, as it was then.
    pub seen: BTreeMap<Id, Entry>,
    /// Those of `seen` that it read, so that cancelling a later take does not let them off.
    pub read: HashSet<Id>,
    pub locked: HashSet<Id>,
    /// Each with the step that it was part of.
    pub absent: Vec<(usize, Arc<Template>)>,
    pub staged: Staging,
    /// How many steps have run, how many entries they have touched, and the bytes that they have written.
    pub steps: usize,
    pub touched: usize,
    pub bytes: usize,
    pub waiters: Vec<CallerId>,
}

#[derive(Debug)]
pub(super) struct Staged {
    pub id: Id,
    /// The step that first changed it.
    pub step: usize,
    /// The fence of the claim that it was acked under.
    pub acked: Option<u64>,
    /// Its last change.
    pub kind: Kind,
    pub entry: Option<Entry>,
    /// What an entry that it has removed would leave.
    pub record: Option<Entry>,
}

/// A transaction's changes, indexed so that a step finds the few that it can meet.
#[derive(Debug, Default)]
pub(super) struct Staging {
    /// By their number in the order first changed.
    all: BTreeMap<usize, Staged>,
    numbers: HashMap<Id, usize>,
    /// Changes to configuration and lanes bear on other entries, and a delay may end, so every step meets these.
    pub always: BTreeSet<usize>,
    /// The other entries that it has written.
    pub store: Option<Box<Store>>,
    pub hidden: Hidden,
}

impl Staging {
    pub fn iter(&self) -> impl Iterator<Item = &Staged> {
        self.all.values()
    }

    pub fn number_of(&self, id: Id) -> Option<usize> {
        self.numbers.get(&id).copied()
    }

    pub fn numbers(&self) -> BTreeSet<usize> {
        self.all.keys().copied().collect()
    }

    pub fn at(&self, number: usize) -> &Staged {
        &self.all[&number]
    }

    pub fn get(&self, id: Id) -> Option<&Staged> {
        self.number_of(id).map(|number| self.at(number))
    }

    pub fn set(&mut self, mut staged: Staged, seen: Option<&Entry>, draft: &mut Draft) {
        let number = self.number_of(staged.id).unwrap_or(self.all.last_key_value().map_or(0, |(last, _)| last + 1));
        if let Some(earlier) = self.remove(staged.id, draft) {
            (staged.step, staged.acked) = (earlier.step, staged.acked.or(earlier.acked));
        }
        let bears_on_all = |entry: &Entry| {
            is_system(entry.type_name()) || entry.lanes().next().is_some() || entry.state() == State::Delayed
        };
        if staged.entry.iter().chain(seen).any(bears_on_all) {
            self.always.insert(number);
        } else if let Some(mut entry) = staged.entry.clone() {
            if entry.status().locked {
                entry.status_mut().locked = false;
            }
            self.store.get_or_insert_default().put(&entry);
        }
        self.hidden.ids.insert(staged.id);
        self.hidden.names.extend(staged.entry.iter().flat_map(Hidden::names_of));
        self.numbers.insert(staged.id, number);
        self.all.insert(number, staged);
    }

    pub fn remove(&mut self, id: Id, draft: &mut Draft) -> Option<Staged> {
        let number = self.numbers.remove(&id)?;
        let staged = self.all.remove(&number)?;
        self.always.remove(&number);
        self.hidden.ids.remove(&id);
        if let Some(entry) = &staged.entry {
            self.store.as_mut().map(|store| store.remove(id));
            Hidden::names_of(entry).for_each(|name| _ = self.hidden.names.remove(&name));
            if !draft.rivals(entry).is_empty() {
                self.reveal(draft);
            }
        }
        Some(staged)
    }

    /// For when an entry that was hidden no longer is.
    pub fn reveal(&mut self, draft: &mut Draft) {
        self.hidden.generation = draft.random.u64(..);
    }
}

impl Transaction {
    /// Roughly the bytes of memory that it keeps in use.
    pub fn weight(&self) -> usize {
        size_of::<Transaction>() + self.bytes + 256 * self.touched
    }
}

pub(super) fn set_locked(draft: &mut Draft, id: Id, locked: bool) {
    if let Some(mut entry) = draft.store().get(id).filter(|entry| entry.status().locked != locked).cloned() {
        entry.status_mut().locked = locked;
        draft.put(Kind::Transient, entry);
    }
}

/// A claim on a staged entry may have been renewed outside the transaction.
pub(super) fn follow_renewals(draft: &Draft, staged: &mut Entry) {
    if let Some(current) =
        draft.store().get(staged.id).filter(|current| staged.fence().is_some() && current.fence() == staged.fence())
        && let (Some(claim), Some(current)) = (&mut staged.status_mut().claim, &current.status().claim)
    {
        (claim.until, claim.lease) = (current.until, current.lease);
    }
}
