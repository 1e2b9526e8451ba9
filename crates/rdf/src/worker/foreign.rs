//! The quads that linked spaces have sent for one task, and the searches for which they are not yet enough.
//!
//! A task is run over what there is. Each search that it follows to the end, and that the other spaces have not answered
//! in full, is noted. Those are then asked, and the task is run again. A run that notes none has seen all that it would
//! have seen in one space, whatever its joins, paths and negations.

use std::cell::{OnceCell, RefCell};
use std::iter::{empty, once_with};

use foldhash::{HashMap, HashSet};
use oxrdf::{NamedNode, Term};
use spargebra::algebra::QueryDataset;
use tupled_model::error::Error;

use super::excerpts::{self, Excerpt, Want, Wanted};
use super::index::{Index, Quad};
use super::terms::{Node, TermId, Terms};
use crate::iri::DEFAULT_GRAPH;

/// Terms that the index lacks are numbered from here.
pub const FIRST_FOREIGN: TermId = 1 << 31;

/// The positions by which each order sorts. The first three keep the copies of a triple together.
const ORDERS: [[usize; 4]; 4] = [[0, 1, 2, 3], [1, 2, 0, 3], [2, 0, 1, 3], [3, 1, 2, 0]];

/// The searches that a run may note: few at first, since a `LIMIT` may need no more.
const MOST_MISSING: [usize; 4] = [1 << 12, 1 << 14, 1 << 16, 1 << 18];

#[derive(Default)]
pub struct Foreign {
    terms: Terms,
    quads: Vec<Quad>,
    orders: [OnceCell<Vec<Quad>>; 4],
    /// Sorted.
    names: Vec<TermId>,
    /// The wants that every space has answered in full.
    whole: HashSet<Want<TermId>>,
    /// Which positions those give.
    shapes: Vec<[bool; 4]>,
    /// The others, with the most matches that were asked for.
    cut: HashMap<Want<TermId>, usize>,
    /// Those that came before this one.
    pub runs: usize,
    missing: RefCell<HashSet<Want<Node>>>,
    unnamed: TermId,
    /// The graphs that make up the default graph, and those that `GRAPH` reaches. `None` is all of them.
    default: Option<HashSet<TermId>>,
    named: Option<HashSet<TermId>>,
}

impl Foreign {
    /// Each round is what was wanted, and then the excerpts that came back. At first only `GRAPH` reaches them.
    pub fn new(index: &Index, rounds: &[&[&str]]) -> Result<Foreign, Error> {
        let mut foreign = Foreign { default: Some(HashSet::default()), ..Foreign::default() };
        foreign.unnamed = foreign.number(index, NamedNode::new_unchecked(DEFAULT_GRAPH).into());
        for (wanted, answers) in rounds.iter().filter_map(|round| round.split_first()) {
            let mut cut = HashSet::default();
            for answer in answers {
                let excerpt = Excerpt::parse(answer)?;
                let ids = foreign.number_all(index, excerpt.terms)?;
                foreign.quads.extend(excerpt.quads.iter().map(|quad| quad.map(|at| ids[at])));
                foreign.names.extend(excerpt.names.iter().map(|at| ids[*at]));
                cut.extend(excerpt.cut);
            }
            let Wanted { terms, wants, is_sequel, .. } = Wanted::parse(wanted)?;
            foreign.runs += usize::from(!is_sequel);
            let ids = foreign.number_all(index, terms)?;
            for (position, (want, most)) in wants.into_iter().enumerate() {
                foreign.note_answer(want.map(|at| ids[*at]), cut.contains(&position).then_some(most));
            }
        }
        foreign.names.sort_unstable();
        foreign.names.dedup();
        Ok(foreign)
    }

    fn note_answer(&mut self, want: Want<TermId>, cut_at: Option<usize>) {
        if let Some(most) = cut_at {
            self.cut.insert(want, most);
            return;
        }
        self.whole.insert(want);
        if let Want::Quads(terms) = want
            && let shape = terms.map(|term| term.is_some())
            && !self.shapes.contains(&shape)
        {
            self.shapes.push(shape);
        }
    }

    /// Makes it part of a query's dataset.
    pub fn arrange(&mut self, index: &Index, union: bool, chosen: Option<&QueryDataset>) {
        let unnamed = self.unnamed;
        let mut number = |iris: &[NamedNode]| iris.iter().map(|iri| self.number(index, iri.clone().into())).collect();
        let default = match chosen {
            Some(chosen) => Some(number(&chosen.default)),
            None => (!union).then(|| HashSet::from_iter([unnamed])),
        };
        let named = chosen.and_then(|chosen| chosen.named.as_deref()).map(number);
        (self.default, self.named) = (default, named);
    }

    fn number(&mut self, index: &Index, term: Term) -> TermId {
        index.terms.find(&term).unwrap_or_else(|| FIRST_FOREIGN + self.terms.hold(term))
    }

    fn number_all(&mut self, index: &Index, spellings: Vec<String>) -> Result<Vec<TermId>, Error> {
        spellings.into_iter().map(|text| Ok(self.number(index, excerpts::term(text)?))).collect()
    }

    pub fn find(&self, term: &Term) -> Option<TermId> {
        self.terms.find(term).map(|id| FIRST_FOREIGN + id)
    }

    pub fn term<'a>(&'a self, index: &'a Index, id: TermId) -> &'a Term {
        id.checked_sub(FIRST_FOREIGN).map_or_else(|| index.terms.get(id), |own| self.terms.get(own))
    }

    pub fn has_outsized_numbers(&self) -> bool {
        self.terms.outsized > 0
    }

    /// Whether it has all that the other spaces have of this.
    pub fn covers(&self, want: &Want<Node>) -> bool {
        match want.map(id_of) {
            Want::Quads(terms) => self.shapes.iter().any(|shape| {
                self.whole.contains(&Want::Quads(std::array::from_fn(|at| terms[at].filter(|_| shape[at]))))
            }),
            names => self.whole.contains(&names) || self.whole.contains(&Want::Names(None)),
        }
    }

    /// The most matches that were asked for, if they were not all.
    pub fn cut_at(&self, want: &Want<Node>) -> Option<usize> {
        self.cut.get(&want.map(id_of)).copied()
    }

    pub fn take_missing(&self) -> HashSet<Want<Node>> {
        self.missing.take()
    }

    pub fn has_missed_any(&self) -> bool {
        !self.missing.borrow().is_empty()
    }

    /// Whether this run has noted enough, and so may as well end.
    pub fn has_missed_enough(&self) -> bool {
        self.missing.borrow().len() >= MOST_MISSING[self.runs.min(MOST_MISSING.len() - 1)]
    }

    /// Goes at the end of a search, which one that is left early never reaches.
    fn note_end<T>(&self, want: Want<Node>) -> impl Iterator<Item = T> + use<'_, T> {
        let note = move || {
            if !self.covers(&want) {
                self.missing.borrow_mut().insert(want);
            }
            None
        };
        once_with(note).flatten()
    }

    fn lists(&self, name: TermId) -> bool {
        self.named.as_ref().map_or(name != self.unnamed, |named| named.contains(&name))
    }

    /// The graphs that `GRAPH` reaches, or the one of them that has this name.
    pub fn names(&self, only: Option<&Node>) -> impl Iterator<Item = TermId> + use<'_> {
        let names = match only {
            Some(name) => self.names.binary_search(&id_of(name)).map_or(&[][..], |at| &self.names[at..=at]),
            None => &self.names,
        };
        names.iter().copied().filter(|name| self.lists(*name)).chain(self.note_end(Want::Names(only.cloned())))
    }

    /// `graph` is as the evaluator gives it: any named graph, the default graph, or a named one.
    pub fn quads(
        &self,
        terms: [Option<&Node>; 3],
        graph: Option<Option<&Node>>,
    ) -> Box<dyn Iterator<Item = Quad> + '_> {
        let is_default = graph == Some(None);
        let among = if is_default { &self.default } else { &self.named };
        let name = match (graph, among) {
            (Some(Some(name)), _) if self.lists(id_of(name)) => Some(name.clone()),
            (Some(Some(_)), _) => return Box::new(empty()),
            (_, Some(names)) if names.is_empty() => return Box::new(empty()),
            (_, Some(names)) if names.len() == 1 => names.iter().next().copied().map(Node::Stored),
            _ => None,
        };
        let pattern = [terms[0].cloned(), terms[1].cloned(), terms[2].cloned(), name];
        let mut last = None;
        let found = self.search(pattern.each_ref().map(|node| node.as_ref().map(id_of))).filter(move |quad| {
            let triple = [quad[0], quad[1], quad[2]];
            match is_default {
                true => {
                    among.as_ref().is_none_or(|names| names.contains(&quad[3])) && last.replace(triple) != Some(triple)
                }
                false => self.lists(quad[3]),
            }
        });
        Box::new(found.chain(self.note_end(Want::Quads(pattern))))
    }

    fn search(&self, pattern: [Option<TermId>; 4]) -> impl Iterator<Item = Quad> + use<'_> {
        let by = match pattern {
            [None, _, None, Some(_)] => 3,
            [None, Some(_), ..] => 1,
            [_, None, Some(_), _] => 2,
            _ => 0,
        };
        let order = ORDERS[by];
        let sorted = self.orders[by].get_or_init(|| {
            let mut sorted: Vec<Quad> = self.quads.iter().map(|quad| order.map(|at| quad[at])).collect();
            sorted.sort_unstable();
            sorted.dedup();
            sorted
        });
        let given = order.iter().take_while(|at| pattern[**at].is_some()).count();
        let key = order.map(|at| pattern[at].unwrap_or_default());
        let from = &sorted[sorted.partition_point(|keyed| keyed[..given] < key[..given])..];
        let unsorted = move |keyed: &Quad| {
            let mut quad = [0; 4];
            (0..4).for_each(|rank| quad[order[rank]] = keyed[rank]);
            quad
        };
        (from.iter().take_while(move |keyed| keyed[..given] == key[..given]).map(unsorted))
            .filter(move |quad| (0..4).all(|at| pattern[at].is_none_or(|id| id == quad[at])))
    }
}

/// A term that is in no graph and no want gets a number that nothing has.
fn id_of(node: &Node) -> TermId {
    if let Node::Stored(id) = node { *id } else { TermId::MAX }
}
