//! Ctrl-C and SIGTERM, for commands that have something to put back before they end.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{Failure, Outcome};

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    /// From now on, these signals no longer end the process by themselves.
    pub fn catch() -> Outcome<Signals> {
        let catch = |kind| signal(kind).map_err(|error| Failure::local("cannot catch signals", &error));
        Ok(Signals { interrupt: catch(SignalKind::interrupt())?, terminate: catch(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) -> Failure {
        Failure::Interrupted(tokio::select! {
            _ = self.interrupt.recv() => 2,
            _ = self.terminate.recv() => 15,
        })
    }

    /// Drops the work if a signal comes first.
    pub async fn unless_interrupted<T>(&mut self, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            interrupted = self.next() => Err(interrupted),
        }
    }
}
