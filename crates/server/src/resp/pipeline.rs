//! Runs the commands that have arrived on a connection, in order, and queues their replies. It neither reads nor writes.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::task::Poll;
use std::time::Instant;

use tupled_hub::{Outcome, Session};
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::multi::Multi;
use super::parser::{Fault, Parser};
use super::pending::PendingCommand;
use super::reply::{Answer, Replies};
use super::stock::{self, Client};
use super::wire::{Queue, Wire};
use crate::calls::{closed_too_soon, is_in_vain, waits};
use crate::metrics::Protocol;
use crate::shared::Shared;

/// Bounds on one hold of a space's lock: the commands, and the microseconds of searching.
const HOLD_COMMANDS: usize = 128;
const HOLD_WORK: usize = 2000;
/// Bounds on how long one client can keep a thread from the others.
pub(super) const BATCH_COMMANDS: usize = 1024;
pub(super) const BATCH_BYTES: usize = 256 << 10;
/// The largest request before a token is given: ample for `HELLO`.
const STRANGER_REQUEST: usize = 16 << 10;
const BATCHES_PER_SAMPLE: u32 = 32;

/// Why [`Pipeline::run`] returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    /// No whole command is left.
    Input,
    /// There may be more to run, once other connections have had a turn.
    Turn,
    /// A command is pending.
    Answer,
    Close,
}

/// Why a batch of operations ended.
enum Stop {
    /// The next command is not an operation.
    Other,
    /// The next one would hand out an entry, and the connection has closed.
    HandOut,
    Next(Next),
}

pub(super) struct Pipeline<'a> {
    pub shared: &'a Shared,
    pub client: Client,
    pub input: Queue,
    pub replies: Replies,
    /// The pending command, and the repeat or `cancel` that has overtaken it.
    pub awaited: VecDeque<PendingCommand>,
    /// How many commands have been read.
    pub commands: u64,
    pub parser: Parser,
    /// The most commands to hand to another node at once.
    pub longest_batch: usize,
    multi: Option<Multi>,
    session: Option<Session>,
    batches: u32,
    /// The operation and the length in the input of each command that is prepared.
    prepared: Vec<(Op, usize)>,
}

impl<'a> Pipeline<'a> {
    pub fn new(shared: &'a Shared, received: Vec<u8>, peer: SocketAddr, id: u64) -> Pipeline<'a> {
        Pipeline {
            shared,
            client: Client { login: shared.login(), peer, id, name: None },
            input: Queue::new(received),
            replies: Replies::default(),
            awaited: VecDeque::new(),
            commands: 0,
            parser: Parser::default(),
            longest_batch: BATCH_COMMANDS,
            multi: None,
            session: None,
            batches: 0,
            prepared: Vec::new(),
        }
    }

    pub fn request_limit(&self) -> usize {
        if self.client.login.is_admitted() { self.shared.config.max_request } else { STRANGER_REQUEST }
    }

    pub fn refuse(&mut self, error: &Error) {
        self.replies.refuse(error, &self.shared.metrics);
    }

    /// Frees the buffers of a connection that has nothing to do.
    pub fn rest(&mut self) {
        self.input.release();
        self.replies.queue.release();
        self.parser.rest();
        self.prepared.shrink_to(Session::USUAL_RUN);
        if let Some(session) = &mut self.session {
            session.rest();
        }
    }

    /// Every reply that is queued when this returns may be sent.
    pub async fn run(&mut self, wire: &Wire) -> Next {
        self.replies.queue.reclaim();
        let (first, start) = (self.commands, self.replies.mark());
        while self.commands - first < BATCH_COMMANDS as u64 && self.replies.mark() - start < BATCH_BYTES {
            let limit = self.request_limit();
            let command = match self.parser.parse(self.input.pending(), limit) {
                Ok(Some(command)) => command,
                Ok(None) => return Next::Input,
                Err(fault) => return self.reject(fault),
            };
            let is_admitted = self.client.login.is_admitted();
            if self.multi.is_none() && is_admitted && command.name().and_then(Op::from_name).is_some() {
                match self.run_operations(wire).await {
                    Some(next) => return next,
                    None => continue,
                }
            }
            let (shared, client, out, mut stays_open) = (self.shared, &mut self.client, &mut self.replies, true);
            match self.multi.take() {
                None if command.is("multi") && is_admitted => {
                    self.multi = Some(Multi::default());
                    out.status("OK");
                }
                None => stays_open = stock::run(command, client, shared, out),
                Some(_) if command.is("discard") => _ = out.status("OK"),
                Some(multi) if command.is("exec") => {
                    self.awaited.extend(multi.exec(|| wire.is_closed(), client, shared, out));
                }
                Some(multi) if command.is("multi") => {
                    self.multi = Some(multi);
                    out.error("ERR", "MULTI calls can not be nested");
                }
                Some(multi) => stays_open = self.multi.insert(multi).queue(command, client, shared, out),
            }
            self.advance();
            if !stays_open {
                return Next::Close;
            }
            if !self.awaited.is_empty() {
                return Next::Answer;
            }
        }
        Next::Turn
    }

    fn advance(&mut self) {
        self.input.consume(self.parser.advance());
        self.commands += 1;
    }

    /// After a fault in the framing there is no telling where the next command starts.
    fn reject(&mut self, fault: Fault) -> Next {
        let error = match (fault, self.client.login.access()) {
            (Fault::Malformed(why), _) => Error::new(Code::Invalid, format!("Protocol error: {why}")),
            (Fault::TooLarge, Ok(_)) => self.shared.config.too_large(),
            (Fault::TooLarge, Err(refusal)) => refusal,
        };
        self.refuse(&error);
        Next::Close
    }

    /// Runs operations up to the next command of another sort, under one lock and one wait for the disk.
    async fn run_operations(&mut self, wire: &Wire) -> Option<Next> {
        if self.session.as_ref().is_none_or(|session| session.hub().is_stopped()) {
            self.session = self.shared.service.hub().map(|hub| hub.session());
        }
        if self.session.is_none() {
            if Box::pin(self.run_elsewhere(wire)).await {
                return Some(Next::Turn);
            }
            if matches!(self.peek(), Some(Ok(call)) if is_in_vain(&call, || wire.is_closed())) {
                return self.turn_down();
            }
            return self.launch().then_some(Next::Answer);
        }
        let timed = self.batches.is_multiple_of(BATCHES_PER_SAMPLE).then(Instant::now);
        self.batches = self.batches.wrapping_add(1);
        let (first, start) = (self.commands, self.replies.mark());
        let stop = self.run_batch(wire);
        if self.session.as_mut()?.has_woken_others() {
            let_woken_go_first().await;
        }
        if let Err(error) = self.session.as_mut()?.settle().await {
            self.replies.rewind(start);
            (first..self.commands - self.awaited.len() as u64).for_each(|_| self.refuse(&error));
        }
        if let Some(began) = timed.filter(|_| self.awaited.is_empty()) {
            self.shared.metrics.observe_latency(Protocol::Resp, began.elapsed());
        }
        match stop {
            Stop::Other => None,
            Stop::HandOut => self.turn_down(),
            Stop::Next(next) => Some(next),
        }
    }

    /// Answers the next command without running it, since its connection has closed.
    fn turn_down(&mut self) -> Option<Next> {
        let is_wait = matches!(self.peek(), Some(Ok(call)) if waits(&call));
        self.advance();
        if is_wait && matches!(self.peek(), Some(Ok(call)) if call.op == Op::Cancel) {
            self.replies.nil();
            return None;
        }
        self.refuse(&closed_too_soon());
        // What else was sent behind a wait may rely on its result.
        is_wait.then_some(Next::Close)
    }

    fn run_batch(&mut self, wire: &Wire) -> Stop {
        let (first, start) = (self.commands, self.replies.mark());
        // Finding out takes a system call, so it is done once for a batch, and only for one that hands out entries.
        let mut is_closed = None;
        while self.commands - first < BATCH_COMMANDS as u64 && self.replies.mark() - start < BATCH_BYTES {
            let stop = self.prepare(|| *is_closed.get_or_insert_with(|| wire.is_closed()));
            match (self.run_prepared(), stop) {
                _ if !self.awaited.is_empty() => return Stop::Next(Next::Answer),
                (false, _) => break,
                (true, Some(stop)) => return stop,
                (true, None) => {}
            }
        }
        Stop::Next(Next::Turn)
    }

    /// Parses the commands for one hold of a lock, and leaves them in the input. Says why no more follow, if none do.
    fn prepare(&mut self, mut is_closed: impl FnMut() -> bool) -> Option<Stop> {
        let Pipeline { shared, client, input, parser, session, prepared, .. } = self;
        let (Ok(access), Some(session)) = (client.login.access(), session) else { return Some(Stop::Other) };
        let mut at = 0;
        while prepared.len() < HOLD_COMMANDS && at < BATCH_BYTES {
            let command = match parser.parse(&input.pending()[at..], shared.config.max_request) {
                Ok(Some(command)) => command,
                Ok(None) => return Some(Stop::Next(Next::Input)),
                Err(_) => return Some(Stop::Other),
            };
            let Some(op) = command.name().and_then(Op::from_name) else { return Some(Stop::Other) };
            let call = Call::from_words(op, command.arguments());
            match &call {
                Ok(call) if is_in_vain(call, &mut is_closed) => return Some(Stop::HandOut),
                Ok(call) if !session.accepts(call) => break,
                _ => session.prepare(call.as_ref().map_err(Error::clone), access),
            }
            drop(call);
            prepared.push((op, parser.advance()));
            at += prepared[prepared.len() - 1].1;
        }
        None
    }

    /// Says whether all of them ran. The rest stay in the input.
    fn run_prepared(&mut self) -> bool {
        let Pipeline { shared, input, replies, commands, session, prepared, .. } = self;
        let Some(session) = session else { return true };
        let (now, mut tally, mut pending) = (session.hub().now(), Tally { shared, op: Op::Write, count: 0 }, None);
        let mut listed = prepared.drain(..);
        for (outcome, (op, length)) in session.run(BATCH_BYTES, HOLD_WORK).zip(&mut listed) {
            tally.add(op);
            match outcome {
                Outcome::Ready(Ok(Some(response))) => replies.bulk_of(|out| response.render(now, out)),
                Outcome::Ready(Ok(None)) => _ = replies.nil(),
                Outcome::Ready(Err(error)) => replies.refuse(&error, &shared.metrics),
                Outcome::Pending(reply) => {
                    pending = Some(reply);
                    break;
                }
            }
            input.consume(length);
            *commands += 1;
        }
        let is_whole = listed.len() == 0 && pending.is_none();
        drop(listed);
        if !is_whole {
            // It had gone on to a later command.
            self.parser.advance();
        }
        if let (Some(reply), Some(session)) = (pending, &self.session) {
            let (hub, access) = (session.hub().clone(), self.client.login.access().ok().cloned());
            let reply = async move { hub.render(reply.await) };
            let command = self
                .peek()
                .and_then(Result::ok)
                .zip(access)
                .map(|(call, access)| PendingCommand::new(&call, &access, reply));
            self.awaited.push_back(command.expect("the command was prepared from this input"));
            self.advance();
        }
        is_whole
    }

    /// The next command, if it has arrived and is an operation.
    fn peek(&mut self) -> Option<Result<Call<'_>, Error>> {
        let command = self.parser.parse(self.input.pending(), self.shared.config.max_request).ok()??;
        Some(Call::from_words(Op::from_name(command.name()?)?, command.arguments()))
    }

    /// Hands the next operation to the service, wherever that runs it. Says whether it is now pending.
    fn launch(&mut self) -> bool {
        let Some(call) = self.peek().map(|call| call.map(Call::into_owned)) else { return false };
        self.advance();
        let pending = call.and_then(|call| {
            let access = self.client.login.access()?;
            self.shared.metrics.count_requests(Protocol::Resp, call.op, 1);
            Ok(PendingCommand::new(&call, access, self.shared.service.call(call.clone(), access.clone())))
        });
        pending.map(|pending| self.awaited.push_back(pending)).map_err(|error| self.refuse(&error)).is_ok()
    }

    /// Starts the command that directly follows the pending one, if it is its repeat or its `cancel`.
    pub fn overtake(&mut self) {
        if self.awaited.len() != 1 || self.awaited[0].name.is_none() || !self.client.login.is_admitted() {
            return;
        }
        if let Ok(None) = self.parser.parse(self.input.pending(), self.shared.config.max_request) {
            return;
        }
        let Some((space, id)) = self.awaited[0].name.take() else { return };
        if matches!(self.peek(), Some(Ok(call)) if call.space == space && call.get(Param::RequestId) == Some(&id)) {
            self.launch();
        }
    }

    /// Ends the waits that the token no longer allows, and queues the answers that have come.
    pub fn collect(&mut self) {
        for pending in self.awaited.iter_mut().filter(|pending| pending.waits) {
            if let Err(refusal) = self.client.login.still_grants(&pending.access) {
                pending.finish(Answer::One(Err(refusal)));
            }
        }
        while let Some(answer) = self.awaited.front().and_then(PendingCommand::answer) {
            self.replies.answer(answer, &self.shared.metrics);
            self.awaited.pop_front();
        }
    }

    /// Whether only a match, or time, would let the connection go on.
    pub fn is_waiting(&self) -> bool {
        let leaves_it_waiting =
            |next: &PendingCommand| next.waits || matches!(next.answer(), Some(Answer::One(Err(_))));
        self.awaited.front().is_some_and(|first| first.waits) && self.awaited.get(1).is_none_or(leaves_it_waiting)
    }
}

/// A waiter's reply is awaited more keenly than its waker's. Tokio's `yield_now` would also poll the sockets.
async fn let_woken_go_first() {
    let mut has_yielded = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Counts a run of one operation with one atomic addition, since every thread shares the counters.
struct Tally<'a> {
    shared: &'a Shared,
    op: Op,
    count: u64,
}

impl Tally<'_> {
    fn add(&mut self, op: Op) {
        if op != self.op {
            self.publish();
            self.op = op;
        }
        self.count += 1;
    }

    fn publish(&mut self) {
        if self.count > 0 {
            self.shared.metrics.count_requests(Protocol::Resp, self.op, std::mem::take(&mut self.count));
        }
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        self.publish();
    }
}
