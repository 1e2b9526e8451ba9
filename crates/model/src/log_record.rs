//! The framing of the facts that a space hands to its journal.
//!
//! A journal can fold records without understanding their values: what is known of a key is its
//! last `Put`, then the last `Patch` since, until a `Delete` or a `Clear`.

use crate::time::Now;

/// What a record does to its key. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Put = 1,
    /// Amends the key's `Put`, and supersedes any earlier `Patch`.
    Patch = 2,
    /// Removes the key. The value matters only while the log is replayed.
    Delete = 3,
    /// Removes every key of the space, and its history.
    Clear = 4,
}

/// One fact. Stored as the action (1 byte), the key (8), the value's length (4) and the value;
/// integers are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogRecord<'a> {
    pub action: Action,
    pub key: u64,
    pub value: &'a [u8],
}

const HEADER: usize = 13;

impl LogRecord<'_> {
    pub fn encode(&self, out: &mut Vec<u8>) {
        write_record(out, self.action, self.key, |out| out.extend_from_slice(self.value));
    }
}

/// Frames whatever `value` appends, to spare a copy.
pub fn write_record(out: &mut Vec<u8>, action: Action, key: u64, value: impl FnOnce(&mut Vec<u8>)) {
    let mut header = [0; HEADER];
    header[0] = action as u8;
    header[1..9].copy_from_slice(&key.to_le_bytes());
    out.extend_from_slice(&header);
    let start = out.len();
    value(out);
    let length = u32::try_from(out.len() - start).expect("the limits keep a record under 4 GiB");
    out[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

/// Stored bytes that this version cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged(pub &'static str);

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Damaged {}

/// The records in a run of bytes. It ends after the first damaged one.
#[derive(Clone, Debug)]
pub struct LogRecords<'a>(pub &'a [u8]);

impl<'a> Iterator for LogRecords<'a> {
    type Item = Result<LogRecord<'a>, Damaged>;

    fn next(&mut self) -> Option<Self::Item> {
        let bytes = std::mem::take(&mut self.0);
        if bytes.is_empty() {
            return None;
        }
        Some(split_record(bytes).map(|(record, rest)| {
            self.0 = rest;
            record
        }))
    }
}

fn split_record(bytes: &[u8]) -> Result<(LogRecord<'_>, &[u8]), Damaged> {
    const CUT: Damaged = Damaged("a record is cut short");
    let (action, bytes) = bytes.split_first().ok_or(CUT)?;
    let (key, bytes) = bytes.split_first_chunk().ok_or(CUT)?;
    let (length, bytes) = bytes.split_first_chunk().ok_or(CUT)?;
    let (value, rest) = bytes.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or(CUT)?;
    let action = match action {
        1 => Action::Put,
        2 => Action::Patch,
        3 => Action::Delete,
        4 => Action::Clear,
        _ => return Err(Damaged("a record has an unknown action")),
    };
    Ok((LogRecord { action, key: u64::from_le_bytes(*key), value }, rest))
}

/// What one space changed during one hold of its lock. It is stored whole or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk<'a> {
    pub space: &'a str,
    pub now: Now,
    /// Its share of the space's history: a journal keeps a space's newest chunks unfolded until
    /// their weights add up to the history size, so that cursors outlive a restart.
    pub weight: u64,
    /// See [`LogRecords`].
    pub records: &'a [u8],
}
