//! The predicates that make a triple part of a vocabulary.

use oxrdf::vocab::rdfs;
use oxrdf::{NamedNode, NamedNodeRef};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Relation {
    SubClass,
    SubProperty,
    Domain,
    Range,
    SameClass,
    SameProperty,
    Inverse,
}

pub const RELATIONS: [(NamedNodeRef<'static>, Relation); 7] = [
    (rdfs::SUB_CLASS_OF, Relation::SubClass),
    (rdfs::SUB_PROPERTY_OF, Relation::SubProperty),
    (rdfs::DOMAIN, Relation::Domain),
    (rdfs::RANGE, Relation::Range),
    (NamedNodeRef::new_unchecked("http://www.w3.org/2002/07/owl#equivalentClass"), Relation::SameClass),
    (NamedNodeRef::new_unchecked("http://www.w3.org/2002/07/owl#equivalentProperty"), Relation::SameProperty),
    (NamedNodeRef::new_unchecked("http://www.w3.org/2002/07/owl#inverseOf"), Relation::Inverse),
];

impl Relation {
    pub fn of(predicate: &NamedNode) -> Option<Relation> {
        RELATIONS.iter().find(|(iri, _)| iri == predicate).map(|(_, relation)| *relation)
    }
}
