//! One space with a clock that a script turns, and a journal in a vector.

use std::collections::HashMap;

use tupled_engine::{Answer, CallerId, Chore, Shares, Space};
use tupled_journal::{Chunks, push_chunk};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::limits::Limits;
use tupled_model::log_record::Damaged;
use tupled_model::operation::Op;
use tupled_model::parse::Parser;
use tupled_model::response::Response;
use tupled_model::time::{Now, Span, Time};

use crate::texts::assert_json;

const START: u64 = 1_767_607_200_000;
/// A fuzzer cannot guess these, so `@id` and the like stand for the last one seen.
const TOKENS: [&str; 4] = ["id", "claim", "txn", "cursor"];

pub struct Stage {
    space: Space,
    now: Now,
    parser: Parser,
    callers: u64,
    tokens: HashMap<&'static str, String>,
    pub log: Vec<u8>,
    pub expects_json: bool,
}

/// Small, so that short inputs meet them.
fn limits() -> Limits {
    Limits { entry: 1000, request: 20_000, batch: 50, history: 10_000, ..Limits::default() }
}

impl Stage {
    pub fn new() -> Stage {
        let (now, parser) = (Now::at(START), Parser::new(limits()));
        let space = Space::new("main", limits(), now, 1, true, Shares::default());
        Stage { space, now, parser, callers: 0, tokens: HashMap::new(), log: Vec::new(), expects_json: true }
    }

    /// Starts from a log, as a server does after a crash.
    pub fn recover(log: &[u8]) -> Result<Stage, Damaged> {
        Stage::new().replay(log)
    }

    /// A twin from its log, at its own time, which may be long after the last change.
    pub fn restarted(&self) -> Stage {
        Stage { now: self.now, ..Stage::new() }.replay(&self.log).expect("a space can read its own log")
    }

    fn replay(mut self, log: &[u8]) -> Result<Stage, Damaged> {
        for chunk in Chunks(log) {
            let chunk = chunk?;
            self.now.time = self.now.time.max(chunk.now.time);
            self.space.replay(chunk)?;
        }
        self.log = log.into();
        self.space.resume(self.now, 2, false);
        self.settle();
        Ok(self)
    }

    /// The stored form of each entry.
    pub fn entries(&self) -> Vec<(u64, Vec<u8>)> {
        let mut entries = Vec::new();
        let Ok(()) = self.space.snapshot().records(|record| {
            entries.extend((1..1 << 60).contains(&record.key).then(|| (record.key, record.value.to_vec())));
            Ok::<_, std::convert::Infallible>(())
        });
        entries.sort_unstable();
        entries
    }

    /// A line is a RESP command without its space, or a duration by which the clock moves on.
    pub fn play(&mut self, script: &str) {
        for line in script.lines() {
            let filled = self
                .tokens
                .iter()
                .fold(line.to_owned(), |line, (name, token)| line.replace(&format!("@{name}"), token));
            let mut words = filled.split(' ');
            let first = words.next().unwrap_or_default();
            if let Some(op) = Op::from_name(first.as_bytes()).filter(|op| *op != Op::Spaces) {
                let call = Call::from_words(op, ["main"].into_iter().chain(words).map(str::as_bytes));
                if let Ok(call) = call {
                    self.run(&call);
                }
            } else if let Ok(span) = first.parse::<Span>() {
                self.now.time = self.now.time.after(span.min(Span::seconds(86_400)));
            }
            self.settle();
        }
    }

    fn run(&mut self, call: &Call<'_>) {
        let Ok(request) = self.parser.parse(call, Access::full()) else { return };
        self.callers += 1;
        if let Ok(Answer::Done(response)) = self.space.handle(self.now, CallerId(self.callers), request) {
            self.receive(&response);
        }
    }

    fn receive(&mut self, response: &Response) {
        let reply = &response.to_json(self.now);
        if self.expects_json {
            assert_json(reply);
        }
        let reply = Json::new(str::from_utf8(reply).unwrap());
        self.tokens.extend(TOKENS.into_iter().filter_map(|name| Some((name, reply.field(name)?.string()?.into()))));
    }

    fn settle(&mut self) {
        loop {
            let chores = self.space.chores();
            let is_due = self.space.next_deadline().is_some_and(|due| due <= self.now.time && due != Time::NEVER);
            if chores.is_empty() && !is_due {
                break;
            }
            for chore in chores {
                if let Chore::Match(arrival, slow) = chore {
                    self.space.resume_with(self.now, arrival, slow.run());
                }
            }
            self.space.tick(self.now);
        }
        self.space.flush(|chunk| push_chunk(&mut self.log, chunk));
        let replies: Vec<_> = self.space.replies().filter_map(|(_, reply)| reply.ok()?).collect();
        replies.iter().for_each(|reply| self.receive(reply));
    }
}
