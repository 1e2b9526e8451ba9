//! The stated limits on one request. Each refusal names the flag that raises it.

use crate::error::{Error, Exceeded, invalid};

/// For keys, lanes and readers.
pub const LONGEST_NAME: usize = 1024;
/// For `meta`.
pub const LARGEST_NOTE: usize = 64 << 10;
pub const MOST_NEEDS: usize = 250_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// `--max-entry`: bytes of one entry's data and body, or of its result or progress.
    pub entry: usize,
    /// `--max-request`: bytes of one request, graph, reply or transaction.
    pub request: usize,
    /// `--max-nesting`: levels of JSON, up to [`crate::json::DEEPEST`].
    pub nesting: usize,
    /// `--max-pattern`: bytes of one pattern.
    pub pattern: usize,
    /// `--max-batch`: the highest `limit`, and the most steps.
    pub batch: usize,
    /// `--history`: bytes of changes that each space keeps for `follow`.
    pub history: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { entry: 1 << 20, request: 64 << 20, nesting: 64, pattern: 64 << 10, batch: 10_000, history: 64 << 20 }
    }
}

pub fn check_name(text: &str) -> Result<&str, Error> {
    if (1..=LONGEST_NAME).contains(&text.len()) {
        Ok(text)
    } else {
        Err(invalid!("it must be 1 to {LONGEST_NAME} bytes long"))
    }
}

#[inline]
pub fn at_most(what: &str, found: usize, limit: usize, flag: &str) -> Result<(), Error> {
    if found <= limit {
        return Ok(());
    }
    Err(Error::limit(
        Exceeded::Size,
        format!("{what} is {found}, over the limit of {limit}; use less, or raise the server's {flag}"),
    ))
}
