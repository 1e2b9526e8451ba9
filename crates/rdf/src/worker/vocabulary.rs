//! The RDFS and OWL statements that mediation applies, and what follows from them.

use foldhash::{HashMap, HashSet};
use oxrdf::vocab::rdf;
use oxrdf::{Term, Triple};

use super::index::Index;
use super::relation::{RELATIONS, Relation};
use crate::message::Scope;

/// For each class or property, what it is directly related to.
#[derive(Default, PartialEq, Eq)]
pub struct Vocabulary(HashMap<Term, HashSet<(Relation, Term)>>);

impl Vocabulary {
    /// From the ready graphs that the caller may read.
    pub fn statements(index: &Index, scope: &Scope) -> Vec<Triple> {
        let mut triples = Vec::new();
        for (iri, _) in RELATIONS {
            let Some(predicate) = index.terms.find(&iri.into()) else { continue };
            for [subject, _, object, graph] in index.search([None, Some(predicate), None]) {
                if index.graph(graph).is_some_and(|graph| {
                    graph.head.ready
                        && scope.may_read(&graph.head)
                        && scope.hidden.binary_search(&graph.head.id).is_err()
                }) && let Ok(subject) = index.terms.get(subject).clone().try_into()
                {
                    triples.push(Triple { subject, predicate: iri.into(), object: index.terms.get(object).clone() });
                }
            }
        }
        triples
    }

    pub fn of_graph(triples: &[Triple]) -> Vocabulary {
        let mut vocabulary = Vocabulary::default();
        for triple in triples {
            if let Some(relation) = Relation::of(&triple.predicate) {
                vocabulary.add(&triple.subject.clone().into(), relation, &triple.object);
            }
        }
        vocabulary
    }

    fn add(&mut self, subject: &Term, relation: Relation, object: &Term) {
        let (relation, both_ways) = match relation {
            Relation::SameClass => (Relation::SubClass, true),
            Relation::SameProperty => (Relation::SubProperty, true),
            relation => (relation, relation == Relation::Inverse),
        };
        self.0.entry(subject.clone()).or_default().insert((relation, object.clone()));
        if both_ways {
            self.0.entry(object.clone()).or_default().insert((relation, subject.clone()));
        }
    }

    /// Gives `derive` what follows from one triple in one step.
    pub fn consequences(&self, triple: &Triple, mut derive: impl FnMut(Triple)) {
        if self.0.is_empty() {
            return;
        }
        let (subject, predicate) = (Term::from(triple.subject.clone()), Term::from(triple.predicate.clone()));
        let (object, is_a) = (&triple.object, Term::from(rdf::TYPE));
        let mut state = |subject: &Term, predicate: &Term, object: &Term| {
            // A literal cannot be a subject, and only an IRI can be a predicate.
            if let (Ok(subject), Ok(predicate)) = (subject.clone().try_into(), predicate.clone().try_into()) {
                derive(Triple { subject, predicate, object: object.clone() });
            }
        };
        for (relation, other) in self.0.get(&predicate).into_iter().flatten() {
            match relation {
                Relation::SubProperty => state(&subject, other, object),
                Relation::Inverse => state(object, other, &subject),
                Relation::Domain => state(&subject, &is_a, other),
                Relation::Range => state(object, &is_a, other),
                _ => {}
            }
        }
        let inherited = match Relation::of(&triple.predicate) {
            Some(relation @ (Relation::SubClass | Relation::SubProperty)) => relation,
            None if predicate == is_a => Relation::SubClass,
            _ => return,
        };
        for (_, broader) in self.0.get(object).into_iter().flatten().filter(|(relation, _)| *relation == inherited) {
            state(&subject, &predicate, broader);
        }
    }
}
