//! A view's matches, filed by the gates that they are behind.
//!
//! Entries behind the same gates form a class, and classes stand in line by their first match. A search that meets a closed gate
//! sets the whole class aside until that gate opens, so held-back entries cost it nothing, however many they are.
//! Where one gate stops many classes, as a limit on a whole type does, they form a crowd that comes and goes as one.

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
    place: Place,
    /// Where it stands in the line or in its crowd.
    position: Option<Member>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Line,
    Aside,
    Crowd(Gate),
}

/// While its gate is open, its first class also stands in the line.
#[derive(Debug, Default)]
struct Crowd {
    classes: BTreeMap<Member, usize>,
    is_open: bool,
    in_line_at: Option<Member>,
}

/// So many classes behind one gate become a crowd.
const CROWD: usize = 8;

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
    crowds: HashMap<Gate, Crowd>,
    /// Classes that have moved back for a turn that may yet be undone, and the gates' marks when they were last looked at.
    moved_early: Vec<usize>,
    turn_marks: (u64, u64),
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
            crowds: HashMap::default(),
            moved_early: Vec::new(),
            turn_marks: gates.turn_marks,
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
        self.all.len() * 2 * size_of::<Class>() + self.crowds.len() * 1024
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
            self.line_up(number, self.all[number].place, gates);
        }
    }

    /// Moves a class to where it now belongs in `place`, or lets go of it if it is empty.
    fn line_up(&mut self, number: usize, place: Place, gates: &Gates) {
        let class = &mut self.all[number];
        let first = class.members.first().filter(|_| place != Place::Aside);
        let position = first.map(|((key, rank), _)| {
            let turn = self.is_fair.then(|| gates.turn_of(&class.gates, rank.place));
            self.moved_early.extend(turn.filter(|turn| *turn > gates.turn_marks.0).map(|_| number));
            (turn.map_or_else(|| key.clone(), |turn| turn_key(*rank, turn)), *rank)
        });
        let (old_place, old) = (std::mem::replace(&mut class.place, place), class.position.take());
        match &position {
            None if place != Place::Aside => {
                self.numbers.remove(&std::mem::take(class).gates);
                self.vacant.push(number);
            }
            _ => class.position = position.clone(),
        }
        old.into_iter().for_each(|old| self.change_line(old_place, |line| _ = line.remove(&old)));
        position.into_iter().for_each(|position| self.change_line(place, |line| _ = line.insert(position, number)));
    }

    #[inline]
    fn change_line(&mut self, place: Place, change: impl FnOnce(&mut BTreeMap<Member, usize>)) {
        match place {
            Place::Crowd(gate) => self.change_crowd(gate, |crowd| change(&mut crowd.classes)),
            _ => change(&mut self.line),
        }
    }

    fn change_crowd(&mut self, gate: Gate, change: impl FnOnce(&mut Crowd)) {
        let crowd = self.crowds.entry(gate).or_default();
        change(crowd);
        crowd.in_line_at.take().into_iter().for_each(|old| _ = self.line.remove(&old));
        if let Some((position, number)) = crowd.classes.first_key_value().filter(|_| crowd.is_open) {
            self.line.insert(position.clone(), *number);
            crowd.in_line_at = Some(position.clone());
        }
    }

    fn set_aside(&mut self, number: usize, gate: Gate, gates: &Gates) {
        if self.crowds.contains_key(&gate) {
            self.change_crowd(gate, |crowd| crowd.is_open = false);
            return self.line_up(number, Place::Crowd(gate), gates);
        }
        self.line_up(number, Place::Aside, gates);
        let aside = self.aside.entry(gate).or_default();
        aside.push(number);
        if aside.len() == CROWD {
            let numbers = self.aside.remove(&gate).unwrap_or_default();
            numbers.into_iter().for_each(|number| self.line_up(number, Place::Crowd(gate), gates));
        }
    }

    fn take_back_turns(&mut self, gates: &Gates) {
        let (committed, undone) = std::mem::replace(&mut self.turn_marks, gates.turn_marks);
        if undone != gates.turn_marks.1 {
            for number in std::mem::take(&mut self.moved_early) {
                if self.all[number].position.is_some() {
                    self.line_up(number, self.all[number].place, gates);
                }
            }
        } else if committed != gates.turn_marks.0 && self.moved_early.len() > 4096 {
            self.moved_early.clear();
        }
    }

    fn take_back_opened(&mut self, gates: &Gates) {
        let mut opened = SmallVec::<[Gate; 4]>::new();
        if !gates.visit_openings(&mut self.openings_seen, |gate| opened.push(gate)) {
            opened.extend(self.aside.keys().chain(self.crowds.keys()).copied());
        }
        opened.dedup();
        for gate in opened {
            match self.crowds.get(&gate).map(|crowd| crowd.classes.is_empty()) {
                Some(true) => _ = self.crowds.remove(&gate),
                Some(false) => self.change_crowd(gate, |crowd| crowd.is_open = true),
                None => {
                    self.aside.remove(&gate).into_iter().flatten().for_each(|it| self.line_up(it, Place::Line, gates))
                }
            }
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
        self.take_back_turns(gates);
        self.take_back_opened(gates);
        while let Some(((key, rank), &number)) = self.line.first_key_value() {
            let class = &self.all[number];
            let turn_away = |list: &[Gate]| gates.turn_away(list, search.filter.template, entries.now);
            let closed_to_crowd = if let Place::Crowd(gate) = class.place { turn_away(&[gate]) } else { None };
            let (member, is_known) = class.members.first().expect("a class in the line has a member");
            if let Some(gate) = closed_to_crowd.or_else(|| turn_away(&class.gates)) {
                self.set_aside(number, gate, gates);
            } else if self.is_fair && *key != turn_key(*rank, gates.turn_of(&class.gates, rank.place)) {
                // Another class has had a turn that this one shares.
                self.line_up(number, class.place, gates);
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
