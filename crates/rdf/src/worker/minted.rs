//! Names the blank nodes that a mapping makes by what is said of them. Every worker then gives them the same names, so a
//! query can ask about one again, and a graph that two spaces have counts once.

use foldhash::HashMap;
use oxrdf::{BlankNode, NamedOrBlankNode, Term, Triple};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::index::Index;

/// How far away two nodes may differ, and still be told apart by that and not by their order.
const DEPTH: usize = 3;

/// `source` tells the graph and the mapping from all others. Nodes that the index has are left alone.
pub fn name(triples: &mut [Triple], index: &Index, source: &str) {
    let ends = |triple: &Triple| [triple.subject.clone().into(), triple.object.clone()];
    let is_minted = |term: &Term| term.is_blank_node() && index.terms.find(term).is_none();
    let seed = xxh3_64(source.as_bytes());
    let mut marks: HashMap<Term, u64> =
        triples.iter().flat_map(ends).filter(is_minted).map(|node| (node, seed)).collect();
    for _ in 0..if marks.is_empty() { 0 } else { DEPTH } {
        let before = marks.clone();
        for triple in triples.iter() {
            let ends: [Term; 2] = ends(triple);
            let [subject, object] =
                ends.each_ref().map(|end| before.get(end).map_or_else(|| end.to_string(), u64::to_string));
            for (side, end) in ends.iter().enumerate() {
                if let Some(mark) = marks.get_mut(end) {
                    *mark = mark
                        .wrapping_add(xxh3_64(format!("{side} {subject} {} {object}", triple.predicate).as_bytes()));
                }
            }
        }
    }
    let (mut names, mut alike) = (HashMap::<BlankNode, BlankNode>::default(), HashMap::<u64, usize>::default());
    let mut rename = |node: &mut BlankNode| {
        let Some(mark) = marks.get(&Term::from(node.clone())) else { return };
        let new = || {
            let count = alike.entry(*mark).and_modify(|count| *count += 1).or_default();
            BlankNode::new_unchecked(format!("m{:x}", xxh3_128(format!("{source} {mark} {count}").as_bytes())))
        };
        *node = names.entry(node.clone()).or_insert_with(new).clone();
    };
    for triple in triples {
        if let NamedOrBlankNode::BlankNode(node) = &mut triple.subject {
            rename(node);
        }
        if let Term::BlankNode(node) = &mut triple.object {
            rename(node);
        }
    }
}
