//! Chooses what to ask the linked spaces next, from the searches that a run could not finish.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use oxrdf::Term;
use spargebra::algebra::GraphPattern;
use spargebra::term::{NamedNodePattern, TermPattern, TriplePattern};

use super::excerpts::{self, FEW, Spellings, Want, Wanted};
use super::foreign::Foreign;
use super::index::Index;
use super::rewrite::parts;
use super::terms::Node;

/// The matches to ask each space for at first, and how that grows when they are not enough.
const FIRST_PAGE: usize = 2048;
const GROWTH: usize = 16;
/// With this many bindings for one predicate, all of its triples may well be fewer.
const MANY: usize = 10_000;
/// A path takes a round for each step. From here on, its whole predicate is tried now and then.
const LONG: usize = 8;
const MOST_FORESEEN: usize = 32;
const MOST_BYTES: usize = 8 << 20;

/// `None` if the run had all that it needed.
pub fn next(index: &Index, foreign: &Foreign, pattern: Option<&mut GraphPattern>) -> Option<String> {
    let (cut, mut fresh): (HashSet<_>, HashSet<_>) =
        foreign.take_missing().into_iter().partition(|want| foreign.cut_at(want).is_some());
    let pattern = pattern.filter(|_| (1..=FEW).contains(&fresh.len()));
    let siblings = pattern.map(|pattern| siblings(index, foreign, pattern)).unwrap_or_default();
    let foreseen = foresee(&fresh, &siblings);
    fresh.extend(foreseen.into_iter().filter(|want| !foreign.covers(want) && foreign.cut_at(want).is_none()));
    // What has come is followed up before more is asked for, since it may be enough.
    let wants: Vec<_> = match fresh.is_empty() {
        true => cut.into_iter().filter_map(|want| Some((foreign.cut_at(&want)? * GROWTH, want))).collect(),
        false => widen(fresh, foreign),
    };
    if wants.is_empty() {
        return None;
    }
    let (mut spellings, mut wanted) = (Spellings::new(), Wanted::default());
    let position = |spellings: &mut Spellings<Node>, node: &Node| match node {
        Node::Stored(id) => spellings.position(node.clone(), foreign.term(index, *id)),
        Node::Other(term) => spellings.position(node.clone(), term),
    };
    for (predicate, others) in &siblings {
        let others = others.iter().map(|other| position(&mut spellings, other)).collect();
        wanted.then.push((position(&mut spellings, predicate), others));
    }
    for (most, want) in wants {
        wanted.wants.push((want.map(|node| position(&mut spellings, node)), most));
        if spellings.bytes + 32 * wanted.wants.len() > MOST_BYTES {
            break;
        }
    }
    Some(excerpts::print(&Wanted { terms: spellings.terms, ..wanted }))
}

/// Gives each want the most matches to ask for, and asks for a whole predicate where that may be cheaper.
fn widen(wants: HashSet<Want<Node>>, foreign: &Foreign) -> Vec<(usize, Want<Node>)> {
    let mut groups = HashMap::<_, Vec<_>>::default();
    for want in wants {
        let wide = match &want {
            Want::Quads([_, predicate, ..]) => Want::Quads([None, predicate.clone(), None, None]),
            Want::Names(_) => Want::Names(None),
        };
        groups.entry(wide).or_default().push(want);
    }
    let is_long = foreign.runs >= LONG && foreign.runs.is_power_of_two();
    let mut chosen = Vec::new();
    for (wide, group) in groups {
        let tried = foreign.cut_at(&wide).unwrap_or(0);
        if group.len() >= MANY.max(tried) {
            chosen.push((2 * group.len(), wide));
            continue;
        }
        chosen.extend(group.into_iter().map(|want| (FIRST_PAGE, want)));
        if is_long && foreign.runs * FIRST_PAGE > tried {
            chosen.push((foreign.runs * FIRST_PAGE, wide));
        }
    }
    chosen
}

/// For each predicate, the others that the query asks of the same subject. Each would take a round of its own.
fn siblings(index: &Index, foreign: &Foreign, pattern: &mut GraphPattern) -> HashMap<Node, HashSet<Node>> {
    let mut triples = Vec::new();
    add_triples(pattern, &mut triples);
    let node = |triple: &TriplePattern| {
        let NamedNodePattern::NamedNode(iri) = &triple.predicate else { return None };
        let term = Term::from(iri.clone());
        let id = index.terms.find(&term).or_else(|| foreign.find(&term));
        Some(id.map_or_else(|| Node::Other(Rc::new(term)), Node::Stored))
    };
    let triples: Vec<_> =
        triples.iter().filter_map(|triple| Some((triple, node(triple)?))).take(MOST_FORESEEN).collect();
    let mut siblings = HashMap::<Node, HashSet<Node>>::default();
    for (triple, predicate) in &triples {
        let is_sibling = |other: &TriplePattern| {
            other.subject == triple.subject
                && other.predicate != triple.predicate
                && matches!(other.object, TermPattern::Variable(_) | TermPattern::BlankNode(_))
        };
        let others = triples.iter().filter(|(other, _)| is_sibling(other)).map(|(_, predicate)| predicate.clone());
        siblings.entry(predicate.clone()).or_default().extend(others);
    }
    siblings.retain(|_, others| !others.is_empty());
    siblings
}

fn foresee(wants: &HashSet<Want<Node>>, siblings: &HashMap<Node, HashSet<Node>>) -> Vec<Want<Node>> {
    let mut foreseen = Vec::new();
    for want in wants {
        if let Want::Quads([subject @ Some(_), Some(predicate), _, graph]) = want {
            let others = siblings.get(predicate).into_iter().flatten();
            foreseen
                .extend(others.map(|other| Want::Quads([subject.clone(), Some(other.clone()), None, graph.clone()])));
        }
    }
    foreseen
}

fn add_triples(pattern: &mut GraphPattern, triples: &mut Vec<TriplePattern>) {
    if let GraphPattern::Bgp { patterns } = pattern {
        triples.extend_from_slice(patterns);
    }
    parts(pattern).into_iter().for_each(|part| add_triples(part, triples));
}
