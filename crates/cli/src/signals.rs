//! The signals that end a program, for commands that have something to put back before they end.

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::failure::{Failure, Outcome};

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Option<Signal>,
    quit: Option<Signal>,
}

impl Signals {
    /// Keeps Ctrl-C and SIGTERM from ending the process by themselves.
    pub fn catch() -> Outcome<Signals> {
        let (interrupt, terminate) = (catch(libc::SIGINT)?, catch(libc::SIGTERM)?);
        Ok(Signals { interrupt, terminate, hang_up: None, quit: None })
    }

    /// Also catches the terminal's closing and Ctrl-\, unless they are being ignored, as under `nohup`.
    pub fn catch_all() -> Outcome<Signals> {
        let unless_ignored = |number| (!is_ignored(number)).then(|| catch(number)).transpose();
        Ok(Signals {
            hang_up: unless_ignored(libc::SIGHUP)?,
            quit: unless_ignored(libc::SIGQUIT)?,
            ..Signals::catch()?
        })
    }

    pub async fn next(&mut self) -> Failure {
        let number = tokio::select! {
            _ = self.interrupt.recv() => libc::SIGINT,
            _ = self.terminate.recv() => libc::SIGTERM,
            Some(()) = async { self.hang_up.as_mut()?.recv().await } => libc::SIGHUP,
            Some(()) = async { self.quit.as_mut()?.recv().await } => libc::SIGQUIT,
        };
        Failure::Interrupted(number as u8)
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

fn catch(number: libc::c_int) -> Outcome<Signal> {
    signal(SignalKind::from_raw(number)).map_err(|error| Failure::local("cannot catch signals", &error))
}

#[expect(unsafe_code)]
fn is_ignored(number: libc::c_int) -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills in the present one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(number, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
