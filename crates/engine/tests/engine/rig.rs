//! One space with a clock that the test turns, and a journal in a vector.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use tupled_engine::{Answer, CallerId, Chore, Shares, Space};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_model::limits::Limits;
use tupled_model::log_record::{Action, Chunk, Damaged, LogRecord, LogRecords};
use tupled_model::operation::Op;
use tupled_model::parse::Parser;
use tupled_model::response::Response;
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
    /// How many matches were too slow to make under the lock.
    pub slow_matches: usize,
    /// How many keys the last checkpoint had.
    pub stored_keys: usize,
    limits: Limits,
    parser: Parser,
    callers: u64,
    pub log: Vec<(Now, Vec<u8>)>,
}

impl Rig {
    pub fn new(limits: Limits) -> Rig {
        let now = Now::at(1_767_607_200_000);
        let space = Space::new("main", limits, now, 1, true, Shares::default());
        let (access, parser) = (Access::full().clone(), Parser::new(limits));
        Rig {
            space,
            now,
            access,
            late: BTreeMap::new(),
            ticks: 0,
            slow_matches: 0,
            stored_keys: 0,
            limits,
            parser,
            callers: 0,
            log: Vec::new(),
        }
    }

    /// Runs a call without finishing a long job. The reply is `None` while it is pending.
    pub fn start(&mut self, call: &Call<'_>) -> (CallerId, Option<Reply>) {
        self.callers += 1;
        let caller = CallerId(self.callers);
        let request = self.parser.parse(call, &self.access);
        let reply = match request.and_then(|request| self.space.handle(self.now, caller, request)) {
            Ok(Answer::Done(response)) => Some(Ok(Some(String::from_utf8(response.to_json(self.now)).unwrap()))),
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
        for chore in self.space.chores() {
            if let Chore::Match(caller, slow) = chore {
                self.slow_matches += 1;
                self.space.resume_with(self.now, caller, slow.run());
            }
        }
        let text =
            |reply: Option<Response>| reply.map(|response| String::from_utf8(response.to_json(self.now)).unwrap());
        self.late.extend(self.space.replies().map(|(caller, reply)| (caller, reply.map(text))));
    }

    /// Does all that is due.
    pub fn settle(&mut self) {
        while self.space.next_deadline().is_some_and(|due| due <= self.now.time) {
            self.tick();
        }
    }

    pub fn tick(&mut self) {
        self.space.tick(self.now);
        self.ticks += 1;
        self.collect();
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
        let mut space = self.blank();
        for (now, records) in &self.log {
            space.replay(Chunk { space: "main", now: *now, weight: 0, records }).unwrap();
        }
        self.resume(space, downtime, new_history);
        self.settle();
    }

    /// Starts again from what a journal would have folded the log into: each key's last put, and the last patch since.
    pub fn restart_from_checkpoint(&mut self) {
        let mut folded: BTreeMap<u64, Vec<LogRecord<'_>>> = BTreeMap::new();
        for record in self.log.iter().flat_map(|(_, records)| LogRecords(records)).map(Result::unwrap) {
            match record.action {
                Action::Put => _ = folded.insert(record.key, vec![record]),
                Action::Patch => _ = folded.get_mut(&record.key).unwrap().splice(1.., [record]),
                Action::Delete => _ = folded.remove(&record.key),
                Action::Clear => folded.clear(),
            }
        }
        let mut space = self.blank();
        folded.values().flatten().for_each(|record| space.restore(*record).unwrap());
        self.stored_keys = folded.len();
        self.resume(space, Span::ZERO, false);
        self.settle();
    }

    fn blank(&self) -> Space {
        Space::new("main", self.limits, Now::default(), self.callers, true, Shares::default())
    }

    /// Starts again from a snapshot alone.
    pub fn restore(&mut self, downtime: Span) {
        let (mut space, mut records) = (self.blank(), Vec::new());
        let restored: Result<(), Damaged> = self.space.snapshot().records(|record| {
            record.encode(&mut records);
            space.restore(record)
        });
        restored.unwrap();
        self.log = vec![(self.now, records)];
        self.resume(space, downtime, true);
        self.space.start_schedules_afresh();
        self.settle();
    }

    fn resume(&mut self, space: Space, downtime: Span, new_history: bool) {
        self.callers += 1;
        self.now.time = self.now.time.after(downtime);
        self.space = space;
        self.space.resume(self.now, self.callers + 1000, new_history);
        self.collect();
    }
}

/// An operation's name, and the words that follow the space.
pub fn call_of<'a>(words: &[&'a str]) -> Result<Call<'a>, Error> {
    let op = Op::from_name(words[0].as_bytes()).expect(words[0]);
    Call::from_words(op, ["main"].iter().chain(&words[1..]).map(|word| word.as_bytes()))
}
