//! Sends each task to its subject.

use oxrdf::Triple;
use spargebra::algebra::GraphPattern;
use tupled_model::error::Error;

use super::conditions::Condition;
use super::foreign::Foreign;
use super::index::Index;
use super::replica::Replica;
use super::{lookup, mediation, parsing, redaction, sparql, update, wants};
use crate::message::{Answer, Asked, Bounds, Outcome, Scope, Task};
use crate::syntax;

/// What the linked spaces have been asked and have answered, if there are any to ask.
type Rounds<'a> = Option<&'a [&'a [&'a str]]>;

pub fn perform(
    replica: &mut Replica,
    task: Task,
    scope: &Scope,
    bounds: Bounds,
    texts: &[&str],
    rounds: Rounds<'_>,
) -> Outcome {
    let (first, rest) = texts.split_first().map_or(("", texts), |(first, rest)| (*first, rest));
    let none = Answer::default();
    match task {
        Task::Parse { iri, syntaxes, salt } => {
            let documents: Vec<_> = syntaxes.into_iter().zip(texts.iter().copied()).collect();
            Ok((none, vec![syntax::merge(&iri, &documents, salt, bounds.output)?]))
        }
        Task::Render(to) => {
            let mut bytes = 0;
            let rendered = texts.iter().map(|text| {
                let text = syntax::write(replica.triples_of(text, scope)?, to)?;
                bytes += text.len();
                syntax::require_size("the RDF to be returned", bytes, bounds.output).map(|()| text)
            });
            Ok((none, rendered.collect::<Result<_, _>>()?))
        }
        Task::CheckMapping => mediation::Mapping::parse(first).map(|_| (none, Vec::new())),
        Task::Find { ready_only, most } => {
            let seen = replica.seen_by(scope)?;
            let foreign = foreign(&seen.index, rounds)?;
            let answer = seen.find(first, foreign.as_ref(), scope, ready_only, most)?;
            wanting(&seen.index, foreign, None).unwrap_or(Ok((answer, Vec::new())))
        }
        Task::Test => {
            let condition = Condition::parse(first)?;
            if rest.is_empty() {
                return Ok((none, Vec::new()));
            }
            let graphs = rest.iter().map(|text| replica.triples_of(text, scope)).collect::<Result<Vec<_>, _>>()?;
            test(&mut replica.seen_by(scope)?.index, &condition, &graphs, scope, rounds)
        }
        Task::Query(Asked { request, results, rdf }) => {
            let mut query = parsing::query(first, request.base.as_deref())?;
            let (index, output) =
                (&replica.seen_by(scope)?.index, sparql::Output { results, rdf, most: bounds.output });
            let mut foreign = foreign(index, rounds)?;
            // A result that is too large may yet shrink, as the triples come that rule solutions out.
            let outcome = sparql::answer(index, foreign.as_mut(), scope, &query, &request, output);
            wanting(index, foreign, Some(sparql::pattern_of(&mut query))).unwrap_or(outcome)
        }
        Task::Update(request) => update::plan(&mut replica.stored.index, scope, first, &request, bounds.output),
        Task::Vocabulary { mappings } => Ok((none, vec![replica.vocabulary(scope, mappings)])),
        Task::Redact { query, wanted } => {
            let printed = match query {
                Some(request) => parsing::query(first, request.base.as_deref())?.to_string(),
                None => Condition::parse(first)?.printed(),
            };
            let (wanted, excerpts) = rest.split_at(wanted);
            Ok((none, redaction::redact(&replica.stored.index, scope, &printed, wanted, excerpts)?))
        }
        Task::Excerpt => Ok((none, lookup::excerpts(&replica.seen_by(scope)?.index, scope, texts, bounds.output)?)),
    }
}

fn test(
    index: &mut Index,
    condition: &Condition,
    graphs: &[Vec<Triple>],
    scope: &Scope,
    rounds: Rounds<'_>,
) -> Outcome {
    let triples = graphs.iter().filter(|_| rounds.is_some()).flatten().cloned();
    let terms = triples.flat_map(|triple| [triple.subject.into(), triple.predicate.into(), triple.object]);
    index.holding(terms, |index| {
        let foreign = foreign(index, rounds)?;
        let verdict = |triples: &Vec<Triple>| {
            let passed = index
                .with_guest(triples.clone(), |index, guest| condition.test(index, foreign.as_ref(), scope, &[guest]));
            Ok(!passed?.is_empty())
        };
        let verdicts = graphs.iter().map(verdict).collect::<Result<_, Error>>()?;
        wanting(index, foreign, None).unwrap_or(Ok((Answer { verdicts, ..Answer::default() }, Vec::new())))
    })
}

fn foreign(index: &Index, rounds: Rounds<'_>) -> Result<Option<Foreign>, Error> {
    rounds.map(|rounds| Foreign::new(index, rounds)).transpose()
}

/// The outcome of a run that did not have all that it needs of the linked spaces.
fn wanting(index: &Index, foreign: Option<Foreign>, pattern: Option<&mut GraphPattern>) -> Option<Outcome> {
    let wanted = wants::next(index, &foreign?, pattern)?;
    Some(Ok((Answer { wants_more: true, ..Answer::default() }, vec![wanted])))
}
