//! Finds an update's `COPY` and `MOVE` operations again.
//!
//! The parser turns each into a silent `DROP` and an `INSERT`, which would empty the destination even if there were
//! no source. It also forgets whether they were `SILENT`, so that is read from the text.

use std::collections::BTreeMap;

use oxrdf::NamedNode;
use spargebra::GraphUpdateOperation as Operation;
use spargebra::algebra::{GraphPattern, GraphTarget};
use spargebra::term::{GraphNamePattern, NamedNodePattern, QuadPattern};

use crate::worker::tokens;

pub struct GraphCopy<'a> {
    pub source: &'a NamedNode,
    pub silent: bool,
}

/// Those from a named graph, by the position of the `DROP` that each begins with.
pub fn find<'a>(text: &str, operations: &'a [Operation]) -> BTreeMap<usize, GraphCopy<'a>> {
    let pairs = operations.windows(2).enumerate();
    let sources: Vec<_> = pairs.filter_map(|(position, pair)| Some((position, source_of(pair)?))).collect();
    if sources.is_empty() {
        return BTreeMap::new();
    }
    let words: Vec<_> = tokens::of(text).map(|token| token.as_str()).collect();
    let is = |word: &str, keyword: &str| word.eq_ignore_ascii_case(keyword);
    let keywords = words.windows(2).filter(|pair| is(pair[0], "copy") || is(pair[0], "move"));
    let mut silences: Vec<_> = keywords.map(|pair| is(pair[1], "silent")).collect();
    if silences.is_empty() && words.iter().any(|word| is(word, "silent")) {
        // The author wrote the `DROP SILENT`, and meant it.
        return BTreeMap::new();
    } else if silences.len() != sources.len() {
        // They cannot be paired, and refusing the update loses nothing.
        silences = vec![false; sources.len()];
    }
    let copies = sources.into_iter().zip(silences);
    copies.filter_map(|((position, source), silent)| Some((position, GraphCopy { source: source?, silent }))).collect()
}

/// `Some` if two operations have the form of a copy, with `None` inside for one from the default graph.
fn source_of(pair: &[Operation]) -> Option<Option<&NamedNode>> {
    let [Operation::Drop { silent: true, graph }, Operation::DeleteInsert { insert, pattern, .. }] = pair else {
        return None;
    };
    match (graph, &insert[..]) {
        (GraphTarget::NamedNode(dropped), [QuadPattern { graph_name: GraphNamePattern::NamedNode(filled), .. }])
            if dropped == filled => {}
        (GraphTarget::DefaultGraph, [QuadPattern { graph_name: GraphNamePattern::DefaultGraph, .. }]) => {}
        _ => return None,
    }
    match &**pattern {
        GraphPattern::Graph { name: NamedNodePattern::NamedNode(source), .. } => Some(Some(source)),
        GraphPattern::Bgp { .. } => Some(None),
        _ => None,
    }
}
