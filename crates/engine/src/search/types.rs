//! The collection of each type, and one for each large family of types that is searched as a whole.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};

use arcstr::ArcStr;
use smallvec::SmallVec;
use tupled_model::access::{Access, Right};
use tupled_model::entry::Entry;
use tupled_model::time::Time;
use tupled_model::token::Id;
use tupled_model::type_name::is_within;
use tupled_model::type_set::{Choice, TypeSet};

use super::collection::{Collection, INDEX_IDLE};
use crate::budget::Budget;
use crate::halt::Stalled;
use crate::store::Entries;

/// A search looks at this many types one by one.
const FEW: usize = 8;
const MOST_FAMILIES: usize = 256;

/// The entries of one exact type.
#[derive(Debug)]
pub(crate) struct TypeStore {
    pub name: ArcStr,
    pub entries: Collection,
}

#[derive(Debug)]
struct Family {
    types: TypeSet,
    access: Access,
    entries: Collection,
    /// While it is being filled, the type and the id that it has reached.
    reached: Option<(ArcStr, Id)>,
    used_at: Time,
}

impl Family {
    fn covers(&self, name: &str) -> bool {
        self.types.matches(name) && self.access.covers_type(name)
    }

    fn holds(&self, entry: &Entry) -> bool {
        self.covers(entry.type_name())
            && self.reached.as_ref().is_none_or(|(name, id)| (entry.type_name(), entry.id) <= (name, *id))
    }

    fn serves(&self, types: &TypeSet, access: &Access) -> bool {
        self.types == *types
            && self.access.types == access.types
            && self.access.has(Right::Admin) == access.has(Right::Admin)
    }
}

/// Where a template's entries are. It holds until the next change.
pub(super) enum Selection {
    Types(SmallVec<[usize; FEW]>),
    Family(usize),
}

impl Selection {
    pub fn len(&self) -> usize {
        if let Selection::Types(types) = self { types.len() } else { 1 }
    }
}

#[derive(Debug, Default)]
pub(super) struct Types {
    by_name: BTreeMap<ArcStr, usize>,
    all: Vec<TypeStore>,
    families: Vec<Family>,
    /// The position of the type last changed, which is usually the next.
    last: usize,
    /// Roughly what indexes and views take.
    aid_bytes: usize,
}

impl Types {
    pub fn get(&self, name: &str) -> Option<&Collection> {
        self.by_name.get(name).map(|position| &self.all[*position].entries)
    }

    /// Those that have entries, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = &TypeStore> {
        self.by_name.values().map(|position| &self.all[*position]).filter(|own| own.entries.len() > 0)
    }

    /// Those in a set that have entries and that a token covers.
    pub fn within<'a>(&'a self, types: &'a TypeSet, access: &'a Access) -> impl Iterator<Item = &'a TypeStore> {
        let all = self.positions(types).map(|position| &self.all[position]);
        all.filter(|own| own.entries.len() > 0 && access.covers_type(&own.name))
    }

    fn positions<'a>(&'a self, types: &'a TypeSet) -> impl Iterator<Item = usize> {
        types.0.iter().enumerate().flat_map(move |(number, choice)| {
            let root = choice.root();
            // Names with a `-` after the root sort between it and its subtypes.
            let subtypes = match choice {
                Choice::Any => Some(self.by_name.range::<str, _>(..)),
                Choice::Family(_) => {
                    Some(self.by_name.range::<str, _>((Excluded([root, "."].concat().as_str()), Unbounded)))
                }
                Choice::Exact(_) => None,
            };
            let subtypes =
                subtypes.into_iter().flatten().take_while(move |(name, _)| root.is_empty() || is_within(name, root));
            let is_first_to_match =
                move |name: &str| types.0.iter().position(|choice| choice.matches(name)) == Some(number);
            self.by_name
                .get_key_value(root)
                .into_iter()
                .chain(subtypes)
                .filter(move |(name, _)| is_first_to_match(name))
                .map(|(_, position)| *position)
        })
    }

    #[inline]
    pub fn select(
        &mut self,
        types: &TypeSet,
        access: &Access,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<Selection, Stalled> {
        let covered = |position: &usize| access.covers_type(&self.all[*position].name);
        if self.all.len() <= FEW {
            let matching = (0..self.all.len()).filter(|position| types.matches(&self.all[*position].name));
            return Ok(Selection::Types(matching.filter(covered).collect()));
        }
        let position = match self.families.iter().position(|family| family.serves(types, access)) {
            Some(position) => position,
            None => {
                let few: SmallVec<[usize; FEW + 1]> = self.positions(types).take(FEW + 1).collect();
                if few.len() <= FEW {
                    return Ok(Selection::Types(few.into_iter().filter(covered).collect()));
                }
                self.add_family(types, access, entries.now)
            }
        };
        self.families[position].used_at = entries.now;
        self.fill_family(position, entries, budget).map(|()| Selection::Family(position))
    }

    fn add_family(&mut self, types: &TypeSet, access: &Access, now: Time) -> usize {
        if self.families.len() == MOST_FAMILIES {
            let idlest = (0..MOST_FAMILIES).min_by_key(|position| self.families[*position].used_at);
            self.aid_bytes -= self.families.swap_remove(idlest.unwrap_or(0)).entries.aid_bytes();
        }
        let first = types.0.iter().map(Choice::root).min().unwrap_or_default();
        let (types, access, entries) = (types.clone(), access.clone(), Collection::default());
        self.families.push(Family { types, access, entries, reached: Some((first.into(), Id(0))), used_at: now });
        self.families.len() - 1
    }

    fn fill_family(&mut self, position: usize, entries: &Entries, budget: &mut Budget) -> Result<(), Stalled> {
        let family = &mut self.families[position];
        let Some((from, id)) = family.reached.clone() else { return Ok(()) };
        for (name, position) in self.by_name.range::<str, _>((Included(from.as_str()), Unbounded)) {
            let after = if *name == from { id } else { Id(0) };
            let ids = family.covers(name).then(|| self.all[*position].entries.ids.walk(Some(after.into())));
            for entry in ids.into_iter().flatten().filter_map(|rank| entries.get(Id(rank.place))) {
                budget.spend(0)?;
                family.entries.change(None, Some(entry), entries);
                family.reached = Some((name.clone(), entry.id));
            }
            if *name != from && !family.covers(name) {
                family.reached = Some((name.clone(), Id(0)));
                budget.spend(0)?;
            }
        }
        family.reached = None;
        Ok(())
    }

    #[inline]
    pub fn collection(&self, selection: &Selection, number: usize) -> &Collection {
        match selection {
            Selection::Types(types) => &self.all[types[number]].entries,
            Selection::Family(position) => &self.families[*position].entries,
        }
    }

    /// Lends out a collection for work that may add indexes or views.
    #[inline]
    pub fn with_collection<T>(
        &mut self,
        selection: &Selection,
        number: usize,
        work: impl FnOnce(&mut Collection) -> T,
    ) -> T {
        let collection = match selection {
            Selection::Types(types) => &mut self.all[types[number]].entries,
            Selection::Family(position) => &mut self.families[*position].entries,
        };
        let outcome = work(collection);
        collection.weigh_aids(&mut self.aid_bytes);
        outcome
    }

    /// The family that a search for these types uses, if it uses one.
    pub fn family(&self, types: &TypeSet, access: &Access) -> Option<&Collection> {
        self.families
            .iter()
            .find(|family| family.serves(types, access) && family.reached.is_none())
            .map(|family| &family.entries)
    }

    /// Visits each collection that the entry belongs to.
    #[inline]
    pub fn for_each_holding(&mut self, entry: &Entry, mut visit: impl FnMut(&mut Collection)) {
        let name = entry.type_name();
        if self.all.get(self.last).is_none_or(|last| last.name != *name) {
            self.last = self.by_name.get(name).copied().unwrap_or_else(|| {
                self.by_name.insert(name.clone(), self.all.len());
                self.all.push(TypeStore { name: name.clone(), entries: Collection::default() });
                self.all.len() - 1
            });
        }
        visit(&mut self.all[self.last].entries);
        self.families.iter_mut().filter(|family| family.holds(entry)).for_each(|family| visit(&mut family.entries));
    }

    /// Roughly the bytes of everything but the entries.
    #[inline]
    pub fn weight(&self) -> usize {
        let in_families = self.families.iter().map(|family| size_of::<Family>() + 8 * family.entries.len());
        self.aid_bytes + self.all.len() * 2 * size_of::<TypeStore>() + in_families.sum::<usize>()
    }

    /// Drops empty types and idle families, and lets `thin` drop from the rest. Says whether it, or time, may drop more.
    pub fn tidy(&mut self, now: Time, mut thin: impl FnMut(&mut Collection) -> bool) -> bool {
        if self.all.iter().any(|own| own.entries.len() == 0) {
            self.all.retain(|own| own.entries.len() > 0);
            self.all.shrink_to_fit();
            self.by_name = self.all.iter().enumerate().map(|(position, own)| (own.name.clone(), position)).collect();
        }
        self.families.retain(|family| now.since(family.used_at) < INDEX_IDLE);
        let (mut more_later, mut total) = (!self.families.is_empty(), 0);
        let families = self.families.iter_mut().map(|family| &mut family.entries);
        for collection in self.all.iter_mut().map(|own| &mut own.entries).chain(families) {
            more_later |= thin(collection);
            total += collection.aid_bytes();
            collection.weigh_aids(&mut total);
        }
        self.aid_bytes = total;
        more_later
    }
}
