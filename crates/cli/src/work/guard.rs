//! A process that outlives a killed worker just long enough to kill its commands, which would otherwise run on beside
//! their entries' next attempts.
//!
//! The worker sends it a line for each session: the id when it starts, and the id negated when it is over.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};

use rustix::process::Signal;

use super::session::Session;
use crate::failure::{Failure, Outcome};

pub const COMMAND: &str = "guard-commands";

pub struct Guard(Child);

impl Guard {
    pub fn start() -> Outcome<Guard> {
        let started = std::env::current_exe().and_then(|program| {
            let mut command = Command::new(program);
            // In a group of its own, so that what ends the worker's does not end it.
            command.arg(COMMAND).process_group(0);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
        });
        started.map(Guard).map_err(|error| Failure::local("cannot start the process that guards commands", &error))
    }

    pub fn watch(&self, session: Session) {
        self.tell(session.0);
    }

    pub fn forget(&self, session: Session) {
        self.tell(-session.0);
    }

    fn tell(&self, number: i32) {
        // If someone has ended the guard, the work can go on without it.
        let _ = self.0.stdin.as_ref().map(|mut pipe| pipe.write_all(format!("{number}\n").as_bytes()));
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}

pub fn run() -> ExitCode {
    let mut sessions = BTreeSet::new();
    for number in io::stdin().lines().map_while(|line| line.ok()?.parse::<i32>().ok()) {
        if number > 0 {
            sessions.insert(Session(number));
        } else {
            sessions.remove(&Session(number.saturating_neg()));
        }
    }
    sessions.into_iter().for_each(|session| session.signal(Signal::KILL));
    ExitCode::SUCCESS
}
