//! Runs the commands that have arrived on a connection, in order, and queues their replies. It neither reads nor writes.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::task::Poll;
use std::time::Instant;

use tupled_engine::call::Call;
use tupled_engine::error::{Code, Error};
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;
use tupled_hub::{Outcome, Session};

use super::multi::Multi;
use super::parser::{Fault, Parser};
use super::pending::PendingCommand;
use super::reply::{Answer, Replies};
use super::stock::{self, Client};
use super::wire::{Queue, Wire};
use crate::calls::{closed_too_soon, hands_out, is_in_vain, may_hand_out, waits};
use crate::shared::Shared;
use crate::sniff::Protocol;

/// Bounds on one hold of a space's lock, which are also how long one client can keep a thread from the others.
const BATCH_COMMANDS: usize = 1024;
const BATCH_BYTES: usize = 256 << 10;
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
    /// The next one would hand out an entry, and the connection is not known to be open.
    HandOut,
    Next(Next),
}

/// Finding out takes a system call, so it is done once for a batch, and only for one that hands out entries.
#[derive(Clone, Copy)]
enum Presence {
    Unknown,
    Open,
    Closed,
}

impl Presence {
    #[inline]
    fn holds_back(self, call: &Call<'_>) -> bool {
        match self {
            Presence::Unknown => may_hand_out(call),
            Presence::Open => false,
            Presence::Closed => hands_out(call),
        }
    }
}

pub(super) struct Pipeline<'a> {
    shared: &'a Shared,
    pub client: Client,
    pub input: Queue,
    pub replies: Replies,
    /// The pending command, and the repeat or `cancel` that has overtaken it.
    pub awaited: VecDeque<PendingCommand>,
    /// How many commands have been read.
    pub commands: u64,
    parser: Parser,
    multi: Option<Multi>,
    session: Option<Session>,
    batches: u32,
    woke_others: bool,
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
            multi: None,
            session: None,
            batches: 0,
            woke_others: false,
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
        if !self.session.as_ref().is_some_and(Session::is_live) {
            self.session = self.shared.service.hub().map(|hub| hub.session());
        }
        if self.session.is_none() {
            if matches!(self.peek(), Some(Ok(call)) if is_in_vain(&call, || wire.is_closed())) {
                return self.turn_down();
            }
            return self.launch().then_some(Next::Answer);
        }
        let timed = self.batches.is_multiple_of(BATCHES_PER_SAMPLE).then(Instant::now);
        self.batches = self.batches.wrapping_add(1);
        let (first, start) = (self.commands, self.replies.mark());
        let mut stop = self.run_batch(Presence::Unknown);
        if let Stop::HandOut = stop {
            stop = self.run_batch(if wire.is_closed() { Presence::Closed } else { Presence::Open });
        }
        if std::mem::take(&mut self.woke_others) {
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

    fn run_batch(&mut self, presence: Presence) -> Stop {
        let Pipeline { shared, client, input, replies, awaited, commands, parser, session, woke_others, .. } = self;
        let (Ok(access), Some(session)) = (client.login.access(), session) else { return Stop::Other };
        let mut batch = session.batch();
        let mut tally = Tally { shared, op: Op::Write, count: 0 };
        let start = replies.mark();
        for _ in 0..BATCH_COMMANDS {
            let command = match parser.parse(input.pending(), shared.config.max_request) {
                Ok(Some(command)) => command,
                Ok(None) => return Stop::Next(Next::Input),
                Err(_) => return Stop::Other,
            };
            let Some(op) = command.name().and_then(Op::from_name) else { return Stop::Other };
            let call = Call::from_words(op, command.arguments());
            if call.as_ref().is_ok_and(|call| presence.holds_back(call)) {
                return Stop::HandOut;
            }
            tally.add(op);
            let mark = replies.mark();
            let ran = call.and_then(|call| {
                match batch.run(&call, access, replies.open_bulk())? {
                    Outcome::Done => replies.close_bulk(mark),
                    Outcome::NoMatch => {
                        replies.rewind(mark);
                        replies.nil();
                    }
                    Outcome::Pending(reply) => {
                        replies.rewind(mark);
                        awaited.push_back(PendingCommand::new(&call, access, reply));
                    }
                }
                Ok(())
            });
            if let Err(error) = ran {
                replies.rewind(mark);
                replies.refuse(&error, &shared.metrics);
            }
            input.consume(parser.advance());
            *commands += 1;
            *woke_others |= batch.wakes_others();
            if !awaited.is_empty() {
                return Stop::Next(Next::Answer);
            }
            if replies.mark() - start >= BATCH_BYTES {
                break;
            }
        }
        Stop::Next(Next::Turn)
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
