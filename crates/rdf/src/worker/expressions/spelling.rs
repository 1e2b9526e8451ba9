//! Carries a typed literal through the evaluator as it was written.
//!
//! The evaluator turns `19.90` into a value, and so forgets its spelling, but leaves alone a literal whose type it does
//! not know. So a literal is sealed by putting [`SEAL`] before its datatype, and unsealed when it is bound to a variable.

use std::cell::Cell;

use oxrdf::vocab::{rdf, xsd};
use oxrdf::{Literal, NamedNode, Term};
use spareval::ExpressionTerm;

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
    sealed_copy(&term).map_or(term, Term::from)
}

/// `None` if it has no spelling to lose.
pub fn sealed_copy(term: &Term) -> Option<ExpressionTerm> {
    let Term::Literal(literal) = term else { return None };
    let datatype = literal.datatype();
    (datatype != xsd::STRING && datatype != rdf::LANG_STRING).then(|| ExpressionTerm::OtherTypedLiteral {
        value: literal.value().to_owned(),
        datatype: NamedNode::new_unchecked(SEAL.to_owned() + datatype.as_str()),
    })
}

/// The datatype of a literal, sealed or not.
pub fn datatype(literal: &Literal) -> &str {
    let datatype = literal.datatype().as_str();
    datatype.strip_prefix(SEAL).unwrap_or(datatype)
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
