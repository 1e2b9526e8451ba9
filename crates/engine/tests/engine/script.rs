//! Runs the scenarios in `scripts/`. Each starts with `# its promise` and has a fresh space.
//!
//! | Line | Meaning |
//! |---|---|
//! | `a: COMMAND -> EXPECTED` | caller `a` sends a command; without `->` it must give a result |
//! | `a <- EXPECTED` | `a`'s wait has just ended; a wait that ends unexpectedly fails the scenario |
//! | `advance 30s`, `restart 1m`, `restore`, `hangup a` | time passes; a restart after that downtime; a new history |
//! | `checkpoint`, `crash 1m`, `skew -5000` | a restart from the folded log; one that may have lost changes; the wall clock is off by so many milliseconds |
//! | `token JSON`, `short on`, `short off` | later commands have that access; memory is short, or not |
//!
//! `EXPECTED` is `waits`, `nil`, an error's code and part of its message, or JSON in which an object
//! lists only the members that matter and `"-"` means absent. `%a.claim%` is a part of `a`'s last result.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tupled_engine::CallerId;
use tupled_model::access::Access;
use tupled_model::error::{Error, Exceeded};
use tupled_model::limits::Limits;
use tupled_model::time::Span;

use crate::rig::{Reply, Rig};

struct Scenario {
    rig: Rig,
    waiting: HashMap<String, CallerId>,
    results: HashMap<String, Value>,
}

impl Scenario {
    fn line(&mut self, line: &str) -> Result<(), String> {
        let line = self.substitute(line);
        if let Some((name, expected)) = line.split_once(" <- ") {
            let reply = self.rig.late.remove(&self.waiting[name]).ok_or("the wait has not ended")?;
            return self.check(name, Some(reply), expected);
        }
        if !self.rig.late.is_empty() {
            return Err(format!("before this, a wait ended with {:?}", self.rig.late));
        }
        match line.split_once(' ').unwrap_or((&line, "")) {
            ("advance", span) => self.rig.advance(span.parse().unwrap()),
            ("restart", downtime) => self.rig.restart(downtime.parse().unwrap_or(Span::ZERO), false),
            ("restore", downtime) => self.rig.restore(downtime.parse().unwrap_or(Span::ZERO)),
            ("crash", downtime) => self.rig.restart(downtime.parse().unwrap(), true),
            ("checkpoint", _) => self.rig.restart_from_checkpoint(),
            ("skew", skew) => {
                self.rig.now.skew = skew.parse().unwrap();
                self.rig.tick();
            }
            ("hangup", name) => self.rig.space.hang_up(self.waiting[name]),
            ("token", access) => self.rig.access = Arc::new(token(access)),
            ("short", on) => {
                self.rig.space.set_shortage((on == "on").then(|| Error::limit(Exceeded::Storage, "short")), false)
            }
            ("replicated", _) => self.rig.space.expect_successors(),
            ("end", _) => {}
            (name, rest) => {
                let name = name.strip_suffix(':').ok_or("unknown line")?;
                let (command, expected) = rest.split_once(" -> ").unwrap_or((rest, "*"));
                let (caller, reply) = self.rig.words(&command.split_whitespace().collect::<Vec<_>>());
                if reply.is_none() {
                    self.waiting.insert(name.into(), caller);
                }
                return self.check(name, reply, expected);
            }
        }
        Ok(())
    }

    fn substitute(&self, line: &str) -> String {
        let part = |reference: &str| {
            let (name, path) = reference.split_once('.').unwrap();
            let value = self.results[name].pointer(&format!("/{}", path.replace('.', "/"))).expect(reference);
            value.as_str().map_or(value.to_string(), String::from)
        };
        line.split('%').enumerate().map(|(n, text)| if n % 2 == 1 { part(text) } else { text.into() }).collect()
    }

    fn check(&mut self, name: &str, reply: Option<Reply>, expected: &str) -> Result<(), String> {
        let holds = match &reply {
            None => expected == "waits",
            Some(Ok(None)) => expected == "nil",
            Some(Err(error)) => {
                let (code, part) = expected.split_once(' ').unwrap_or((expected, ""));
                error.code.name() == code && error.message.contains(part)
            }
            Some(Ok(Some(text))) => {
                let result: Value = serde_json::from_str(text).unwrap();
                let holds =
                    expected == "*" || serde_json::from_str(expected).is_ok_and(|wanted| fits(&wanted, Some(&result)));
                self.results.insert(name.into(), result);
                holds
            }
        };
        if holds { Ok(()) } else { Err(format!("got {reply:?}")) }
    }
}

/// Bounds that are left out are empty.
fn token(members: &str) -> Access {
    let mut access = serde_json::to_value(Access::default()).unwrap();
    access.as_object_mut().unwrap().append(&mut serde_json::from_str(members).unwrap());
    serde_json::from_value(access).unwrap()
}

fn fits(wanted: &Value, found: Option<&Value>) -> bool {
    match (wanted, found) {
        (Value::Object(wanted), Some(Value::Object(found))) => {
            wanted.iter().all(|(name, value)| fits(value, found.get(name)))
        }
        (Value::Array(wanted), Some(Value::Array(found))) => {
            wanted.len() == found.len() && wanted.iter().zip(found).all(|(wanted, found)| fits(wanted, Some(found)))
        }
        (wanted, None) => wanted == "-",
        (wanted, found) => Some(wanted) == found,
    }
}

fn run(script: &str) {
    let mut failures = Vec::new();
    for text in format!("\n{script}").split("\n# ").skip(1) {
        let (promise, lines) = text.split_once('\n').unwrap();
        let mut scenario =
            Scenario { rig: Rig::new(Limits::default()), waiting: HashMap::new(), results: HashMap::new() };
        let mut lines = lines.lines().filter(|line| !line.is_empty()).chain(["end"]);
        let outcome =
            lines.try_for_each(|line| scenario.line(line).map_err(|fault| format!("{promise}\n  {line}\n  {fault}")));
        failures.extend(outcome.err());
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! scripts {
    ($($name:ident)*) => { $(#[test] fn $name() { run(include_str!(concat!("scripts/", stringify!($name), ".txt"))) })* };
}

scripts!(entries waiting claims atomic transactions following configuration repeats replacing permissions);
scripts!(outcomes flows limits schedules selecting looking safeguards commits);
