//! A view's matches, filed by the gates that they are behind.
//!
//! Entries behind the same gates form a class, and classes stand in line by their first match. A search that meets a closed gate
//! sets the whole class aside until that gate opens, so held-back entries cost it nothing, however many they are.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;
use tupled_model::entry::Entry;
use tupled_model::time::Time;

use super::filter::{Hit, Search, SortKey, turn_key};
use crate::budget::Budget;
use crate::gates::{Gate, GateList, Gates};
use crate::halt::Stalled;
use crate::ranks::Rank;
use crate::store::Entries;

type Member = (SortKey, Rank);

#[derive(Debug, Default)]
struct Class {
    gates: GateList,
    /// With whether each is known to match.
    members: Members,
    /// Where it stands in the line, unless it has been set aside or is empty.
    position: Option<Member>,
    is_aside: bool,
}

#[derive(Debug)]
pub(super) struct Classes {
    /// That of the limits when it was made, or `None` once it has missed a change.
    shape: Option<u64>,
    is_fair: bool,
    all: Vec<Class>,
    vacant: Vec<usize>,
    numbers: HashMap<GateList, usize>,
    line: BTreeMap<Member, usize>,
    aside: HashMap<Gate, SmallVec<[usize; 1]>>,
    openings_seen: u64,
    len: usize,
}

/// Most classes are short, and a tree's smallest node is not.
#[derive(Debug)]
enum Members {
    Few(Vec<(Member, bool)>),
    Many(BTreeMap<Member, bool>),
}

impl Default for Members {
    fn default() -> Members {
        Members::Few(Vec::new())
    }
}

impl Members {
    fn len(&self) -> usize {
        match self {
            Members::Few(few) => few.len(),
            Members::Many(many) => many.len(),
        }
    }

    fn first(&self) -> Option<(&Member, bool)> {
        match self {
            Members::Few(few) => few.last().map(|(member, is_known)| (member, *is_known)),
            Members::Many(many) => many.first_key_value().map(|(member, is_known)| (member, *is_known)),
        }
    }

    /// `None` removes it.
    fn set(&mut self, member: Member, is_known: Option<bool>) {
        match (&mut *self, is_known) {
            (Members::Many(many), Some(is_known)) => _ = many.insert(member, is_known),
            (Members::Many(many), None) => _ = many.remove(&member),
            (Members::Few(few), None) if few.last().is_some_and(|(first, _)| *first == member) => _ = few.pop(),
            (Members::Few(few), _) => {
                match (few.binary_search_by(|(other, _)| member.cmp(other)), is_known) {
                    (Ok(position), Some(is_known)) => few[position].1 = is_known,
                    (Ok(position), None) => _ = few.remove(position),
                    (Err(position), Some(is_known)) => few.insert(position, (member, is_known)),
                    (Err(_), None) => {}
                }
                if few.len() > 32 {
                    *self = Members::Many(std::mem::take(few).into_iter().collect());
                }
            }
        }
    }
}

impl Classes {
    pub fn new(gates: &Gates, is_fair: bool) -> Classes {
        let mut classes = Classes {
            shape: Some(gates.limits.shape),
            is_fair,
            all: Vec::new(),
            vacant: Vec::new(),
            numbers: HashMap::default(),
            line: BTreeMap::new(),
            aside: HashMap::default(),
            openings_seen: 0,
            len: 0,
        };
        gates.visit_openings(&mut classes.openings_seen, |_| {});
        classes
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn weight(&self) -> usize {
        self.all.len() * 2 * size_of::<Class>()
    }

    /// The gates, if they still sort entries as it has.
    pub fn current<'a>(&self, entries: &'a Entries) -> Option<&'a Gates> {
        entries.gates().filter(|gates| Some(gates.limits.shape) == self.shape)
    }

    /// With `None`, it takes the entry out.
    pub fn set(&mut self, entry: &Entry, member: Member, is_known: Option<bool>, entries: &Entries) {
        let Some(gates) = self.current(entries) else { return self.shape = None };
        let list = gates.limits.gates_of(entry);
        let number = match self.numbers.get(&list) {
            Some(number) => *number,
            None if is_known.is_none() => return,
            None => {
                let number = self.vacant.pop().unwrap_or(self.all.len());
                self.all.resize_with(self.all.len().max(number + 1), Class::default);
                self.all[number].gates = list.clone();
                self.numbers.insert(list, number);
                number
            }
        };
        self.set_member(number, member, is_known, gates);
    }

    fn set_member(&mut self, number: usize, member: Member, is_known: Option<bool>, gates: &Gates) {
        let members = &mut self.all[number].members;
        let leads = members.first().is_none_or(|(first, _)| member <= *first);
        self.len -= members.len();
        members.set(member, is_known);
        self.len += members.len();
        if leads {
            self.line_up(number, gates);
        }
    }

    fn position_of(&self, class: &Class, gates: &Gates) -> Option<Member> {
        let ((key, rank), _) = class.members.first().filter(|_| !class.is_aside)?;
        Some((if self.is_fair { turn_key(*rank, gates.turn_of(&class.gates)) } else { key.clone() }, *rank))
    }

    /// Moves a class to where it now belongs.
    fn line_up(&mut self, number: usize, gates: &Gates) {
        let position = self.position_of(&self.all[number], gates);
        let class = &mut self.all[number];
        if let Some(old) = std::mem::replace(&mut class.position, position.clone()) {
            self.line.remove(&old);
        }
        if let Some(position) = position {
            self.line.insert(position, number);
        } else if !class.is_aside {
            self.numbers.remove(&std::mem::take(class).gates);
            self.vacant.push(number);
        }
    }

    fn take_back_opened(&mut self, gates: &Gates) {
        let (mut back, aside) = (SmallVec::<[usize; 4]>::new(), &mut self.aside);
        if !gates.visit_openings(&mut self.openings_seen, |gate| back.extend(aside.remove(&gate).unwrap_or_default())) {
            back.extend(aside.drain().flat_map(|(_, numbers)| numbers));
        }
        for number in back {
            self.all[number].is_aside = false;
            self.line_up(number, gates);
        }
    }

    /// The best match that no gate holds back.
    pub fn first(
        &mut self,
        search: &Search<'_>,
        entries: &Entries,
        budget: &mut Budget,
    ) -> Result<Option<Hit>, Stalled> {
        let Some(gates) = self.current(entries) else { return Ok(None) };
        self.take_back_opened(gates);
        while let Some(((key, rank), &number)) = self.line.first_key_value() {
            let class = &mut self.all[number];
            let (member, is_known) = class.members.first().expect("a class in the line has a member");
            if let Some(gate) = gates.turn_away(&class.gates, search.filter.template, entries.now) {
                class.is_aside = true;
                self.aside.entry(gate).or_default().push(number);
                self.line_up(number, gates);
            } else if self.is_fair && *key != turn_key(*rank, gates.turn_of(&class.gates)) {
                // Another class has had a turn that this one shares.
                self.line_up(number, gates);
            } else if let Some(entry) = entries.at(*rank).filter(|entry| search.filter.is_available(entry, entries))
                && (is_known || budget.matches(search.filter.template, entry)?)
            {
                return Ok(Some(Hit { key: key.clone(), rank: *rank, id: entry.id }));
            } else {
                let member = member.clone();
                self.set_member(number, member, None, gates);
            }
            budget.spend(0)?;
        }
        Ok(None)
    }

    /// How many matches are behind a closed gate.
    pub fn held_back(&self, gates: &Gates, now: Time) -> usize {
        let is_closed = |class: &&Class| class.gates.iter().any(|gate| gates.closure(*gate, now).is_some());
        self.all.iter().filter(is_closed).map(|class| class.members.len()).sum()
    }
}
