//! The child process that parses RDF and SPARQL, indexes graphs and evaluates queries, one task at a time.
//!
//! It holds nothing that the server cannot send again, so it may be killed at any moment.

mod conditions;
mod dataset;
mod excerpts;
pub(crate) mod expressions;
mod foreign;
mod guard;
mod index;
mod lookup;
mod mediation;
mod minted;
pub(crate) mod parsing;
mod redaction;
mod relation;
mod replica;
mod rewrite;
mod sparql;
mod tasks;
mod terms;
mod tokens;
mod update;
mod vocabulary;
mod wants;

use std::io::{self, Read, Write};
use std::os::fd::AsFd;

use foldhash::HashMap;

pub(crate) use self::guard::OUT_OF_MEMORY;
use self::replica::Replica;
use crate::message::{self, Answer, Order};

/// The parser and planner recurse, once for each bracket and even for each `UNION`.
const STACK: usize = 32 << 20;

/// Serves the parent process on the socket that is its standard input, until it closes that or goes. Gives the exit status.
pub fn run() -> u8 {
    let serving = std::thread::Builder::new().stack_size(STACK).spawn(serve);
    serving.map_or(1, |thread| guard::watch(&thread))
}

fn serve() -> io::Result<()> {
    let mut output = std::fs::File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut input, mut spaces) = (io::stdin().lock(), HashMap::<String, Replica>::default());
    loop {
        let mut length = [0; 8];
        input.read_exact(&mut length)?;
        let mut frame = vec![0; u64::from_be_bytes(length) as usize];
        input.read_exact(&mut frame)?;
        let (order, mut texts) = message::decode(&frame).ok_or(io::ErrorKind::InvalidData)?;
        let outcome = match order {
            Order::Follow { space, reset, changes } => {
                let mut replica = spaces.remove(&space).filter(|_| !reset).unwrap_or_default();
                changes.into_iter().zip(texts).for_each(|(change, text)| replica.apply(change, text));
                let size = replica.size();
                spaces.extend((size > 0).then_some((space, replica)));
                Ok((Answer { size, ..Answer::default() }, Vec::new()))
            }
            Order::Run { task, mut scope, bounds, rounds } => guard::bounded(bounds.memory, || {
                scope.vocabulary = texts.pop().unwrap_or_default().into();
                let (texts, mut brought) = texts.split_at(texts.len() - rounds.iter().flatten().sum::<usize>());
                let rounds: Option<Vec<_>> =
                    rounds.map(|lengths| lengths.iter().filter_map(|length| brought.split_off(..*length)).collect());
                let mut empty = Replica::default();
                let replica = spaces.get_mut(&scope.space).unwrap_or(&mut empty);
                tasks::perform(replica, task, &scope, bounds, texts, rounds.as_deref())
            }),
            Order::Stop => continue,
        };
        let (answer, texts) = outcome.unwrap_or_else(|error| {
            (Answer { refusal: Some((error.code.name().into(), error.message)), ..Answer::default() }, Vec::new())
        });
        output.write_all(&message::encode(&answer, &texts))?;
    }
}
