//! Rewrites expressions so that numbers may have any size, and literals keep their spelling.
//!
//! Where the evaluator cannot hold a number it gives an error, which SPARQL turns into a missing value without a word.

mod aggregates;
pub mod exact;
mod functions;
mod operators;
pub mod spelling;

use oxrdf::{Literal, NamedNode, Term, Variable};
use spargebra::algebra::{AggregateExpression, AggregateFunction, Expression, Function};

pub use self::exact::is_outsized;
pub use self::functions::{EVALUATOR, take_failed_sum};
use self::operators::Operator;

/// How `SUM` and `AVG` are worked out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sums {
    Exact,
    /// By the evaluator. The results are right unless [`take_failed_sum`] is then true.
    Quick,
}

/// Rewrites those of one query. It must be shown what binds a variable before what uses it.
pub struct Expressions {
    /// Some variable may hold an outsized number. Until one may, variables are compared and sorted at full speed.
    variables_at_risk: bool,
    sums: Sums,
}

impl Expressions {
    pub fn new(data_has_outsized: bool, sums: Sums) -> Expressions {
        Expressions { variables_at_risk: data_has_outsized, sums }
    }

    /// For a literal that a pattern binds to a variable.
    pub fn constant(&mut self, literal: &Literal) {
        self.variables_at_risk |= is_outsized(literal);
    }

    /// For an expression whose value is used.
    pub fn value(&self, expression: &mut Expression) {
        if let Expression::In(needle, list) = expression
            && list.iter().any(|item| self.is_at_risk(&[needle, item]))
        {
            let tests = list.drain(..).map(|item| Expression::Equal(needle.clone(), Box::new(item))).collect();
            *expression = Expression::In(Box::new(Literal::from(true).into()), tests);
        }
        let needs_help = Operator::of(expression).is_some_and(|operator| {
            !operator.compares()
                || self.is_at_risk(&operands(expression).into_iter().map(|operand| &*operand).collect::<Vec<_>>())
        });
        if needs_help {
            // The evaluator is much quicker, and when it gives an answer that is right.
            let quick = is_only_operators(expression).then(|| expression.clone());
            self.compute_exactly(expression);
            if let Some(quick) = quick {
                *expression = Expression::Coalesce(vec![quick, take(expression)]);
            }
            return;
        }
        match expression {
            Expression::Or(left, right) | Expression::And(left, right) => {
                self.condition(left);
                self.condition(right);
            }
            Expression::Not(inner) => self.condition(inner),
            Expression::If(test, then, otherwise) => {
                self.condition(test);
                self.value(then);
                self.value(otherwise);
            }
            Expression::FunctionCall(Function::IsNumeric, operands) => {
                operands.iter_mut().for_each(|part| self.condition(part))
            }
            Expression::FunctionCall(Function::Str, operands) => operands.iter_mut().for_each(|part| self.sealed(part)),
            Expression::FunctionCall(Function::Datatype, operands) => {
                operands.iter_mut().for_each(|part| self.sealed(part));
                *expression = call(functions::DATATYPE, std::mem::take(operands));
            }
            _ => operands(expression).into_iter().for_each(|part| self.value(part)),
        }
    }

    /// For one that is taken as true or false.
    pub fn condition(&self, expression: &mut Expression) {
        let at_risk = self.may_be_outsized(expression);
        self.value(expression);
        if at_risk {
            *expression = call(functions::APPROXIMATE, vec![take(expression)]);
        }
    }

    /// For one that is bound to a variable.
    pub fn binding(&mut self, expression: &mut Expression) {
        self.variables_at_risk |= self.may_be_outsized(expression);
        // The evaluator binds these two without looking into them.
        if !matches!(expression, Expression::Variable(_) | Expression::Literal(_)) {
            self.sealed(expression);
        }
    }

    /// The expressions to sort by in place of one that may be an outsized number.
    pub fn sort_keys(&self, expression: &mut Expression) -> Option<[Expression; 2]> {
        let at_risk = self.may_be_outsized(expression);
        self.value(expression);
        at_risk.then(|| [functions::COARSE, functions::FINE].map(|key| call(key, vec![expression.clone()])))
    }

    /// Says whether it is a quick sum, whose result must go through [`checked_sum`].
    pub fn aggregate(&mut self, aggregate: &mut AggregateExpression) -> bool {
        let AggregateExpression::FunctionCall { name, expr, .. } = aggregate else { return false };
        let adds = matches!(name, AggregateFunction::Sum | AggregateFunction::Avg);
        let at_risk = adds || self.may_be_outsized(expr);
        let own = |name: &str| AggregateFunction::Custom(NamedNode::new_unchecked(name));
        match name {
            AggregateFunction::Min | AggregateFunction::Max | AggregateFunction::Sample => self.sealed(expr),
            // It joins its values' strings, and its result has no language.
            AggregateFunction::GroupConcat { .. } => {
                *expr = Expression::FunctionCall(Function::Str, vec![take(expr)]);
                self.value(expr);
            }
            _ => self.value(expr),
        }
        if adds && self.sums == Sums::Quick && !self.variables_at_risk {
            return true;
        }
        self.variables_at_risk |= at_risk;
        *name = match name {
            AggregateFunction::Sum => own(functions::SUM),
            AggregateFunction::Avg => own(functions::AVG),
            AggregateFunction::Min => own(functions::MIN),
            AggregateFunction::Max => own(functions::MAX),
            _ => return false,
        };
        false
    }

    /// Has an expression give its term as it was written.
    fn sealed(&self, expression: &mut Expression) {
        match expression {
            Expression::Variable(variable) => {
                // If the variable is unbound, nothing would take the wish up. Both last branches fail: the outer keeps the
                // evaluator from passing the variable on without looking it up.
                let fail = || Box::new(call(functions::FAIL, vec![]));
                let (is_bound, want) = (Expression::Bound(variable.clone()), call(functions::WANT_SEALED, vec![]));
                let test = Expression::If(Box::new(is_bound), Box::new(want), fail());
                *expression = Expression::If(Box::new(test), Box::new(take(expression)), fail());
            }
            Expression::Literal(literal) => {
                if let Term::Literal(sealed) = spelling::seal(literal.clone().into()) {
                    *literal = sealed;
                }
            }
            Expression::If(test, then, otherwise) => {
                self.condition(test);
                self.sealed(then);
                self.sealed(otherwise);
            }
            Expression::Coalesce(choices) => choices.iter_mut().for_each(|part| self.sealed(part)),
            Expression::FunctionCall(Function::StrDt, operands) => {
                operands.iter_mut().for_each(|part| self.value(part));
                *expression = call(functions::SEALED_STRDT, std::mem::take(operands));
            }
            _ => self.value(expression),
        }
    }

    fn compute_exactly(&self, expression: &mut Expression) {
        let Some(operator) = Operator::of(expression) else { return self.value(expression) };
        let mut operands: Vec<_> = operands(expression).into_iter().map(take).collect();
        operands.iter_mut().for_each(|part| self.compute_exactly(part));
        *expression = call(&functions::name_of(operator), operands);
    }

    /// Whether comparing these may meet a number that the evaluator cannot hold.
    fn is_at_risk(&self, operands: &[&Expression]) -> bool {
        operands.iter().any(|operand| self.may_be_outsized(operand))
            && !operands.iter().any(|operand| matches!(operand, Expression::NamedNode(_)))
    }

    fn may_be_outsized(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Variable(_) => self.variables_at_risk,
            Expression::FunctionCall(Function::StrDt, _) => true,
            Expression::Literal(literal) => is_outsized(literal),
            Expression::If(_, then, otherwise) => self.may_be_outsized(then) || self.may_be_outsized(otherwise),
            Expression::Coalesce(choices) => choices.iter().any(|part| self.may_be_outsized(part)),
            _ => Operator::of(expression).is_some_and(|operator| !operator.compares()),
        }
    }
}

pub fn checked_sum(sum: Variable) -> Expression {
    Expression::Coalesce(vec![sum.into(), call(functions::FAILED_SUM, vec![])])
}

pub fn names_blank_node(expression: &Expression) -> bool {
    matches!(expression, Expression::FunctionCall(Function::BNode, name) if !name.is_empty())
}

/// Has a call that [names a blank node](names_blank_node) give another for each value of the seed.
pub fn seed(expression: &mut Expression, seed: &Variable) {
    let name = operands(expression).into_iter().map(take);
    *expression = call(functions::SEEDED_BNODE, name.chain([seed.clone().into()]).collect());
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

/// Such an expression can be given twice, since it has no effects and no part of it is doubled again.
fn is_only_operators(expression: &mut Expression) -> bool {
    matches!(expression, Expression::Variable(_) | Expression::Literal(_) | Expression::NamedNode(_))
        || (Operator::of(expression).is_some() && operands(expression).into_iter().all(is_only_operators))
}

fn call(name: &str, operands: Vec<Expression>) -> Expression {
    Expression::FunctionCall(Function::Custom(NamedNode::new_unchecked(name)), operands)
}

fn take(expression: &mut Expression) -> Expression {
    std::mem::replace(expression, Expression::Coalesce(Vec::new()))
}
