//! An index as one caller's SPARQL dataset: only the graphs that it may see, arranged as it asked.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::iter::empty;
use std::rc::Rc;

use foldhash::HashSet;
use oxrdf::vocab::xsd;
use oxrdf::{NamedNode, Term};
use spareval::{ExpressionTerm, InternalQuad, QueryableDataset};
use spargebra::algebra::QueryDataset;

use super::expressions::spelling;
use super::foreign::{FIRST_FOREIGN, Foreign};
use super::guard::is_stopping;
use super::index::{Index, Pattern, Quad};
use super::terms::{Node, TermId};
use crate::iri::DEFAULT_GRAPH;
use crate::message::{Head, Reads, Scope};

/// A pattern with this predicate walks the candidates, making each the default graph in turn. That lets one plan try
/// them all. It is no IRI, so neither data nor a query can hold it.
pub const CANDIDATE: &str = "candidate";

enum DefaultGraph<'a> {
    Union,
    Merged(HashSet<TermId>),
    One(Cell<Option<TermId>>, &'a [TermId]),
}

pub struct Dataset<'a> {
    index: &'a Index,
    /// What linked spaces add to it.
    foreign: Option<&'a Foreign>,
    scope: &'a Scope,
    hidden: HashSet<u64>,
    sees_everything: bool,
    /// The stored default graph, which `GRAPH` does not list.
    unnamed: Option<TermId>,
    default: DefaultGraph<'a>,
    named: Option<HashSet<TermId>>,
    /// While this is `Some`, it gathers what is asked for.
    asked_for: RefCell<Option<HashSet<Sought>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Sought {
    Graph(Node),
    /// In any graph.
    Term(Node),
    Everything,
}

impl Scope {
    pub fn may_read(&self, head: &Head) -> bool {
        self.access.covers_type(&head.type_name) && self.access.covers_graph(&head.iri)
    }
}

impl<'a> Dataset<'a> {
    pub fn new(index: &'a Index, scope: &'a Scope, chosen: Option<&QueryDataset>) -> Dataset<'a> {
        let unbounded = scope.access.types.is_empty() && scope.access.graphs.is_empty();
        let mut dataset = Dataset {
            index,
            foreign: None,
            scope,
            hidden: scope.hidden.iter().copied().collect(),
            sees_everything: unbounded && scope.hidden.is_empty() && index.unready == 0,
            unnamed: index.name_of(DEFAULT_GRAPH),
            default: DefaultGraph::Union,
            named: None,
            asked_for: RefCell::default(),
        };
        let seen = |iris: &[NamedNode]| -> HashSet<TermId> {
            iris.iter().filter_map(|iri| index.name_of(iri.as_str())).filter(|name| dataset.sees(*name)).collect()
        };
        let one = |name| DefaultGraph::One(Cell::new(name), &[]);
        let default = match chosen.map(|chosen| seen(&chosen.default)) {
            Some(names) if names.len() > 1 => DefaultGraph::Merged(names),
            Some(names) => one(names.into_iter().next()),
            None if scope.union => DefaultGraph::Union,
            None => one(dataset.unnamed.filter(|name| dataset.sees(*name))),
        };
        dataset.named = chosen.and_then(|chosen| chosen.named.as_deref()).map(seen);
        Dataset { default, ..dataset }
    }

    /// With the first candidate as the default graph, until [`CANDIDATE`] moves on.
    pub fn trying(index: &'a Index, scope: &'a Scope, candidates: &'a [TermId]) -> Dataset<'a> {
        let default = DefaultGraph::One(Cell::new(candidates.first().copied()), candidates);
        Dataset { default, ..Dataset::new(index, scope, None) }
    }

    pub fn joined_with(self, foreign: Option<&'a Foreign>) -> Dataset<'a> {
        Dataset { foreign, ..self }
    }

    #[inline]
    pub fn sees(&self, name: TermId) -> bool {
        let open = |head: &Head| head.ready && !self.hidden.contains(&head.id) && self.scope.may_read(head);
        self.sees_everything || self.index.graph(name).is_some_and(|graph| open(&graph.head))
    }

    /// Notes a search of `graph` for triples that have `term`.
    #[inline]
    fn note(&self, graph: Option<Option<&Node>>, term: Option<&Node>) {
        let Some(asked_for) = &mut *self.asked_for.borrow_mut() else { return };
        asked_for.insert(match graph {
            Some(Some(name)) => Sought::Graph(name.clone()),
            Some(None) if !matches!(self.default, DefaultGraph::Union) => return,
            _ => term.cloned().map_or(Sought::Everything, Sought::Term),
        });
    }

    /// Whether the task will have to be run again, with more from the linked spaces.
    #[inline]
    pub fn is_incomplete(&self) -> bool {
        self.foreign.is_some_and(Foreign::has_missed_any)
    }

    pub fn has_outsized_numbers(&self) -> bool {
        self.index.terms.outsized > 0 || self.foreign.is_some_and(Foreign::has_outsized_numbers)
    }

    pub fn note_searches(&self) {
        self.asked_for.replace(Some(HashSet::default()));
    }

    /// Adds what it has noted, which leaves out a default graph other than the union.
    pub fn add_searches(&self, reads: &mut Reads) {
        for sought in self.asked_for.take().into_iter().flatten() {
            match sought {
                Sought::Graph(name) => reads.iris.extend(self.term(name).try_into().map(NamedNode::into_string)),
                Sought::Term(term) => reads.add_term(self.term(term).to_string()),
                Sought::Everything => reads.everything = true,
            }
        }
    }

    #[inline]
    fn stored(&self, id: TermId) -> &Term {
        self.foreign.map_or_else(|| self.index.terms.get(id), |foreign| foreign.term(self.index, id))
    }

    fn term(&self, node: Node) -> Term {
        match node {
            Node::Stored(id) => self.stored(id).clone(),
            Node::Other(term) => Rc::unwrap_or_clone(term),
        }
    }

    pub fn named_graphs(&self) -> Vec<NamedNode> {
        self.names().filter_map(|name| self.stored(name).clone().try_into().ok()).collect()
    }

    fn names(&self) -> impl Iterator<Item = TermId> {
        self.note(None, None);
        let others = self.foreign.into_iter().flat_map(|foreign| foreign.names(None)).filter(|name| !self.has(*name));
        self.index.changed_since(0).filter(|name| self.lists(*name)).chain(others)
    }

    fn has(&self, name: TermId) -> bool {
        self.index.graph(name).is_some() && self.lists(name)
    }

    #[inline]
    fn lists(&self, name: TermId) -> bool {
        self.named.as_ref().map_or_else(|| Some(name) != self.unnamed && self.sees(name), |named| named.contains(&name))
    }

    fn in_default_graph(&'a self, pattern: Pattern) -> Box<dyn Iterator<Item = Quad> + 'a> {
        let merged = match &self.default {
            DefaultGraph::One(name, _) => {
                return name
                    .get()
                    .map_or_else(|| Box::new(empty()) as _, |name| self.index.search_graph(name, pattern));
            }
            DefaultGraph::Merged(names) => Some(names),
            DefaultGraph::Union => None,
        };
        let mut last = None;
        Box::new(self.index.search(pattern).filter(move |&[subject, predicate, object, graph]| {
            let triple = [subject, predicate, object];
            merged.map_or_else(|| self.sees(graph), |names| names.contains(&graph))
                && last.replace(triple) != Some(triple)
        }))
    }

    /// This space's quads come first, and then those that only others have.
    #[inline]
    fn quads(&'a self, terms: [Option<&Node>; 3], graph: Option<Option<&Node>>) -> Box<dyn Iterator<Item = Quad> + 'a> {
        let own = self.own_quads(terms, graph);
        let Some(foreign) = self.foreign else { return own };
        let is_default = graph == Some(None);
        let is_new = move |&[subject, predicate, object, name]: &Quad| {
            let triple = [subject, predicate, object];
            triple.iter().any(|id| *id >= FIRST_FOREIGN)
                || match is_default {
                    true => self.in_default_graph(triple.map(Some)).next().is_none(),
                    false => !self.lists(name) || self.index.search_graph(name, triple.map(Some)).next().is_none(),
                }
        };
        Box::new(own.chain(foreign.quads(terms, graph).filter(is_new)).take_while(|_| !foreign.has_missed_enough()))
    }

    fn own_quads(
        &'a self,
        terms: [Option<&Node>; 3],
        graph: Option<Option<&Node>>,
    ) -> Box<dyn Iterator<Item = Quad> + 'a> {
        if let (Some(Node::Other(predicate)), DefaultGraph::One(current, candidates)) = (terms[1], &self.default)
            && matches!(&**predicate, Term::NamedNode(iri) if iri.as_str() == CANDIDATE)
        {
            return Box::new(candidates.iter().inspect(|name| current.set(Some(**name))).map(|name| [*name; 4]));
        }
        if terms.iter().any(|term| matches!(term, Some(Node::Other(_) | Node::Stored(FIRST_FOREIGN..)))) {
            return Box::new(empty());
        }
        let pattern = terms.map(|term| if let Some(Node::Stored(id)) = term { Some(*id) } else { None });
        match graph {
            None => Box::new(self.index.search(pattern).filter(|quad| self.lists(quad[3]))),
            Some(None) => self.in_default_graph(pattern),
            Some(Some(Node::Stored(name))) if self.lists(*name) => self.index.search_graph(*name, pattern),
            Some(Some(_)) => Box::new(empty()),
        }
    }
}

impl<'a> QueryableDataset<'a> for &'a Dataset<'a> {
    type InternalTerm = Node;
    type Error = Infallible;

    fn internal_quads_for_pattern(
        &self,
        subject: Option<&Node>,
        predicate: Option<&Node>,
        object: Option<&Node>,
        graph: Option<Option<&Node>>,
    ) -> impl Iterator<Item = Result<InternalQuad<Node>, Infallible>> + use<'a> {
        self.note(graph, predicate.or(subject).or(object));
        let named = graph != Some(None);
        // The walk of the candidates has its own name for a predicate, which must come back as it was asked for.
        let asked = predicate.cloned();
        Dataset::quads(self, [subject, predicate, object], graph).take_while(|_| !is_stopping()).map(move |quad| {
            let [subject, predicate, object, graph] = quad.map(Node::Stored);
            let predicate = asked.clone().unwrap_or(predicate);
            Ok(InternalQuad { subject, predicate, object, graph_name: named.then_some(graph) })
        })
    }

    fn internal_named_graphs(&self) -> impl Iterator<Item = Result<Node, Infallible>> + use<'a> {
        Dataset::names(self).take_while(|_| !is_stopping()).map(|name| Ok(Node::Stored(name)))
    }

    fn contains_internal_graph_name(&self, name: &Node) -> Result<bool, Infallible> {
        self.note(Some(Some(name)), None);
        Ok(matches!(name, Node::Stored(name) if self.has(*name))
            || self.foreign.is_some_and(|foreign| foreign.names(Some(name)).next().is_some()))
    }

    fn internalize_term(&self, term: Term) -> Result<Node, Infallible> {
        let term = spelling::unseal(term);
        let id = self.index.terms.find(&term).or_else(|| self.foreign?.find(&term));
        Ok(id.map_or_else(|| Node::Other(Rc::new(term)), Node::Stored))
    }

    /// Spares numbers, which filters, sorts and sums meet most, a copy of their text and datatype.
    fn externalize_expression_term(&self, node: Node) -> Result<ExpressionTerm, Infallible> {
        let term = match &node {
            Node::Stored(id) => self.stored(*id),
            Node::Other(term) => term,
        };
        if spelling::is_wanted() {
            return Ok(spelling::sealed_copy(term).unwrap_or_else(|| term.clone().into()));
        }
        if let Term::Literal(literal) = term {
            match literal.datatype() {
                xsd::INTEGER if let Ok(number) = literal.value().parse::<i64>() => {
                    return Ok(ExpressionTerm::IntegerLiteral(number.into()));
                }
                xsd::DECIMAL if let Ok(number) = literal.value().parse() => {
                    return Ok(ExpressionTerm::DecimalLiteral(number));
                }
                xsd::DOUBLE if let Ok(number) = literal.value().parse() => {
                    return Ok(ExpressionTerm::DoubleLiteral(number));
                }
                _ => {}
            }
        }
        Ok(term.clone().into())
    }

    fn externalize_term(&self, node: Node) -> Result<Term, Infallible> {
        Ok(self.term(node))
    }
}
