//! Evaluates a query and writes its results.

use std::cell::Cell;
use std::io::{self, Write};

use oxrdf::NamedNode;
use sparesults::{QueryResultsFormat, QueryResultsSerializer};
use spareval::{QueryEvaluationError, QueryResults, QuerySolutionIter, QueryTripleIter};
use spargebra::Query;
use spargebra::algebra::{GraphPattern, QueryDataset};
use tupled_model::error::{Error, clip};

use super::dataset::Dataset;
use super::expressions::{EVALUATOR, Sums, take_failed_sum};
use super::foreign::Foreign;
use super::guard::carry_on;
use super::index::Index;
use super::rewrite::conform;
use crate::message::{Answer, Outcome, Protocol, ResultSyntax, Scope};
use crate::refusals::invalid;
use crate::syntax::{Syntax, require_size};
use crate::xml;

#[derive(Clone, Copy)]
pub struct Output {
    pub results: ResultSyntax,
    pub rdf: Syntax,
    pub most: usize,
}

pub fn evaluation_error(fault: QueryEvaluationError) -> Error {
    match fault {
        QueryEvaluationError::UnsupportedService(_) => {
            invalid("SERVICE reaches no network here; write that data to the space as a graph")
        }
        fault => invalid(format!("{:.300}", fault.to_string())),
    }
}

pub fn evaluate<'a>(query: &Query, dataset: &'a Dataset<'a>) -> Result<QueryResults<'a>, Error> {
    evaluate_with(query, dataset, Sums::Exact)
}

/// The dataset alone decides what `FROM` means, because it also knows what the caller may see.
fn evaluate_with<'a>(query: &Query, dataset: &'a Dataset<'a>, sums: Sums) -> Result<QueryResults<'a>, Error> {
    let mut query = query.clone();
    conform(pattern_of(&mut query), dataset, sums);
    let mut prepared = EVALUATOR.prepare(&query);
    *prepared.dataset_mut() = Default::default();
    prepared.execute(dataset).map_err(evaluation_error)
}

pub fn pattern_of(query: &mut Query) -> &mut GraphPattern {
    let (Query::Select { pattern, .. }
    | Query::Construct { pattern, .. }
    | Query::Describe { pattern, .. }
    | Query::Ask { pattern, .. }) = query;
    pattern
}

impl Protocol {
    pub fn dataset(&self) -> Result<Option<QueryDataset>, Error> {
        let iri = |text: &String| {
            NamedNode::new(text).map_err(|fault| invalid(format!("{:?} is not a graph's IRI: {fault}", clip(text))))
        };
        let default: Vec<_> = self.default_graphs.iter().map(iri).collect::<Result<_, _>>()?;
        let named: Vec<_> = self.named_graphs.iter().map(iri).collect::<Result<_, _>>()?;
        Ok((default.len() + named.len() > 0).then_some(QueryDataset { default, named: Some(named) }))
    }
}

pub fn answer(
    index: &Index,
    mut foreign: Option<&mut Foreign>,
    scope: &Scope,
    query: &Query,
    request: &Protocol,
    output: Output,
) -> Outcome {
    let chosen = request.dataset()?;
    let chosen = chosen.as_ref().or(query.dataset());
    if let Some(foreign) = &mut foreign {
        foreign.arrange(index, scope.union, chosen);
    }
    let dataset = Dataset::new(index, scope, chosen).joined_with(foreign.as_deref());
    // Few sums overflow, and the evaluator's own are much quicker.
    let quick = write_results(query, &dataset, Sums::Quick, output);
    if take_failed_sum() { write_results(query, &dataset, Sums::Exact, output) } else { quick }
}

fn write_results<'a>(query: &Query, dataset: &'a Dataset<'a>, sums: Sums, output: Output) -> Outcome {
    let serializer = QueryResultsSerializer::from_format(match output.results {
        ResultSyntax::Json => QueryResultsFormat::Json,
        ResultSyntax::Xml => QueryResultsFormat::Xml,
        ResultSyntax::Csv => QueryResultsFormat::Csv,
        ResultSyntax::Tsv => QueryResultsFormat::Tsv,
    });
    let (mut bytes, length) = (Vec::new(), Cell::new(0));
    let sink = Measured { bytes: &mut bytes, length: &length };
    let check = || carry_on().and_then(|()| require_size("the result", length.get(), output.most));
    let (is_rdf, solved) = match evaluate_with(query, dataset, sums)? {
        QueryResults::Boolean(truth) => {
            serializer.serialize_boolean_to_writer(sink, truth).map_err(unwritable)?;
            (false, truth)
        }
        QueryResults::Solutions(solutions) => (false, write_solutions(solutions, dataset, serializer, sink, check)?),
        QueryResults::Graph(triples) => (true, write_triples(triples, output.rdf, sink, check)?),
    };
    let text = String::from_utf8(bytes).map_err(|fault| invalid(fault.to_string()))?;
    let is_xml = if is_rdf { output.rdf == Syntax::RdfXml } else { output.results == ResultSyntax::Xml };
    let text = if is_xml { xml::keep_returns(&text) } else { text };
    let rests_on_time = !solved && query.to_string().contains("NOW(");
    Ok((Answer { is_rdf, solved, rests_on_time, ..Answer::default() }, vec![text]))
}

/// Says whether there were any.
fn write_solutions(
    solutions: QuerySolutionIter<'_>,
    dataset: &Dataset<'_>,
    serializer: QueryResultsSerializer,
    sink: Measured<'_>,
    check: impl Fn() -> Result<(), Error>,
) -> Result<bool, Error> {
    let variables = solutions.variables().to_vec();
    let (mut writer, mut any) = (serializer.serialize_solutions_to_writer(sink, variables).map_err(unwritable)?, false);
    for solution in solutions {
        let solution = solution.map_err(evaluation_error)?;
        if !dataset.is_incomplete() {
            writer.serialize(&solution).map_err(unwritable)?;
        }
        any = true;
        check()?;
    }
    writer.finish().map(|_| any).map_err(unwritable)
}

/// Says whether there were any.
fn write_triples(
    triples: QueryTripleIter<'_>,
    syntax: Syntax,
    sink: Measured<'_>,
    check: impl Fn() -> Result<(), Error>,
) -> Result<bool, Error> {
    let (mut writer, mut any) = (oxrdfio::RdfSerializer::from_format(syntax.format()).for_writer(sink), false);
    for triple in triples {
        writer.serialize_triple(&triple.map_err(evaluation_error)?).map_err(unwritable)?;
        any = true;
        check()?;
    }
    writer.finish().map(|_| any).map_err(unwritable)
}

fn unwritable(fault: io::Error) -> Error {
    invalid(format!("the result cannot be written in this format: {fault}; ask for another"))
}

/// A buffer whose length can be read while a serializer owns it.
struct Measured<'a> {
    bytes: &'a mut Vec<u8>,
    length: &'a Cell<usize>,
}

impl Write for Measured<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.extend_from_slice(bytes);
        self.length.set(self.bytes.len());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
