//! Runs the commands that have arrived on a connection, in order, and queues their replies. It does no I/O.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::task::Poll;
use std::time::Instant;

use tupled_engine::call::Call;
use tupled_engine::error::{Code, Error};
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;
use tupled_hub::{Outcome, Session};

use super::flight::Flight;
use super::parser::{Fault, Parser};
use super::reply::Replies;
use super::stock::{self, Client};
use super::wire::Queue;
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
    /// A command is in flight.
    Landing,
    Close,
}

pub(super) struct Pipeline<'a> {
    shared: &'a Shared,
    pub client: Client,
    pub input: Queue,
    pub replies: Replies,
    /// The command in flight, and the repeat or `cancel` that has overtaken it.
    pub flights: VecDeque<Flight>,
    /// How many commands have been read.
    pub commands: u64,
    parser: Parser,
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
            flights: VecDeque::new(),
            commands: 0,
            parser: Parser::default(),
            session: None,
            batches: 0,
            woke_others: false,
        }
    }

    pub fn request_limit(&self) -> usize {
        if self.client.login.is_admitted() { self.shared.config.max_request } else { STRANGER_REQUEST }
    }

    pub fn refuse(&mut self, error: &Error) {
        self.shared.metrics.count_error(error.code);
        self.replies.error(error.code.name(), &error.message);
    }

    /// Every reply that is queued when this returns may be sent.
    pub async fn run(&mut self) -> Next {
        let (first, start) = (self.commands, self.replies.mark());
        while self.commands - first < BATCH_COMMANDS as u64 && self.replies.mark() - start < BATCH_BYTES {
            let limit = self.request_limit();
            let command = match self.parser.parse(self.input.pending(), limit) {
                Ok(Some(command)) => command,
                Ok(None) => return Next::Input,
                Err(fault) => return self.reject(fault),
            };
            if command.name().and_then(Op::from_name).is_some() && self.client.login.is_admitted() {
                match self.run_operations().await {
                    Some(next) => return next,
                    None => continue,
                }
            }
            let stays_open = stock::run(command, &mut self.client, self.shared, &mut self.replies);
            self.advance();
            if !stays_open {
                return Next::Close;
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
    async fn run_operations(&mut self) -> Option<Next> {
        if !self.session.as_ref().is_some_and(Session::is_live) {
            self.session = self.shared.service.hub().map(|hub| hub.session());
        }
        if self.session.is_none() {
            return self.launch().then_some(Next::Landing);
        }
        let timed = self.batches.is_multiple_of(BATCHES_PER_SAMPLE).then(Instant::now);
        self.batches = self.batches.wrapping_add(1);
        let (first, start) = (self.commands, self.replies.mark());
        let next = self.run_batch();
        if std::mem::take(&mut self.woke_others) {
            let_woken_go_first().await;
        }
        if let Err(error) = self.session.as_mut()?.settle().await {
            self.replies.rewind(start);
            (first..self.commands - self.flights.len() as u64).for_each(|_| self.refuse(&error));
        }
        if let Some(began) = timed.filter(|_| self.flights.is_empty()) {
            self.shared.metrics.observe_latency(Protocol::Resp, began.elapsed());
        }
        next
    }

    fn run_batch(&mut self) -> Option<Next> {
        let Pipeline { shared, client, input, replies, flights, commands, parser, session, woke_others, .. } = self;
        let access = client.login.access().ok()?;
        let mut batch = session.as_mut()?.batch();
        let mut tally = Tally { shared, op: Op::Write, count: 0 };
        let start = replies.mark();
        for _ in 0..BATCH_COMMANDS {
            let Some(command) = parser.parse(input.pending(), shared.config.max_request).ok()? else {
                return Some(Next::Input);
            };
            let op = Op::from_name(command.name()?)?;
            tally.add(op);
            let mark = replies.mark();
            let ran = Call::from_words(op, command.arguments()).and_then(|call| {
                match batch.run(&call, access, replies.open_bulk())? {
                    Outcome::Done => replies.close_bulk(mark),
                    Outcome::NoMatch => {
                        replies.rewind(mark);
                        replies.nil();
                    }
                    Outcome::Pending(reply) => {
                        replies.rewind(mark);
                        flights.push_back(Flight::new(&call, access, Box::pin(reply)));
                    }
                }
                Ok(())
            });
            if let Err(error) = ran {
                shared.metrics.count_error(error.code);
                replies.rewind(mark);
                replies.error(error.code.name(), &error.message);
            }
            input.consume(parser.advance());
            *commands += 1;
            *woke_others |= batch.wakes_others();
            if !flights.is_empty() {
                return Some(Next::Landing);
            }
            if replies.mark() - start >= BATCH_BYTES {
                break;
            }
        }
        Some(Next::Turn)
    }

    /// The next command, if it has arrived and is an operation.
    fn peek(&mut self) -> Option<Result<Call<'_>, Error>> {
        let command = self.parser.parse(self.input.pending(), self.shared.config.max_request).ok()??;
        Some(Call::from_words(Op::from_name(command.name()?)?, command.arguments()))
    }

    /// Hands the next operation to the service, wherever that runs it. Says whether it is now in flight.
    fn launch(&mut self) -> bool {
        let Some(call) = self.peek().map(|call| call.map(Call::into_owned)) else { return false };
        self.advance();
        let flight = call.and_then(|call| {
            let access = self.client.login.access()?;
            self.shared.metrics.count_requests(Protocol::Resp, call.op, 1);
            Ok(Flight::new(&call, access, self.shared.service.call(call.clone(), access.clone())))
        });
        flight.map(|flight| self.flights.push_back(flight)).map_err(|error| self.refuse(&error)).is_ok()
    }

    /// Starts the command that directly follows the one in flight, if it is its repeat or its `cancel`.
    pub fn overtake(&mut self) {
        if self.flights.len() != 1 || self.flights[0].name.is_none() || !self.client.login.is_admitted() {
            return;
        }
        if let Ok(None) = self.parser.parse(self.input.pending(), self.shared.config.max_request) {
            return;
        }
        let Some((space, id)) = self.flights[0].name.take() else { return };
        if matches!(self.peek(), Some(Ok(call)) if call.space == space && call.get(Param::RequestId) == Some(&id)) {
            self.launch();
        }
    }

    /// Ends the waits that the token no longer allows, and queues the replies of the flights that have landed.
    pub fn collect(&mut self) {
        for flight in self.flights.iter_mut().filter(|flight| flight.waits) {
            if let Err(refusal) = self.client.login.still_grants(&flight.access) {
                flight.land(Err(refusal));
            }
        }
        while let Some(flight) = self.flights.pop_front_if(|flight| flight.reply().is_some()) {
            match flight.reply() {
                Some(Ok(Some(json))) => _ = self.replies.bulk(json),
                Some(Err(error)) => self.refuse(error),
                _ => _ = self.replies.nil(),
            }
        }
    }

    /// Whether only a match, or time, would let the connection go on.
    pub fn is_waiting(&self) -> bool {
        let leaves_it_waiting = |next: &Flight| next.waits || next.reply().is_some_and(Result::is_err);
        self.flights.front().is_some_and(|first| first.waits) && self.flights.get(1).is_none_or(leaves_it_waiting)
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
