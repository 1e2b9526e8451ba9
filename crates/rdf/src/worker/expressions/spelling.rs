//! Carries a typed literal through the evaluator as it was written.
//!
//! The evaluator turns `19.90` into a value, and so forgets its spelling, but leaves alone a literal whose type it does
//! not know. So a literal is sealed by putting [`SEAL`] before its datatype, and unsealed when it is bound to a variable.

use std::cell::Cell;

use oxrdf::vocab::{rdf, xsd};
use oxrdf::{Literal, NamedNode, Term};

/// No IRI has a space, so neither data nor a query can hold such a datatype.
const SEAL: &str = "sealed ";

thread_local! {
    static WANTED: Cell<bool> = const { Cell::new(false) };
}

/// Has the next variable that the evaluator looks up come sealed.
pub fn want_next() {
    WANTED.set(true);
}

#[inline]
pub fn is_wanted() -> bool {
    WANTED.take()
}

pub fn seal(term: Term) -> Term {
    match term {
        Term::Literal(literal) if ![xsd::STRING, rdf::LANG_STRING].contains(&literal.datatype()) => {
            let datatype = NamedNode::new_unchecked([SEAL, literal.datatype().as_str()].concat());
            Literal::new_typed_literal(literal.destruct().0, datatype).into()
        }
        term => term,
    }
}

#[inline]
pub fn unseal(term: Term) -> Term {
    if let Term::Literal(literal) = &term
        && let Some(datatype) = literal.datatype().as_str().strip_prefix(SEAL)
    {
        return Literal::new_typed_literal(literal.value(), NamedNode::new_unchecked(datatype)).into();
    }
    term
}
