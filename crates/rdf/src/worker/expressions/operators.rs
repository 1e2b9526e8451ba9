//! SPARQL's operators on numbers, for operands and results of any size.

use bigdecimal::{BigDecimal, RoundingMode};
use oxrdf::vocab::{rdf, xsd};
use oxrdf::{Literal, NamedNodeRef, Term, Variable};
use spareval::{ExpressionTerm, QueryEvaluator};
use spargebra::algebra::{Expression, Function};
use sparopt::algebra::Expression as Planned;

use super::exact::{Exact, approximate};

/// Each fails if any of its operands does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Plus,
    Minus,
    Abs,
    Ceil,
    Floor,
    Round,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Cast(NamedNodeRef<'static>),
}

use Operator::*;

const CASTS: [NamedNodeRef<'_>; 5] = [xsd::INTEGER, xsd::DECIMAL, xsd::DOUBLE, xsd::FLOAT, xsd::BOOLEAN];
const COMPARISONS: [Operator; 5] = [Equal, Less, LessOrEqual, Greater, GreaterOrEqual];

impl Operator {
    pub fn all() -> impl Iterator<Item = Operator> {
        let arithmetic = [Add, Subtract, Multiply, Divide, Plus, Minus, Abs, Ceil, Floor, Round];
        arithmetic.into_iter().chain(COMPARISONS).chain(CASTS.map(Cast))
    }

    pub fn of(expression: &Expression) -> Option<Operator> {
        Some(match expression {
            Expression::Add(..) => Add,
            Expression::Subtract(..) => Subtract,
            Expression::Multiply(..) => Multiply,
            Expression::Divide(..) => Divide,
            Expression::UnaryPlus(_) => Plus,
            Expression::UnaryMinus(_) => Minus,
            Expression::Equal(..) => Equal,
            Expression::Less(..) => Less,
            Expression::LessOrEqual(..) => LessOrEqual,
            Expression::Greater(..) => Greater,
            Expression::GreaterOrEqual(..) => GreaterOrEqual,
            Expression::FunctionCall(Function::Abs, _) => Abs,
            Expression::FunctionCall(Function::Ceil, _) => Ceil,
            Expression::FunctionCall(Function::Floor, _) => Floor,
            Expression::FunctionCall(Function::Round, _) => Round,
            Expression::FunctionCall(Function::Custom(name), operands) if operands.len() == 1 => {
                Cast(CASTS.into_iter().find(|cast| name == cast)?)
            }
            _ => return None,
        })
    }

    pub fn compares(self) -> bool {
        COMPARISONS.contains(&self)
    }

    pub fn apply(self, operands: &[Term]) -> Option<Term> {
        let (first, last) = (operands.first()?, operands.last()?);
        if let Cast(datatype @ (xsd::INTEGER | xsd::DECIMAL)) = self {
            return cast(first, datatype == xsd::INTEGER).or_else(|| self.delegate(first, last));
        }
        match Exact::of(first).zip(Exact::of(last)) {
            Some((first, last)) if !matches!(self, Cast(_)) => self.compute(&first, &last),
            _ => self.delegate(first, last),
        }
    }

    /// An operator with one operand has it as both.
    fn compute(self, first: &Exact, last: &Exact) -> Option<Term> {
        let (left, right) = (&first.value, &last.value);
        let truth = |truth: bool| Some(Literal::from(truth).into());
        let value = match self {
            Add => left + right,
            Subtract => left - right,
            Multiply => first.times(last),
            Divide => first.over(last)?,
            Plus | Cast(_) => left.clone(),
            Minus => -left,
            Abs => left.abs(),
            Ceil => left.with_scale_round(0, RoundingMode::Ceiling),
            Floor => left.with_scale_round(0, RoundingMode::Floor),
            Round => (left + BigDecimal::new(5.into(), 1)).with_scale_round(0, RoundingMode::Floor),
            Equal => return truth(left == right),
            Less => return truth(left < right),
            LessOrEqual => return truth(left <= right),
            Greater => return truth(left > right),
            GreaterOrEqual => return truth(left >= right),
        };
        Some(Exact { value, is_integer: first.is_integer && last.is_integer && self != Divide }.into())
    }

    /// Leaves doubles, dates and the rest to the evaluator.
    fn delegate(self, first: &Term, last: &Term) -> Option<Term> {
        // Setting it up costs far more than these failures, which a filter over mixed terms meets in most rows.
        let is_text = |term: &Term| !matches!(term, Term::Literal(literal) if ![xsd::STRING, rdf::LANG_STRING].contains(&literal.datatype()));
        match (self, is_text(first), is_text(last)) {
            (Equal | Cast(_), ..) | (_, false, false) => {}
            (_, true, true) if self.compares() => {}
            _ => return None,
        }
        let names = ["left", "right"].map(Variable::new_unchecked);
        let [left, right] = names.clone().map(|name| Box::new(Planned::Variable(name)));
        let expression = match self {
            Add => Planned::Add(left, right),
            Subtract => Planned::Subtract(left, right),
            Multiply => Planned::Multiply(left, right),
            Divide => Planned::Divide(left, right),
            Plus => Planned::UnaryPlus(left),
            Minus => Planned::UnaryMinus(left),
            Abs => Planned::FunctionCall(Function::Abs, vec![*left]),
            Ceil => Planned::FunctionCall(Function::Ceil, vec![*left]),
            Floor => Planned::FunctionCall(Function::Floor, vec![*left]),
            Round => Planned::FunctionCall(Function::Round, vec![*left]),
            Equal => Planned::Equal(left, right),
            Less => Planned::Less(left, right),
            LessOrEqual => Planned::LessOrEqual(left, right),
            Greater => Planned::Greater(left, right),
            GreaterOrEqual => Planned::GreaterOrEqual(left, right),
            Cast(datatype) => Planned::FunctionCall(Function::Custom(datatype.into()), vec![*left]),
        };
        QueryEvaluator::new().evaluate_expression(&expression, names.iter().zip([first, last].map(approximate)))
    }
}

/// `None` leaves it to the evaluator.
fn cast(term: &Term, is_integer: bool) -> Option<Term> {
    let value = match term.clone().into() {
        ExpressionTerm::StringLiteral(text) => Exact::parse(text.trim_ascii(), is_integer)?.value,
        ExpressionTerm::DoubleLiteral(number) => Exact::parse(&f64::from(number).to_string(), false)?.value,
        ExpressionTerm::FloatLiteral(number) => Exact::parse(&f32::from(number).to_string(), false)?.value,
        _ => Exact::of(term)?.value,
    };
    Some(Exact { value: if is_integer { value.with_scale(0) } else { value }, is_integer }.into())
}
