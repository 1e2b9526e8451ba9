//! When to send a request again, and what to say on giving up.

use std::time::{Duration, Instant};

use super::wait::Wait;
use crate::call_state::Report;
use crate::error::{Code, Error, Result};

/// Safely inside the 2 minutes for which a server remembers a result.
pub(super) const RESEND_WINDOW: Duration = Duration::from_secs(100);

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Retry {
    /// How long to go on while nothing can have been applied.
    timeout: Duration,
    /// However short the time-out, every host gets a try.
    hosts: usize,
    /// A wait that has been sent.
    begun: Wait,
    failures: usize,
    failing_since: Option<Instant>,
    /// The first send of a change whose fate is unknown.
    in_doubt_since: Option<Instant>,
    /// Told in place of giving up.
    report: Option<Report>,
    /// The code of the trouble that it was last told of.
    reported: Option<Code>,
}

impl Retry {
    pub fn new(timeout: Duration, hosts: usize) -> Retry {
        let (report, reported) = (None, None);
        Retry {
            timeout,
            hosts,
            begun: Wait::No,
            failures: 0,
            failing_since: None,
            in_doubt_since: None,
            report,
            reported,
        }
    }

    /// Never gives up.
    pub fn endless(self, report: Report) -> Retry {
        Retry { report: Some(report), ..self }
    }

    /// Reports the end of an outage that was reported.
    pub fn answered(&mut self) {
        if let (Some(report), Some(_)) = (self.report, self.reported.take_if(|code| *code == Code::TryAgain)) {
            report(None);
        }
    }

    /// The server has shown that nothing sent so far was applied, and that it is serving.
    pub fn reset(&mut self) {
        self.answered();
        self.served();
        self.in_doubt_since = None;
    }

    /// From now on an outage ends the call only if the wait has run out too, or the window has.
    pub fn outlast(&mut self, wait: Wait) {
        self.begun = wait;
    }

    /// The server held a wait for a while, so the next failure starts a new outage.
    pub fn served(&mut self) {
        (self.failures, self.failing_since) = (0, None);
    }

    pub fn doubt(&mut self, sent: Instant) {
        self.in_doubt_since.get_or_insert(sent);
    }

    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt_since.is_some()
    }

    /// Refuses a resend that the server might take for a new request.
    pub fn check_window(&self, cause: &str) -> Result<()> {
        match self.in_doubt_since {
            Some(sent) if self.report.is_none() && sent.elapsed() >= RESEND_WINDOW => Err(Error::new(
                Code::InDoubt,
                format!("{cause}; the request may have been applied, so look before you repeat it"),
            )),
            _ => Ok(()),
        }
    }

    /// Pauses before the next try, or gives the error to report.
    pub async fn pause(&mut self, cause: Error) -> Result<()> {
        self.failures += 1;
        let failing_for = self.failing_since.get_or_insert_with(Instant::now).elapsed();
        let persists = self.is_in_doubt() || (!self.begun.left().is_zero() && failing_for < RESEND_WINDOW);
        let is_overdue = self.failures >= self.hosts && failing_for >= self.timeout;
        let cause = if cause.is_passing() { Error::new(Code::TryAgain, cause.message()) } else { cause };
        match self.report {
            None if is_overdue && !persists => return Err(cause),
            Some(report) if (is_overdue || cause.is_shortage()) && self.reported != Some(cause.code()) => {
                self.reported = Some(cause.code());
                report(Some(&cause));
            }
            _ => {}
        }
        let pause = (FIRST_PAUSE * (1 << self.failures.min(10))).min(LONGEST_PAUSE);
        tokio::time::sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        self.check_window(cause.message())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn doubt_outlasts_the_time_out_but_not_the_window() {
        let down = || Error::new(Code::TryAgain, "down");
        let mut retry = Retry::new(Duration::ZERO, 2);
        assert_eq!(retry.pause(down()).await, Ok(()));
        assert_eq!(retry.pause(down()).await, Err(down()));
        retry.doubt(Instant::now());
        assert_eq!(retry.pause(down()).await, Ok(()));
        retry.reset();
        retry.doubt(Instant::now() - RESEND_WINDOW);
        assert_eq!(retry.pause(down()).await.unwrap_err().code(), Code::InDoubt);
    }

    #[tokio::test]
    async fn a_wait_that_has_begun_outlasts_the_time_out_but_not_itself_or_the_window() {
        let down = || Error::new(Code::TryAgain, "down");
        let mut retry = Retry::new(Duration::ZERO, 1);
        retry.outlast(Wait::Until(Instant::now()));
        assert_eq!(retry.pause(down()).await, Err(down()));
        retry.outlast(Wait::Forever);
        retry.reset();
        assert_eq!(retry.pause(down()).await, Ok(()));
        retry.failing_since = Some(Instant::now() - RESEND_WINDOW);
        assert_eq!(retry.pause(down()).await, Err(down()));
    }
}
