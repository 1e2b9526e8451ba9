//! What is left of the limits on one request. Rules draw on it too.

use tupled_model::error::Error;
use tupled_model::limits::{Limits, at_most};

/// A list or batch stops growing at this size, so that no reply is huge unless one entry is.
pub(crate) const PAGE_BYTES: usize = 16 << 20;

pub struct Allowance {
    most_steps: usize,
    most_bytes: usize,
    steps: usize,
    written: usize,
    given: usize,
}

impl Allowance {
    #[inline]
    pub fn new(limits: &Limits) -> Allowance {
        Allowance { most_steps: limits.batch, most_bytes: limits.request, steps: 0, written: 0, given: 0 }
    }

    #[inline]
    pub fn count_step(&mut self) -> Result<(), Error> {
        self.steps += 1;
        at_most("the number of steps, with the writes of rules,", self.steps, self.most_steps, "--max-batch")
    }

    #[inline]
    pub fn count_written(&mut self, bytes: usize) -> Result<(), Error> {
        self.written += bytes;
        at_most("the number of bytes written", self.written, self.most_bytes, "--max-request")
    }

    /// A reply may pass the limit by one entry, so that any entry can be had.
    #[inline]
    pub fn count_given(&mut self, bytes: usize) -> Result<(), Error> {
        let before = self.given;
        self.given += bytes;
        at_most("the reply's size in bytes", before, self.most_bytes, "--max-request")
    }
}
