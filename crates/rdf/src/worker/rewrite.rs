//! Rewrites the few patterns that the evaluator would answer otherwise than SPARQL 1.1 says.

use oxrdf::{NamedNode, Variable};
use spargebra::algebra::{
    AggregateExpression, AggregateFunction, Expression, Function, GraphPattern, PropertyPathExpression,
};
use spargebra::term::{GroundTerm, NamedNodePattern, TermPattern};

use super::dataset::Dataset;

pub fn conform(pattern: &mut GraphPattern, dataset: &Dataset<'_>) {
    rewrite(pattern, dataset, false);
}

/// `in_graph` says that the pattern is inside a `GRAPH`, which the evaluator applies only to triple patterns.
fn rewrite(pattern: &mut GraphPattern, dataset: &Dataset<'_>, mut in_graph: bool) {
    match pattern {
        GraphPattern::Graph { name: NamedNodePattern::Variable(name), inner } => {
            let one_by_one = needs_each_graph(inner);
            rewrite(inner, dataset, true);
            if one_by_one {
                *pattern = in_each(name, inner, &dataset.named_graphs());
            }
            return;
        }
        GraphPattern::Graph { .. } => in_graph = true,
        GraphPattern::Path { .. } if !in_graph => return reach_own_end(pattern),
        GraphPattern::Group { aggregates, .. } => aggregates.iter_mut().for_each(|(_, each)| concatenate_strings(each)),
        _ => {}
    }
    parts(pattern).for_each(|part| rewrite(part, dataset, in_graph));
}

fn parts(pattern: &mut GraphPattern) -> impl Iterator<Item = &mut GraphPattern> {
    use GraphPattern::*;
    let parts = match pattern {
        Join { left, right }
        | LeftJoin { left, right, .. }
        | Lateral { left, right }
        | Union { left, right }
        | Minus { left, right } => [Some(left), Some(right)],
        Filter { inner, expr } => [Some(inner), existence(expr)],
        Graph { inner, .. }
        | Extend { inner, .. }
        | OrderBy { inner, .. }
        | Project { inner, .. }
        | Distinct { inner }
        | Reduced { inner }
        | Slice { inner, .. }
        | Group { inner, .. } => [Some(inner), None],
        Bgp { .. } | Path { .. } | Values { .. } | Service { .. } => [None, None],
    };
    parts.into_iter().flatten().map(|part| &mut **part)
}

fn existence(filter: &mut Expression) -> Option<&mut Box<GraphPattern>> {
    match filter {
        Expression::Exists(pattern) => Some(pattern),
        Expression::Not(inner) => existence(inner),
        _ => None,
    }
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
        pattern => parts(pattern).any(needs_each_graph),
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

/// `GROUP_CONCAT` joins its values' strings, and its result has no language.
fn concatenate_strings(aggregate: &mut AggregateExpression) {
    if let AggregateExpression::FunctionCall { name: AggregateFunction::GroupConcat { .. }, expr, .. } = aggregate {
        *expr = Expression::FunctionCall(Function::Str, vec![expr.clone()]);
    }
}
