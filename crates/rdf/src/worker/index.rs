//! The quads of a set of graphs, in the three orders that between them serve any triple pattern.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use oxrdf::{NamedNode, Term, Triple};

use super::relation::Relation;
use super::terms::{TermId, Terms};
use crate::message::Head;

/// A graph up to this size is quicker to scan than the index is to search.
const SMALL: usize = 128;

/// Subject, predicate and object, where they are given.
pub type Pattern = [Option<TermId>; 3];

/// Subject, predicate, object and graph.
pub type Quad = [TermId; 4];

pub struct Graph {
    pub head: Head,
    /// Sorted.
    triples: Vec<[TermId; 3]>,
    /// The index's clock when it last changed.
    pub stamp: u64,
    has_vocabulary: bool,
}

#[derive(Default)]
pub struct Index {
    pub terms: Terms,
    /// By name, which is the number of its IRI.
    graphs: HashMap<TermId, Graph>,
    names: HashMap<u64, TermId>,
    by_stamp: BTreeMap<u64, TermId>,
    /// The triple rotated left by 0, 1 and 2, then the graph. The copies of one triple are therefore adjacent.
    orders: [BTreeSet<Quad>; 3],
    pub unready: usize,
    pub clock: u64,
    /// Moves only with the graphs that relate classes or properties.
    pub vocabulary_clock: u64,
}

fn rotated(mut triple: [TermId; 3], by: usize, graph: TermId) -> Quad {
    triple.rotate_left(by);
    [triple[0], triple[1], triple[2], graph]
}

impl Index {
    pub fn size(&self) -> usize {
        self.graphs.len() + self.orders[0].len()
    }

    pub fn graph_count(&self) -> usize {
        self.graphs.len()
    }

    #[inline]
    pub fn graph(&self, name: TermId) -> Option<&Graph> {
        self.graphs.get(&name)
    }

    pub fn name_of_entry(&self, id: u64) -> Option<TermId> {
        self.names.get(&id).copied()
    }

    pub fn name_of(&self, iri: &str) -> Option<TermId> {
        self.terms.find(&NamedNode::new_unchecked(iri).into()).filter(|name| self.graphs.contains_key(name))
    }

    /// The names of the graphs that have changed since the clock read `stamp`. Since 0 is all of them.
    pub fn changed_since(&self, stamp: u64) -> impl Iterator<Item = TermId> + use<'_> {
        self.by_stamp.range(stamp + 1..).map(|(_, name)| *name)
    }

    pub fn triples(&self, name: TermId) -> impl Iterator<Item = Triple> {
        self.graph(name).into_iter().flat_map(|graph| &graph.triples).filter_map(|ids| {
            let [subject, predicate, object] = ids.map(|id| self.terms.get(id).clone());
            Some(Triple { subject: subject.try_into().ok()?, predicate: predicate.try_into().ok()?, object })
        })
    }

    /// Adds or replaces a graph. It displaces any other entry that had its IRI.
    pub fn put(&mut self, head: Head, triples: impl IntoIterator<Item = Triple>) {
        if self.name_of_entry(head.id).is_some_and(|name| self.graphs[&name].head.iri != head.iri) {
            self.remove(head.id);
        }
        let id = head.id;
        self.clock += 1;
        let (name, old) = self.store(head, triples, self.clock);
        self.vocabulary_clock += u64::from(self.graphs[&name].has_vocabulary);
        if let Some(old) = &old {
            self.forget(old);
        }
        self.names.insert(id, name);
        self.by_stamp.insert(self.clock, name);
    }

    pub fn remove(&mut self, id: u64) {
        if let Some(old) = self.name_of_entry(id).and_then(|name| self.discard(name)) {
            self.clock += 1;
            self.forget(&old);
        }
    }

    /// Lends `visit` a graph that is not in the space. It has no IRI and is not ready, so nothing finds it unasked.
    pub fn with_guest<T>(&mut self, triples: Vec<Triple>, visit: impl FnOnce(&Index, TermId) -> T) -> T {
        let (name, _) = self.store(Head::default(), triples, 0);
        let outcome = visit(self, name);
        self.discard(name);
        outcome
    }

    /// Keeps the numbers of these terms the same throughout `visit`, as guests that have them come and go.
    pub fn holding<T>(&mut self, terms: impl Iterator<Item = Term>, visit: impl FnOnce(&mut Index) -> T) -> T {
        let held: Vec<_> = terms.map(|term| self.terms.hold(term)).collect();
        let outcome = visit(self);
        held.into_iter().for_each(|id| self.terms.release(id));
        outcome
    }

    fn forget(&mut self, old: &Graph) {
        self.names.remove(&old.head.id);
        self.by_stamp.remove(&old.stamp);
        self.vocabulary_clock += u64::from(old.has_vocabulary);
    }

    /// Gives the graph's name, and the graph that it replaced.
    fn store(&mut self, head: Head, triples: impl IntoIterator<Item = Triple>, stamp: u64) -> (TermId, Option<Graph>) {
        let name = self.terms.hold(NamedNode::new_unchecked(&head.iri).into());
        let mut has_vocabulary = false;
        let mut numbered: Vec<_> = (triples.into_iter())
            .inspect(|triple| has_vocabulary |= Relation::of(&triple.predicate).is_some())
            .map(|triple| [triple.subject.into(), triple.predicate.into(), triple.object])
            .map(|terms: [Term; 3]| terms.map(|term| self.terms.hold(term)))
            .collect();
        numbered.sort_unstable();
        numbered.dedup_by(|again, first| {
            again.iter().filter(|_| again == first).for_each(|id| self.terms.release(*id));
            again == first
        });
        numbered.shrink_to_fit();
        let old = self.graphs.remove(&name);
        self.reindex(name, old.as_ref().map_or(&[], |old| &old.triples), &numbered);
        if let Some(old) = &old {
            self.release(name, old);
        }
        self.unready += usize::from(!head.ready);
        self.graphs.insert(name, Graph { head, triples: numbered, stamp, has_vocabulary });
        (name, old)
    }

    fn discard(&mut self, name: TermId) -> Option<Graph> {
        let old = self.graphs.remove(&name)?;
        self.reindex(name, &old.triples, &[]);
        self.release(name, &old);
        Some(old)
    }

    fn release(&mut self, name: TermId, old: &Graph) {
        old.triples.iter().flatten().chain([&name]).for_each(|id| self.terms.release(*id));
        self.unready -= usize::from(!old.head.ready);
    }

    /// Touches only the triples that differ, so a small change to a large graph stays cheap.
    fn reindex(&mut self, name: TermId, old: &[[TermId; 3]], new: &[[TermId; 3]]) {
        for (by, order) in self.orders.iter_mut().enumerate() {
            for gone in old.iter().filter(|triple| new.binary_search(triple).is_err()) {
                order.remove(&rotated(*gone, by, name));
            }
            let added = new.iter().filter(|triple| old.binary_search(triple).is_err());
            order.extend(added.map(|triple| rotated(*triple, by, name)));
        }
    }

    /// The matching quads of every graph, with the copies of a triple one after another.
    pub fn search(&self, pattern: Pattern) -> impl Iterator<Item = Quad> + use<'_> {
        let by = match pattern {
            [None, Some(_), _] => 1,
            [_, None, Some(_)] => 2,
            _ => 0,
        };
        let bound = |rest| rotated(pattern.map(|id| id.unwrap_or(rest)), by, rest);
        let (first, last) = (bound(0), bound(TermId::MAX));
        // Most searches end within a few quads, so this is quicker than also descending to the range's end.
        self.orders[by].range(first..).take_while(move |quad| **quad <= last).map(move |&[a, b, c, graph]| match by {
            0 => [a, b, c, graph],
            1 => [c, a, b, graph],
            _ => [b, c, a, graph],
        })
    }

    pub fn search_graph(&self, name: TermId, pattern: Pattern) -> Box<dyn Iterator<Item = Quad> + '_> {
        let mut triples = self.graph(name).map_or(&[][..], |graph| &graph.triples);
        match pattern {
            [Some(subject), ..] => {
                triples = &triples[triples.partition_point(|triple| triple[0] < subject)..];
                triples = &triples[..triples.partition_point(|triple| triple[0] == subject)];
            }
            [None, _, Some(_)] if triples.len() > SMALL => {
                return Box::new(self.search(pattern).filter(move |quad| quad[3] == name));
            }
            _ => {}
        }
        let fits = move |triple: &&[TermId; 3]| (1..3).all(|at| pattern[at].is_none_or(|id| id == triple[at]));
        Box::new(triples.iter().filter(fits).map(move |triple| rotated(*triple, 0, name)))
    }
}
