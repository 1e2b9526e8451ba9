//! The functions that rewritten expressions call. Their names are not IRIs, so a query cannot call them itself.

use std::cell::Cell;
use std::sync::LazyLock;

use oxrdf::{BlankNode, Literal, NamedNode, Term};
use spareval::QueryEvaluator;
use xxhash_rust::xxh3::xxh3_128;

use super::aggregates::{Extreme, Total};
use super::exact::{Exact, approximate};
use super::operators::Operator;
use super::spelling::{seal, unseal, want_next};

pub const APPROXIMATE: &str = "approximate";
/// The first key by which to sort a term.
pub const COARSE: &str = "coarse";
/// The key that settles ties in the first. Only outsized numbers have one.
pub const FINE: &str = "fine";
/// True, and has the next variable come sealed.
pub const WANT_SEALED: &str = "want sealed";
pub const FAIL: &str = "fail";
pub const SEALED_STRDT: &str = "sealed strdt";
pub const SEEDED_BNODE: &str = "seeded bnode";
pub const DATATYPE: &str = "datatype";
/// Fails, and has [`take_failed_sum`] say so.
pub const FAILED_SUM: &str = "failed sum";
pub const SUM: &str = "sum";
pub const AVG: &str = "avg";
pub const MIN: &str = "min";
pub const MAX: &str = "max";

thread_local! {
    static HAS_FAILED_SUM: Cell<bool> = const { Cell::new(false) };
}

/// Whether a quick sum has failed since the last call.
pub fn take_failed_sum() -> bool {
    HAS_FAILED_SUM.take()
}

pub fn name_of(operator: Operator) -> String {
    format!("{operator:?}")
}

pub static EVALUATOR: LazyLock<QueryEvaluator> = LazyLock::new(|| {
    let name = |name: &str| NamedNode::new_unchecked(name);
    let with_operators = Operator::all().fold(QueryEvaluator::new(), |evaluator, operator| {
        evaluator.with_custom_function(name(&name_of(operator)), move |operands| operator.apply(operands))
    });
    with_operators
        .with_custom_function(name(APPROXIMATE), |terms| terms.first().map(approximate))
        .with_custom_function(name(COARSE), |terms| {
            terms.first().map(|term| Exact::outsized(term).map_or_else(|| term.clone(), |number| number.coarse()))
        })
        .with_custom_function(name(FINE), |terms| {
            Some(Literal::from(Exact::outsized(terms.first()?)?.sort_text()).into())
        })
        .with_custom_function(name(WANT_SEALED), |_| {
            want_next();
            // Any text is true, and needs no parsing.
            Some(Literal::new_simple_literal("y").into())
        })
        .with_custom_function(name(FAILED_SUM), |_| {
            HAS_FAILED_SUM.set(true);
            None
        })
        .with_custom_function(name(FAIL), |_| None)
        .with_custom_function(name(SEALED_STRDT), sealed_strdt)
        .with_custom_function(name(SEEDED_BNODE), seeded_bnode)
        .with_custom_function(name(DATATYPE), |terms| match unseal(terms.first()?.clone()) {
            Term::Literal(literal) => Some(literal.datatype().into_owned().into()),
            _ => None,
        })
        .with_custom_aggregate_function(name(SUM), || Box::new(Total::new(false)))
        .with_custom_aggregate_function(name(AVG), || Box::new(Total::new(true)))
        .with_custom_aggregate_function(name(MIN), || Box::new(Extreme::new(false)))
        .with_custom_aggregate_function(name(MAX), || Box::new(Extreme::new(true)))
});

fn seeded_bnode(terms: &[Term]) -> Option<Term> {
    let [Term::Literal(name), seed] = terms else { return None };
    let label = || format!("b{:x}", xxh3_128(format!("{seed} {name}").as_bytes()));
    (name.datatype() == oxrdf::vocab::xsd::STRING).then(|| BlankNode::new_unchecked(label()).into())
}

fn sealed_strdt(terms: &[Term]) -> Option<Term> {
    let [Term::Literal(text), Term::NamedNode(datatype)] = terms else { return None };
    let is_simple = text.datatype() == oxrdf::vocab::xsd::STRING;
    is_simple.then(|| seal(Literal::new_typed_literal(text.value(), datatype.clone()).into()))
}
