//! `where`: which graphs satisfy a pattern.
//!
//! The index narrows the candidates by the pattern's rarest triple. The outcome is kept, so that a repeat
//! tries only the graphs that have changed since.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;
use oxrdf::{NamedNode, Term, Variable};
use spareval::QueryResults;
use spargebra::algebra::GraphPattern;
use spargebra::term::{TermPattern, TriplePattern};
use spargebra::{Query, SparqlParser};
use tupled_model::access::{Access, Right};
use tupled_model::error::Error;

use super::dataset::{CANDIDATE, Dataset};
use super::foreign::Foreign;
use super::guard::carry_on;
use super::index::Index;
use super::parsing::Source;
use super::sparql::{evaluate, evaluation_error};
use super::terms::TermId;
use crate::message::{Answer, Scope};
use crate::refusals::invalid;

const MOST_KEPT: usize = 256;
/// As they are printed.
const NOT_MONOTONE: [&str; 10] =
    ["EXISTS", "MINUS", "OPTIONAL", "LIMIT", "COUNT(", "SUM(", "AVG(", "MIN(", "MAX(", "GROUP_CONCAT("];

/// What a pattern's verdict on a graph rests on, beyond that graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Nothing,
    OtherGraphs,
    /// The time, or chance.
    Moment,
}

impl Reach {
    /// It goes by the printed form, in which a literal can only make it err on the safe side.
    pub fn of(pattern: &GraphPattern) -> Reach {
        let text = pattern.to_string();
        if ["NOW(", "RAND(", "UUID("].iter().any(|call| text.contains(call)) {
            Reach::Moment
        } else if text.contains("GRAPH ") {
            Reach::OtherGraphs
        } else {
            Reach::Nothing
        }
    }
}

pub struct Condition {
    /// Selects the candidates that satisfy the pattern.
    query: Query,
    /// Triples that a graph must have to satisfy it, as alternatives.
    needs: Vec<Vec<TriplePattern>>,
    reach: Reach,
    reads_other_graphs: bool,
    /// Fewer triples might satisfy it where more would not.
    rests_on_absence: bool,
    rests_on_time: bool,
}

impl Condition {
    pub fn parse(text: &str) -> Result<Condition, Error> {
        let start = body_start(text).ok_or_else(|| {
            invalid("it must be a graph pattern in braces, after any PREFIX lines, such as { ?order ?property 42 }")
        })?;
        let source = Source { text, base: None, inserted: ("ASK {", start), appended: "\n}" };
        let Query::Ask { pattern, base_iri, .. } = source.parse(SparqlParser::parse_query)? else {
            return Err(invalid("it must be a graph pattern in braces, not a whole query"));
        };
        let (needs, reach) = (needs(&pattern), Reach::of(&pattern));
        let printed = pattern.to_string();
        let reads_other_graphs = printed.contains("GRAPH ");
        let rests_on_absence = NOT_MONOTONE.iter().any(|word| printed.contains(word));
        let graph = Variable::new_unchecked("the candidate");
        let walk = TriplePattern {
            subject: graph.clone().into(),
            predicate: NamedNode::new_unchecked(CANDIDATE).into(),
            object: graph.clone().into(),
        };
        let closed = GraphPattern::Project { inner: Box::new(pattern), variables: Vec::new() };
        let each = GraphPattern::Lateral {
            left: Box::new(GraphPattern::Bgp { patterns: vec![walk] }),
            right: Box::new(GraphPattern::Slice { inner: Box::new(closed), start: 0, length: Some(1) }),
        };
        let pattern = GraphPattern::Project { inner: Box::new(each), variables: vec![graph] };
        Ok(Condition {
            query: Query::Select { dataset: None, pattern, base_iri },
            needs,
            reach,
            reads_other_graphs,
            rests_on_absence,
            rests_on_time: printed.contains("NOW("),
        })
    }

    pub fn printed(&self) -> String {
        self.query.to_string()
    }

    /// The candidates that satisfy it.
    pub fn test(
        &self,
        index: &Index,
        foreign: Option<&Foreign>,
        scope: &Scope,
        candidates: &[TermId],
    ) -> Result<Vec<TermId>, Error> {
        if self.reads_other_graphs {
            scope.access.require(Right::Read)?;
        }
        let (dataset, mut passed) = (Dataset::trying(index, scope, candidates).joined_with(foreign), Vec::new());
        if let QueryResults::Solutions(solutions) = evaluate(&self.query, &dataset)? {
            for solution in solutions {
                passed.extend(solution.map_err(evaluation_error)?.get(0).and_then(|name| index.terms.find(name)));
            }
        }
        carry_on().map(|()| passed)
    }

    /// At least every graph that has changed since `stamp` and satisfies it.
    fn candidates(&self, index: &Index, stamp: u64) -> Vec<TermId> {
        let mut names: Vec<_> = self.needs.iter().flat_map(|triples| shortest(index, stamp, triples)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// Where the first brace is that is neither in an IRI nor in a comment.
fn body_start(text: &str) -> Option<usize> {
    let mut until = None;
    text.bytes().position(|byte| {
        match (until, byte) {
            (None, b'{') => return true,
            (None, b'<') => until = Some(b'>'),
            (None, b'#') => until = Some(b'\n'),
            _ => until = until.filter(|end| *end != byte),
        }
        false
    })
}

fn needs(pattern: &GraphPattern) -> Vec<Vec<TriplePattern>> {
    const MOST_ALTERNATIVES: usize = 16;
    use GraphPattern::*;
    let alternatives = match pattern {
        Bgp { patterns } => vec![patterns.clone()],
        Join { left, right } => {
            let right = needs(right);
            needs(left).iter().flat_map(|left| right.iter().map(|right| [&left[..], right].concat())).collect()
        }
        Union { left, right } => [needs(left), needs(right)].concat(),
        LeftJoin { left: inner, .. }
        | Minus { left: inner, .. }
        | Filter { inner, .. }
        | Extend { inner, .. }
        | Project { inner, .. }
        | Distinct { inner } => needs(inner),
        _ => vec![Vec::new()],
    };
    if alternatives.len() > MOST_ALTERNATIVES { vec![Vec::new()] } else { alternatives }
}

/// Walks the changed graphs and the graphs that have each triple side by side, and gives the list that ends first.
fn shortest(index: &Index, stamp: u64, triples: &[TriplePattern]) -> Vec<TermId> {
    let mut walks: Vec<Box<dyn Iterator<Item = TermId>>> = vec![Box::new(index.changed_since(stamp))];
    for triple in triples {
        let terms = [&triple.subject, &triple.predicate.clone().into(), &triple.object].map(|term| match term {
            TermPattern::NamedNode(iri) => Some(index.terms.find(&Term::from(iri.clone()))),
            TermPattern::Literal(literal) => Some(index.terms.find(&Term::from(literal.clone()))),
            _ => None,
        });
        if terms.contains(&Some(None)) {
            return Vec::new();
        }
        walks.push(Box::new(index.search(terms.map(Option::flatten)).map(|quad| quad[3])));
    }
    let mut lists = vec![Vec::new(); walks.len()];
    loop {
        for (walk, list) in walks.iter_mut().zip(&mut lists) {
            match walk.next() {
                Some(name) => list.push(name),
                None => return std::mem::take(list),
            }
        }
    }
}

/// Sorts in the order of delivery, with the ready graphs first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Match {
    unready: bool,
    rank: (Reverse<i64>, u64),
    name: TermId,
    /// The match is void once the graph has another.
    stamp: u64,
}

struct Kept {
    condition: Condition,
    matches: BTreeSet<Match>,
    /// The index's clock when they were found.
    stamp: u64,
    used: u64,
}

/// An index, and what recent conditions found in it.
#[derive(Default)]
pub struct Searchable {
    pub index: Index,
    kept: HashMap<(String, Access), Kept>,
    searches: u64,
}

impl Searchable {
    /// The ids and versions of the first matches.
    pub fn find(
        &mut self,
        text: &str,
        foreign: Option<&Foreign>,
        scope: &Scope,
        ready_only: bool,
        most: usize,
    ) -> Result<Answer, Error> {
        let key = (text.to_owned(), scope.access.clone());
        let mut kept = match self.kept.remove(&key) {
            Some(kept) => kept,
            None => Kept { condition: Condition::parse(text)?, matches: BTreeSet::new(), stamp: 0, used: 0 },
        };
        self.refresh(&mut kept, foreign, scope)?;
        let (mut found, mut void) = (Vec::new(), Vec::new());
        for hit in kept.matches.iter().take_while(|hit| !(ready_only && hit.unready)) {
            match self.index.graph(hit.name).filter(|graph| graph.stamp == hit.stamp) {
                Some(_) if found.len() == most => break,
                Some(graph) => found.push((graph.head.id, graph.head.version)),
                None => void.push(*hit),
            }
        }
        void.iter().for_each(|hit| _ = kept.matches.remove(hit));
        let Condition { rests_on_absence, rests_on_time, .. } = kept.condition;
        let answer = Answer { found, rests_on_absence, rests_on_time, ..Answer::default() };
        self.keep(key, kept);
        Ok(answer)
    }

    fn refresh(&self, kept: &mut Kept, foreign: Option<&Foreign>, scope: &Scope) -> Result<(), Error> {
        let (index, reach) = (&self.index, kept.condition.reach);
        let has_unseen_changes = !scope.hidden.is_empty() || foreign.is_some();
        let passing = reach == Reach::Moment || (reach == Reach::OtherGraphs && has_unseen_changes);
        let outdated = reach == Reach::OtherGraphs && kept.stamp != index.clock;
        let mostly_void = kept.matches.len() > 2 * index.graph_count() + 64;
        if passing || outdated || mostly_void || kept.stamp == 0 {
            (kept.matches, kept.stamp) = (BTreeSet::new(), 0);
        }
        let mut candidates = kept.condition.candidates(index, kept.stamp);
        candidates.retain(|name| {
            index.graph(*name).is_some_and(|graph| graph.stamp > kept.stamp && scope.may_read(&graph.head))
        });
        if !candidates.is_empty() {
            kept.matches.extend(kept.condition.test(index, foreign, scope, &candidates)?.into_iter().filter_map(
                |name| {
                    let graph = index.graph(name)?;
                    Some(Match { unready: !graph.head.ready, rank: graph.head.rank, name, stamp: graph.stamp })
                },
            ));
        }
        kept.stamp = if passing { 0 } else { index.clock };
        Ok(())
    }

    fn keep(&mut self, key: (String, Access), kept: Kept) {
        self.searches += 1;
        if self.kept.len() == MOST_KEPT {
            self.kept.retain(|_, kept| kept.used + MOST_KEPT as u64 / 2 > self.searches);
        }
        self.kept.insert(key, Kept { used: self.searches, ..kept });
    }
}
