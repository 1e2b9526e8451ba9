//! The child process that parses RDF and SPARQL, indexes graphs and evaluates queries, one task at a time.
//!
//! It holds nothing that the server cannot send again, so it may be killed at any moment.

mod conditions;
mod dataset;
mod expressions;
mod guard;
mod index;
mod mediation;
mod parsing;
mod relation;
mod replica;
mod rewrite;
mod sparql;
mod terms;
mod tokens;
mod update;
mod vocabulary;

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use foldhash::HashMap;
use tupled_model::error::Error;

pub(crate) use self::guard::OUT_OF_MEMORY;
use self::replica::Replica;
use crate::message::{self, Answer, Bounds, Order, Outcome, Scope, Task};
use crate::syntax;

/// The parser and planner recurse, once for each bracket and even for each `UNION`.
const STACK: usize = 32 << 20;

/// Serves the parent process on standard input and output, until it closes them or goes.
pub fn run() -> ExitCode {
    let serving = std::thread::Builder::new().stack_size(STACK).spawn(serve);
    serving.map_or(ExitCode::FAILURE, |thread| guard::watch(&thread))
}

fn serve() -> io::Result<()> {
    // Rust's own standard output would search every frame for line ends.
    let mut output = std::fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (mut input, mut spaces) = (io::stdin().lock(), HashMap::<String, Replica>::default());
    loop {
        let mut length = [0; 8];
        input.read_exact(&mut length)?;
        let mut frame = vec![0; u64::from_be_bytes(length) as usize];
        input.read_exact(&mut frame)?;
        let (order, texts) = message::decode(&frame).ok_or(io::ErrorKind::InvalidData)?;
        let outcome = match order {
            Order::Follow { space, reset, changes } => {
                let mut replica = spaces.remove(&space).filter(|_| !reset).unwrap_or_default();
                changes.into_iter().zip(texts).for_each(|(change, text)| replica.apply(change, text));
                let size = replica.size();
                spaces.extend((size > 0).then_some((space, replica)));
                Ok((Answer { size, ..Answer::default() }, Vec::new()))
            }
            Order::Run { task, scope, bounds } => guard::bounded(bounds.memory, || {
                perform(spaces.get_mut(&scope.space).unwrap_or(&mut Replica::default()), task, &scope, bounds, &texts)
            }),
            Order::Stop => continue,
        };
        let (answer, texts) = outcome.unwrap_or_else(|error| {
            (Answer { refusal: Some((error.code.name().into(), error.message)), ..Answer::default() }, Vec::new())
        });
        output.write_all(&message::encode(&answer, &texts))?;
    }
}

fn perform(replica: &mut Replica, task: Task, scope: &Scope, bounds: Bounds, texts: &[&str]) -> Outcome {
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
            let found = replica.seen_by(scope)?.find(first, scope, ready_only, most)?;
            Ok((Answer { found, ..none }, Vec::new()))
        }
        Task::Test => {
            let condition = conditions::Condition::parse(first)?;
            let verdicts = rest.iter().map(|text| {
                let triples = replica.triples_of(text, scope)?;
                replica.seen_by(scope)?.index.with_guest(triples, |index, guest| condition.test(index, scope, &[guest]))
            });
            let verdicts = verdicts.map(|passed| Ok(!passed?.is_empty())).collect::<Result<_, Error>>()?;
            Ok((Answer { verdicts, ..none }, Vec::new()))
        }
        Task::Query { request, results, rdf } => {
            let query = parsing::query(first, request.base.as_deref())?;
            let output = sparql::Output { results, rdf, most: bounds.output };
            sparql::answer(&replica.seen_by(scope)?.index, scope, &query, &request, output)
        }
        Task::Update(request) => update::plan(&mut replica.stored.index, scope, first, &request, bounds.output),
    }
}
