//! A stock client pipelines writes with no request ids. None happens twice, and each reply tells the truth.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::actor::{Stage, number};

const NAME: &str = "pipelines";
const SPACE: &str = "main";
const PATIENCE: Duration = Duration::from_secs(5);

/// A write that is in neither may or may not have happened.
#[derive(Default)]
struct Replies {
    accepted: Vec<u64>,
    refused: BTreeSet<u64>,
}

pub async fn run(stage: Rc<Stage>) {
    let (mut actor, addresses) = (stage.actor(NAME, SPACE).await, stage.plan.addresses());
    let (mut replies, mut connection, mut notes) = (Replies::default(), None, 0..0);
    while actor.goes_on(1200).await {
        notes = notes.end..notes.end + actor.random.u64(1..6);
        let address = &addresses[actor.random.usize(..addresses.len())];
        let outcome = timeout(PATIENCE, send(&mut connection, address, notes.clone(), &mut replies)).await;
        if !matches!(outcome, Ok(Ok(()))) || actor.random.u8(..8) == 0 {
            connection = None;
            actor.rest(100).await;
        }
    }

    actor.outlast_power_cut().await;
    let mut stored: Vec<_> = actor.list("note").await.iter().map(|data| number(&data[0])).collect();
    let distinct = BTreeSet::from_iter(stored.iter().copied());
    assert_eq!(distinct.len(), stored.len(), "a write that was sent once happened twice");
    assert_eq!(distinct.intersection(&replies.refused).next(), None, "a write that was refused happened");
    stored.retain(|note| replies.accepted.contains(note));
    assert_eq!(stored, replies.accepted, "the writes that were accepted are not all there, in order");
}

async fn send(
    connection: &mut Option<BufReader<TcpStream>>,
    address: &str,
    notes: Range<u64>,
    replies: &mut Replies,
) -> io::Result<()> {
    let stream = match connection {
        Some(stream) => stream,
        None => connection.insert(BufReader::new(TcpStream::connect(address).await?)),
    };
    tracing::info!("{NAME} > {notes:?} at {}", stream.get_ref().peer_addr()?);
    let commands: String = notes.clone().map(|note| format!("WRITE {SPACE} note [{note}]\r\n")).collect();
    stream.write_all(commands.as_bytes()).await?;
    for note in notes {
        let mut reply = String::new();
        // A result follows its length, and is on one line.
        while reply.is_empty() || reply.starts_with('$') {
            reply.clear();
            stream.read_line(&mut reply).await?;
            reply.ends_with('\n').then_some(()).ok_or(io::ErrorKind::UnexpectedEof)?;
        }
        tracing::info!("{NAME} < {note}: {}", reply.trim_end());
        match reply.split(' ').next() {
            _ if reply.starts_with('{') => replies.accepted.push(note),
            Some("-TRYAGAIN" | "-LIMIT") => _ = replies.refused.insert(note),
            Some("-INDOUBT") => {}
            _ => panic!("a pipelined write got {reply}"),
        }
    }
    Ok(())
}
