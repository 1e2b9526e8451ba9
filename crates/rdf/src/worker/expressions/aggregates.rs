//! `SUM`, `AVG`, `MIN` and `MAX`, for numbers of any size.

use std::cmp::Ordering;

use bigdecimal::BigDecimal;
use oxrdf::vocab::xsd;
use oxrdf::{Literal, Term};
use spareval::{AggregateFunctionAccumulator, ExpressionTerm};

use super::exact::Exact;
use super::operators::Operator;
use super::spelling::{self, seal, unseal};

/// In the order in which a sum is promoted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    #[default]
    Integer,
    Decimal,
    Float,
    Double,
    NoNumber,
}

/// A sum, kept in three parts so that the commonest terms cost least.
#[derive(Default)]
pub struct Total {
    is_mean: bool,
    kind: Kind,
    count: u64,
    small: i128,
    exact: BigDecimal,
    floating: f64,
}

impl Total {
    pub fn new(is_mean: bool) -> Total {
        Total { is_mean, ..Total::default() }
    }

    fn add(&mut self, term: Term) -> Kind {
        if let Term::Literal(literal) = &term
            && literal.datatype() == xsd::INTEGER
            && let Ok(number) = literal.value().parse::<i64>()
        {
            self.small += i128::from(number);
            return Kind::Integer;
        }
        if let Some(number) = Exact::of(&term) {
            self.exact += number.value;
            return if number.is_integer { Kind::Integer } else { Kind::Decimal };
        }
        let (kind, number) = match term.into() {
            ExpressionTerm::FloatLiteral(number) => (Kind::Float, number.into()),
            ExpressionTerm::DoubleLiteral(number) => (Kind::Double, number.into()),
            _ => (Kind::NoNumber, 0.0),
        };
        self.floating += number;
        kind
    }
}

impl AggregateFunctionAccumulator for Total {
    fn accumulate(&mut self, term: Term) {
        self.kind = self.add(term).max(self.kind);
        self.count += 1;
    }

    fn finish(&mut self) -> Option<Term> {
        let exact = Exact { value: &self.exact + self.small, is_integer: self.kind == Kind::Integer };
        let sum = match self.kind {
            Kind::Integer | Kind::Decimal => exact.into(),
            Kind::Float => Literal::from((exact.to_f64() + self.floating) as f32).into(),
            Kind::Double => Literal::from(exact.to_f64() + self.floating).into(),
            Kind::NoNumber => return None,
        };
        if self.is_mean && self.count > 0 {
            return Operator::Divide.apply(&[sum, Literal::from(self.count).into()]);
        }
        Some(sum)
    }
}

/// The least or greatest term, as it was written.
pub struct Extreme {
    is_greatest: bool,
    best: Option<Term>,
    /// Of the best.
    nearest: Option<f64>,
}

impl Extreme {
    pub fn new(is_greatest: bool) -> Extreme {
        Extreme { is_greatest, best: None, nearest: None }
    }
}

impl AggregateFunctionAccumulator for Extreme {
    fn accumulate(&mut self, term: Term) {
        let nearest = nearest(&term);
        // Rounding keeps the order of numbers, so only ties need more.
        let is_greater = nearest.zip(self.nearest).filter(|(new, best)| new != best).map(|(new, best)| new > best);
        if is_greater == Some(!self.is_greatest) {
            return;
        }
        let term = unseal(term);
        let beats =
            |best: &Term| *best != term && if self.is_greatest { precedes(best, &term) } else { precedes(&term, best) };
        if is_greater.is_some() || self.best.as_ref().is_none_or(beats) {
            (self.best, self.nearest) = (Some(term), nearest);
        }
    }

    fn finish(&mut self) -> Option<Term> {
        self.best.take().map(seal)
    }
}

/// The nearest double to a number of the commonest types, sealed or not.
fn nearest(term: &Term) -> Option<f64> {
    let Term::Literal(literal) = term else { return None };
    let (text, datatype) = (literal.value(), spelling::datatype(literal));
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let is_valid = (datatype == xsd::DECIMAL.as_str() && !text.contains('e') && !text.contains('E'))
        || (datatype == xsd::INTEGER.as_str() && text.parse::<i64>().is_ok())
        || datatype == xsd::DOUBLE.as_str();
    is_valid.then_some(number)
}

/// The order of `ORDER BY`.
fn precedes(first: &Term, second: &Term) -> bool {
    fn by_text(term: &Term) -> (u8, &str, &str, Option<&str>) {
        match term {
            Term::BlankNode(node) => (0, node.as_str(), "", None),
            Term::NamedNode(iri) => (1, iri.as_str(), "", None),
            Term::Literal(literal) => (2, literal.value(), literal.datatype().as_str(), literal.language()),
        }
    }
    let has_value = |term: &Term| matches!(term, Term::Literal(literal) if literal.datatype() != xsd::STRING && literal.language().is_none());
    let by_value = || match (first.clone().into(), second.clone().into()) {
        (ExpressionTerm::DateTimeLiteral(first), ExpressionTerm::DateTimeLiteral(second)) => {
            first.partial_cmp(&second).map(Ordering::is_lt)
        }
        (ExpressionTerm::DateLiteral(first), ExpressionTerm::DateLiteral(second)) => {
            first.partial_cmp(&second).map(Ordering::is_lt)
        }
        _ => Operator::Less.apply(&[first.clone(), second.clone()]).map(|less| less == Literal::from(true).into()),
    };
    (has_value(first) && has_value(second)).then(by_value).flatten().unwrap_or_else(|| by_text(first) < by_text(second))
}
