//! Rewrites the few patterns that the evaluator would answer otherwise than SPARQL 1.1 says.

use oxrdf::{NamedNode, Variable};
use spargebra::algebra::{
    AggregateExpression, Expression, Function, GraphPattern, OrderExpression, PropertyPathExpression,
};
use spargebra::term::{GroundTerm, NamedNodePattern, TermPattern};

use super::dataset::Dataset;
use super::expressions::{self, Expressions, Sums};

pub fn conform(pattern: &mut GraphPattern, dataset: &Dataset<'_>, sums: Sums) {
    let expressions = Expressions::new(dataset.has_outsized_numbers(), sums);
    Rewriter { dataset, expressions, variables: 0, seeds: Vec::new() }.rewrite(pattern, false);
}

struct Rewriter<'a> {
    dataset: &'a Dataset<'a>,
    expressions: Expressions,
    variables: usize,
    seeds: Vec<Variable>,
}

impl Rewriter<'_> {
    /// `in_graph` says that the pattern is inside a `GRAPH`, which the evaluator applies only to triple patterns.
    fn rewrite(&mut self, pattern: &mut GraphPattern, in_graph: bool) {
        if let GraphPattern::Graph { name: NamedNodePattern::Variable(name), inner } = pattern {
            let (name, one_by_one) = (name.clone(), needs_each_graph(inner));
            let is_confused = !matches!(**inner, GraphPattern::Bgp { .. }) && mentions(inner, &name);
            self.rewrite(inner, true);
            if one_by_one {
                *pattern = in_each(&name, inner, &self.dataset.named_graphs());
            } else if is_confused {
                *pattern = self.name_afterwards(name, std::mem::take(inner));
            }
            return;
        }
        let in_graph = in_graph || matches!(pattern, GraphPattern::Graph { .. });
        parts(pattern).into_iter().for_each(|part| self.rewrite(part, in_graph));
        self.seed_blank_nodes(pattern);
        match pattern {
            GraphPattern::Values { bindings, .. } => {
                for term in bindings.iter().flatten() {
                    if let Some(GroundTerm::Literal(literal)) = term {
                        self.expressions.constant(literal);
                    }
                }
            }
            GraphPattern::Path { subject, object, .. } => {
                for end in [subject, object] {
                    if let TermPattern::Literal(literal) = end {
                        self.expressions.constant(literal);
                    }
                }
                if !in_graph {
                    reach_own_end(pattern);
                }
            }
            GraphPattern::Filter { expr, .. } | GraphPattern::LeftJoin { expression: Some(expr), .. } => {
                self.expressions.condition(expr);
            }
            GraphPattern::Extend { expression, .. } => self.expressions.binding(expression),
            GraphPattern::Group { aggregates, .. } => {
                let mut checks = Vec::new();
                for (variable, aggregate) in aggregates {
                    if self.expressions.aggregate(aggregate) {
                        let unchecked = self.new_variable();
                        checks.push((
                            std::mem::replace(variable, unchecked.clone()),
                            expressions::checked_sum(unchecked),
                        ));
                    }
                }
                for (variable, expression) in checks {
                    *pattern = GraphPattern::Extend { inner: Box::new(std::mem::take(pattern)), variable, expression };
                }
            }
            GraphPattern::OrderBy { inner, expression } => {
                *expression = expression.drain(..).flat_map(|key| self.sort_by(key, inner)).collect();
            }
            _ => {}
        }
    }

    /// One that no query can spell.
    fn new_variable(&mut self) -> Variable {
        self.variables += 1;
        Variable::new_unchecked(format!("made {}", self.variables))
    }

    /// `BNODE("a")` is one node throughout a solution and another in the next, where the evaluator has the same in all.
    fn seed_blank_nodes(&mut self, pattern: &mut GraphPattern) {
        let (mut parts, mut pending) = members(pattern);
        let (Some(inner), mut seed) = (parts.pop(), None) else { return };
        while let Some(expression) = pending.pop() {
            if expressions::names_blank_node(expression) {
                expressions::seed(expression, seed.get_or_insert_with(|| self.seed_of(inner)));
            }
            pending.extend(expressions::operands(expression));
        }
    }

    /// A variable that has another value in each of the pattern's solutions.
    fn seed_of(&mut self, pattern: &mut GraphPattern) -> Variable {
        let mut below = &*pattern;
        loop {
            below = match below {
                GraphPattern::Extend { variable, .. } if self.seeds.contains(variable) => return variable.clone(),
                GraphPattern::Extend { inner, .. } | GraphPattern::Filter { inner, .. } => inner,
                _ => break,
            }
        }
        let (variable, expression) = (self.new_variable(), Expression::FunctionCall(Function::BNode, Vec::new()));
        *pattern =
            GraphPattern::Extend { inner: Box::new(std::mem::take(pattern)), variable: variable.clone(), expression };
        self.seeds.push(variable.clone());
        variable
    }

    /// The variable of `GRAPH` is not in scope inside its braces, where the evaluator would have it bound.
    fn name_afterwards(&mut self, name: Variable, inner: Box<GraphPattern>) -> GraphPattern {
        let graph = self.new_variable();
        let unbound = Expression::Not(Box::new(Expression::Bound(name.clone())));
        let same = Expression::SameTerm(Box::new(name.clone().into()), Box::new(graph.clone().into()));
        let agreeing = GraphPattern::Filter {
            expr: Expression::Or(Box::new(unbound), Box::new(same)),
            inner: Box::new(GraphPattern::Graph { name: graph.clone().into(), inner }),
        };
        GraphPattern::Extend { inner: Box::new(agreeing), variable: name, expression: graph.into() }
    }

    /// New keys are bound beforehand, since the evaluator would work them out for each comparison.
    fn sort_by(&mut self, mut key: OrderExpression, inner: &mut Box<GraphPattern>) -> Vec<OrderExpression> {
        let direction =
            if matches!(key, OrderExpression::Asc(_)) { OrderExpression::Asc } else { OrderExpression::Desc };
        let (OrderExpression::Asc(by) | OrderExpression::Desc(by)) = &mut key;
        let Some(keys) = self.expressions.sort_keys(by) else { return vec![key] };
        let bind = |expression| {
            let variable = self.new_variable();
            **inner = GraphPattern::Extend { inner: std::mem::take(inner), variable: variable.clone(), expression };
            direction(variable.into())
        };
        keys.map(bind).into()
    }
}

/// The patterns and the expressions directly inside one.
fn members(pattern: &mut GraphPattern) -> (Vec<&mut GraphPattern>, Vec<&mut Expression>) {
    use GraphPattern::*;
    match pattern {
        Join { left, right } | Lateral { left, right } | Union { left, right } | Minus { left, right } => {
            (vec![left, right], Vec::new())
        }
        LeftJoin { left, right, expression } => (vec![left, right], expression.iter_mut().collect()),
        Filter { inner, expr: expression } | Extend { inner, expression, .. } => (vec![inner], vec![expression]),
        OrderBy { inner, expression } => {
            let keys = expression.iter_mut().map(|(OrderExpression::Asc(key) | OrderExpression::Desc(key))| key);
            (vec![inner], keys.collect())
        }
        Graph { inner, .. } | Project { inner, .. } | Distinct { inner } | Reduced { inner } | Slice { inner, .. } => {
            (vec![inner], Vec::new())
        }
        Group { inner, aggregates, .. } => {
            let operands = aggregates.iter_mut().filter_map(|(_, aggregate)| match aggregate {
                AggregateExpression::FunctionCall { expr, .. } => Some(expr),
                AggregateExpression::CountSolutions { .. } => None,
            });
            (vec![inner], operands.collect())
        }
        Bgp { .. } | Path { .. } | Values { .. } | Service { .. } => Default::default(),
    }
}

/// The patterns directly inside one, with those of `EXISTS`.
pub fn parts(pattern: &mut GraphPattern) -> Vec<&mut GraphPattern> {
    let (mut parts, mut pending) = members(pattern);
    while let Some(expression) = pending.pop() {
        match expression {
            Expression::Exists(pattern) => parts.push(pattern),
            expression => pending.extend(expressions::operands(expression)),
        }
    }
    parts
}

/// It goes by the printed form, in which a literal can only make it err on the safe side.
fn mentions(pattern: &GraphPattern, variable: &Variable) -> bool {
    let text = pattern.to_string();
    text.split(&variable.to_string()).skip(1).any(|after| !after.starts_with(char::is_alphanumeric))
}

/// The evaluator matches `GRAPH ?g` in one pass, with `?g` as one more variable of each triple. That is wrong for a
/// subquery, for `VALUES` with no triple to bind `?g`, and for a `MINUS` whose sides would share only `?g`.
fn needs_each_graph(pattern: &mut GraphPattern) -> bool {
    let is_values = |side: &GraphPattern| matches!(side, GraphPattern::Values { .. });
    match pattern {
        GraphPattern::Project { .. } | GraphPattern::Values { .. } => true,
        GraphPattern::Join { left, right } if is_values(left) => needs_each_graph(right),
        GraphPattern::Join { left, right } if is_values(right) => needs_each_graph(left),
        GraphPattern::Minus { left, right } if !share_variables(left, right) => true,
        GraphPattern::Graph { .. } => false,
        pattern => parts(pattern).into_iter().any(needs_each_graph),
    }
}

fn share_variables(left: &GraphPattern, right: &GraphPattern) -> bool {
    let (mut variables, mut shared) = (Vec::new(), false);
    left.on_in_scope_variable(|variable| variables.push(variable));
    right.on_in_scope_variable(|variable| shared |= variables.contains(&variable));
    shared
}

/// The standard's own definition: a union over the graphs. It is balanced, since the planner recurses.
fn in_each(name: &Variable, inner: &GraphPattern, graphs: &[NamedNode]) -> GraphPattern {
    match graphs {
        [] => GraphPattern::Values { variables: vec![name.clone()], bindings: Vec::new() },
        [graph] => GraphPattern::Join {
            left: Box::new(binding(name, graph.clone().into())),
            right: Box::new(GraphPattern::Graph { name: graph.clone().into(), inner: Box::new(inner.clone()) }),
        },
        _ => {
            let (left, right) = graphs.split_at(graphs.len() / 2);
            let [left, right] = [left, right].map(|half| Box::new(in_each(name, inner, half)));
            GraphPattern::Union { left, right }
        }
    }
}

fn binding(variable: &Variable, term: GroundTerm) -> GraphPattern {
    GraphPattern::Values { variables: vec![variable.clone()], bindings: vec![vec![Some(term)]] }
}

/// A path of no steps leads from a term to itself even if the graph does not have that term.
fn reach_own_end(pattern: &mut GraphPattern) {
    use PropertyPathExpression::{ZeroOrMore, ZeroOrOne};
    let GraphPattern::Path { subject, path: ZeroOrMore(_) | ZeroOrOne(_), object } = &*pattern else { return };
    let ((TermPattern::Variable(free), fixed) | (fixed, TermPattern::Variable(free))) = (subject, object) else {
        return;
    };
    let (term, constant): (GroundTerm, Expression) = match fixed {
        TermPattern::NamedNode(iri) => (iri.clone().into(), iri.clone().into()),
        TermPattern::Literal(literal) => (literal.clone().into(), literal.clone().into()),
        _ => return,
    };
    let itself = Expression::SameTerm(Box::new(free.clone().into()), Box::new(constant));
    let others = GraphPattern::Filter { expr: Expression::Not(Box::new(itself)), inner: Box::new(pattern.clone()) };
    *pattern = GraphPattern::Union { left: Box::new(binding(free, term)), right: Box::new(others) };
}
