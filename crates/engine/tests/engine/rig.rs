//! One space with a clock that the test turns, and a journal in a vector.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tupled_engine::{Answer, CallerId, Space};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_model::limits::Limits;
use tupled_model::log_record::{Chunk, Damaged};
use tupled_model::operation::Op;
use tupled_model::parse::Parser;
use tupled_model::time::{Now, Span};

/// `None` is no match.
pub type Reply = Result<Option<String>, Error>;

pub struct Rig {
    pub space: Space,
    pub now: Now,
    pub access: Arc<Access>,
    /// Answers to waits, until the test takes them.
    pub late: BTreeMap<CallerId, Reply>,
    pub ticks: usize,
    limits: Limits,
    parser: Parser,
    callers: u64,
    log: Vec<(Now, Vec<u8>)>,
}

impl Rig {
    pub fn new(limits: Limits) -> Rig {
        let now = Now::at(1_767_607_200_000);
        let space = Space::new("main", limits, now, 1, true);
        let (access, parser) = (Access::full().clone(), Parser::new(limits));
        Rig { space, now, access, late: BTreeMap::new(), ticks: 0, limits, parser, callers: 0, log: Vec::new() }
    }

    /// Runs a call without finishing a long job. The reply is `None` while it is pending.
    pub fn start(&mut self, call: &Call<'_>) -> (CallerId, Option<Reply>) {
        self.callers += 1;
        let (caller, mut out) = (CallerId(self.callers), Vec::new());
        let request = self.parser.parse(call, &self.access);
        let reply = match request.and_then(|request| self.space.handle(self.now, caller, request, &mut out)) {
            Ok(Answer::Done) => Some(Ok(Some(String::from_utf8(out).unwrap()))),
            Ok(Answer::NoMatch) => Some(Ok(None)),
            Ok(Answer::Later) => None,
            Err(error) => Some(Err(error)),
        };
        self.collect();
        (caller, reply)
    }

    /// The reply is `None` if the call waits.
    pub fn call(&mut self, call: &Call<'_>) -> (CallerId, Option<Reply>) {
        let (caller, reply) = self.start(call);
        self.settle();
        (caller, reply.or_else(|| self.late.remove(&caller)))
    }

    pub fn words(&mut self, words: &[&str]) -> (CallerId, Option<Reply>) {
        match call_of(words) {
            Ok(call) => self.call(&call),
            Err(error) => (CallerId(0), Some(Err(error))),
        }
    }

    /// For a command with no spaces in its words, which must not wait or fail. No match is `null`.
    pub fn run(&mut self, command: &str) -> Value {
        let reply = self.words(&command.split(' ').collect::<Vec<_>>()).1.expect(command).expect(command);
        reply.map_or(Value::Null, |text| serde_json::from_str(&text).unwrap())
    }

    fn collect(&mut self) {
        self.space.flush(|chunk| self.log.push((chunk.now, chunk.records.to_vec())));
        let text = |reply: Option<Vec<u8>>| reply.map(|bytes| String::from_utf8(bytes).unwrap());
        self.late.extend(self.space.replies().map(|(caller, reply)| (caller, reply.map(text))));
    }

    /// Does all that is due.
    pub fn settle(&mut self) {
        while self.space.next_deadline().is_some_and(|due| due <= self.now.time) {
            self.space.tick(self.now);
            self.ticks += 1;
            self.collect();
        }
    }

    /// Stops at each deadline on the way, as a server would.
    pub fn advance(&mut self, span: Span) {
        let end = self.now.time.after(span);
        while let Some(due) = self.space.next_deadline().filter(|due| *due <= end) {
            self.now.time = self.now.time.max(due);
            self.settle();
        }
        self.now.time = end;
    }

    /// Starts again from the log alone.
    pub fn restart(&mut self, downtime: Span, new_history: bool) {
        let mut space = Space::new("main", self.limits, Now::default(), self.callers, true);
        for (now, records) in &self.log {
            space.replay(Chunk { space: "main", now: *now, weight: 0, records }).unwrap();
        }
        self.resume(space, downtime, new_history);
    }

    /// Starts again from a snapshot alone.
    pub fn restore(&mut self) {
        let (mut space, mut records) =
            (Space::new("main", self.limits, Now::default(), self.callers, true), Vec::new());
        let restored: Result<(), Damaged> = self.space.snapshot().records(|record| {
            record.encode(&mut records);
            space.restore(record)
        });
        restored.unwrap();
        self.log = vec![(self.now, records)];
        self.resume(space, Span::ZERO, true);
    }

    fn resume(&mut self, space: Space, downtime: Span, new_history: bool) {
        self.callers += 1;
        self.now.time = self.now.time.after(downtime);
        self.space = space;
        self.space.resume(self.now, self.callers + 1000, new_history);
        self.collect();
        self.settle();
    }
}

/// An operation's name, and the words that follow the space.
pub fn call_of<'a>(words: &[&'a str]) -> Result<Call<'a>, Error> {
    let op = Op::from_name(words[0].as_bytes()).expect(words[0]);
    Call::from_words(op, ["main"].iter().chain(&words[1..]).map(|word| word.as_bytes()))
}
