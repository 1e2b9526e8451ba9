//! Rewrites expressions so that numbers may have any size, and literals keep their spelling.
//!
//! Where the evaluator cannot hold a number it gives an error, which SPARQL turns into a missing value without a word.

mod aggregates;
mod exact;
mod functions;
mod operators;
pub mod spelling;

use oxrdf::{Literal, NamedNode, Term};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, Function};

use self::exact::Exact;
pub use self::functions::EVALUATOR;
use self::operators::Operator;

/// For an expression whose value is used.
pub fn value(expression: &mut Expression) {
    if let Expression::In(needle, list) = expression
        && list.iter().any(|item| is_at_risk(&[needle, item]))
    {
        let tests = list.drain(..).map(|item| Expression::Equal(needle.clone(), Box::new(item))).collect();
        *expression = Expression::In(Box::new(Literal::from(true).into()), tests);
    }
    let needs_help = Operator::of(expression).is_some_and(|operator| {
        !operator.compares()
            || is_at_risk(&operands(expression).into_iter().map(|operand| &*operand).collect::<Vec<_>>())
    });
    if needs_help {
        // The evaluator is much quicker, and when it gives an answer that is right.
        let quick = is_only_operators(expression).then(|| expression.clone());
        compute_exactly(expression);
        if let Some(quick) = quick {
            *expression = Expression::Coalesce(vec![quick, take(expression)]);
        }
        return;
    }
    match expression {
        Expression::Or(left, right) | Expression::And(left, right) => {
            condition(left);
            condition(right);
        }
        Expression::Not(inner) => condition(inner),
        Expression::If(test, then, otherwise) => {
            condition(test);
            value(then);
            value(otherwise);
        }
        Expression::FunctionCall(Function::IsNumeric, operands) => operands.iter_mut().for_each(condition),
        Expression::FunctionCall(Function::Str, operands) => operands.iter_mut().for_each(sealed),
        Expression::FunctionCall(Function::Datatype, operands) => {
            operands.iter_mut().for_each(sealed);
            *expression = call(functions::DATATYPE, std::mem::take(operands));
        }
        _ => operands(expression).into_iter().for_each(value),
    }
}

/// For one that is taken as true or false.
pub fn condition(expression: &mut Expression) {
    let at_risk = may_be_outsized(expression);
    value(expression);
    if at_risk {
        *expression = call(functions::APPROXIMATE, vec![take(expression)]);
    }
}

/// For one that is bound to a variable.
pub fn binding(expression: &mut Expression) {
    // The evaluator binds these two without looking into them.
    if !matches!(expression, Expression::Variable(_) | Expression::Literal(_)) {
        sealed(expression);
    }
}

/// The expressions to sort by in place of one that may be an outsized number.
pub fn sort_keys(expression: &mut Expression) -> Option<[Expression; 2]> {
    let at_risk = may_be_outsized(expression);
    value(expression);
    at_risk.then(|| [functions::COARSE, functions::FINE].map(|key| call(key, vec![expression.clone()])))
}

pub fn aggregate(aggregate: &mut AggregateExpression) {
    let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { return };
    let own = |name: &str| AggregateFunction::Custom(NamedNode::new_unchecked(name));
    match name {
        AggregateFunction::Min | AggregateFunction::Max | AggregateFunction::Sample => sealed(expr),
        // It joins its values' strings, and its result has no language.
        AggregateFunction::GroupConcat { .. } => {
            *expr = Expression::FunctionCall(Function::Str, vec![take(expr)]);
            value(expr);
        }
        _ => value(expr),
    }
    *name = match name {
        AggregateFunction::Sum => own(functions::SUM),
        AggregateFunction::Avg => own(functions::AVG),
        AggregateFunction::Min => own(functions::MIN),
        AggregateFunction::Max => own(functions::MAX),
        _ => return,
    };
}

pub fn operands(expression: &mut Expression) -> Vec<&mut Expression> {
    use Expression::*;
    match expression {
        Or(left, right)
        | And(left, right)
        | Equal(left, right)
        | SameTerm(left, right)
        | Greater(left, right)
        | GreaterOrEqual(left, right)
        | Less(left, right)
        | LessOrEqual(left, right)
        | Add(left, right)
        | Subtract(left, right)
        | Multiply(left, right)
        | Divide(left, right) => vec![left, right],
        UnaryPlus(inner) | UnaryMinus(inner) | Not(inner) => vec![inner],
        If(test, then, otherwise) => vec![test, then, otherwise],
        In(needle, list) => std::iter::once(&mut **needle).chain(list).collect(),
        Coalesce(list) | FunctionCall(_, list) => list.iter_mut().collect(),
        NamedNode(_) | Literal(_) | Variable(_) | Bound(_) | Exists(_) => Vec::new(),
    }
}

/// Has an expression give its term as it was written.
fn sealed(expression: &mut Expression) {
    match expression {
        Expression::Variable(_) => {
            // The test fails before it has any effect if the variable is unbound. The last branch is never taken: it
            // keeps the evaluator from passing the variable on without looking it up.
            let (test, never) =
                (call(functions::WANT_SEALED, vec![expression.clone()]), call(functions::WANT_SEALED, vec![]));
            *expression = Expression::If(Box::new(test), Box::new(take(expression)), Box::new(never));
        }
        Expression::Literal(literal) => {
            if let Term::Literal(sealed) = spelling::seal(literal.clone().into()) {
                *literal = sealed;
            }
        }
        Expression::If(test, then, otherwise) => {
            condition(test);
            sealed(then);
            sealed(otherwise);
        }
        Expression::Coalesce(choices) => choices.iter_mut().for_each(sealed),
        Expression::FunctionCall(Function::StrDt, operands) => {
            operands.iter_mut().for_each(value);
            *expression = call(functions::SEALED_STRDT, std::mem::take(operands));
        }
        _ => value(expression),
    }
}

fn compute_exactly(expression: &mut Expression) {
    let Some(operator) = Operator::of(expression) else { return value(expression) };
    let mut operands: Vec<_> = operands(expression).into_iter().map(take).collect();
    operands.iter_mut().for_each(compute_exactly);
    *expression = call(&functions::name_of(operator), operands);
}

/// Such an expression can be given twice, since it has no effects and no part of it is doubled again.
fn is_only_operators(expression: &mut Expression) -> bool {
    matches!(expression, Expression::Variable(_) | Expression::Literal(_) | Expression::NamedNode(_))
        || (Operator::of(expression).is_some() && operands(expression).into_iter().all(is_only_operators))
}

/// Whether comparing these may meet a number that the evaluator cannot hold.
fn is_at_risk(operands: &[&Expression]) -> bool {
    operands.iter().any(|operand| may_be_outsized(operand))
        && !operands.iter().any(|operand| matches!(operand, Expression::NamedNode(_)))
}

fn may_be_outsized(expression: &Expression) -> bool {
    match expression {
        Expression::Variable(_) | Expression::FunctionCall(Function::StrDt, _) => true,
        Expression::Literal(literal) => Exact::outsized(&literal.clone().into()).is_some(),
        Expression::If(_, then, otherwise) => may_be_outsized(then) || may_be_outsized(otherwise),
        Expression::Coalesce(choices) => choices.iter().any(may_be_outsized),
        _ => Operator::of(expression).is_some_and(|operator| !operator.compares()),
    }
}

fn call(name: &str, operands: Vec<Expression>) -> Expression {
    Expression::FunctionCall(Function::Custom(NamedNode::new_unchecked(name)), operands)
}

fn take(expression: &mut Expression) -> Expression {
    std::mem::replace(expression, Expression::Coalesce(Vec::new()))
}
