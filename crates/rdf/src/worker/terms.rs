//! Gives each term a number for as long as a graph uses it. Terms keep their spelling: `+1` and `1` are two.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use oxrdf::Term;

use super::expressions::is_outsized;

pub type TermId = u32;

/// A term as the evaluator holds it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Node {
    Stored(TermId),
    /// In no graph.
    Other(Rc<Term>),
}

#[derive(Default)]
pub struct Terms {
    /// Each with the number of its uses.
    slots: Vec<Option<(Term, u32)>>,
    free: Vec<TermId>,
    ids: HashTable<TermId>,
    hasher: RandomState,
    /// How many are numbers that the evaluator cannot hold.
    pub outsized: usize,
}

fn term_at(slots: &[Option<(Term, u32)>], id: TermId) -> &Term {
    &slots[id as usize].as_ref().expect("a term outlives its uses").0
}

impl Terms {
    #[inline]
    pub fn get(&self, id: TermId) -> &Term {
        term_at(&self.slots, id)
    }

    pub fn find(&self, term: &Term) -> Option<TermId> {
        self.ids.find(self.hasher.hash_one(term), |id| self.get(*id) == term).copied()
    }

    /// Counts one more use.
    pub fn hold(&mut self, term: Term) -> TermId {
        let hash = self.hasher.hash_one(&term);
        if let Some(&id) = self.ids.find(hash, |id| self.get(*id) == &term) {
            if let Some((_, uses)) = &mut self.slots[id as usize] {
                *uses += 1;
            }
            return id;
        }
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            TermId::try_from(self.slots.len() - 1).expect("memory ends before the numbers do")
        });
        self.outsized += usize::from(matches!(&term, Term::Literal(literal) if is_outsized(literal)));
        self.slots[id as usize] = Some((term, 1));
        self.ids.insert_unique(hash, id, |id| self.hasher.hash_one(term_at(&self.slots, *id)));
        id
    }

    pub fn release(&mut self, id: TermId) {
        let unused = self.slots[id as usize].take_if(|(_, uses)| {
            *uses -= 1;
            *uses == 0
        });
        if let Some((term, _)) = unused {
            _ = self.ids.find_entry(self.hasher.hash_one(&term), |known| *known == id).map(|entry| entry.remove());
            self.free.push(id);
            self.outsized -= usize::from(matches!(&term, Term::Literal(literal) if is_outsized(literal)));
        }
    }
}
