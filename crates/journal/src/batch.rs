//! A batch: chunks, one after another.

use tupled_engine::record::{Chunk, Damaged};
use tupled_engine::time::{Now, Time};

const CUT: Damaged = Damaged("a batch is cut short");

/// Adds a chunk to a batch.
pub fn push_chunk(batch: &mut Vec<u8>, chunk: Chunk<'_>) {
    push_bytes(batch, chunk.space.as_bytes());
    push_now(batch, chunk.now);
    push_number(batch, chunk.weight);
    push_bytes(batch, chunk.records);
}

/// The chunks in a batch. It ends after the first damaged one.
#[derive(Clone, Debug)]
pub struct Chunks<'a>(pub &'a [u8]);

impl<'a> Iterator for Chunks<'a> {
    type Item = Result<Chunk<'a>, Damaged>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut fields = Fields(std::mem::take(&mut self.0));
        (!fields.0.is_empty()).then(|| {
            let chunk =
                Chunk { space: fields.text()?, now: fields.now()?, weight: fields.number()?, records: fields.bytes()? };
            self.0 = fields.0;
            Ok(chunk)
        })
    }
}

/// Unsigned LEB128.
pub(crate) fn push_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(crate) fn push_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    push_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

pub(crate) fn push_now(out: &mut Vec<u8>, now: Now) {
    push_number(out, now.time.0);
    push_number(out, now.skew);
}

/// Spaces tell the time apart from each other, so the last chunk need not be the newest.
pub(crate) fn advance(newest: &mut Now, seen: Now) {
    if seen.time >= newest.time {
        *newest = seen;
    }
}

/// Reads back what the `push_` functions wrote.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    pub fn number(&mut self) -> Result<u64, Damaged> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.0.split_off_first().ok_or(CUT)?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Ok(number);
            }
        }
        Err(Damaged("a number is too long"))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8], Damaged> {
        let length = usize::try_from(self.number()?).map_err(|_| CUT)?;
        self.0.split_off(..length).ok_or(CUT)
    }

    pub fn text(&mut self) -> Result<&'a str, Damaged> {
        str::from_utf8(self.bytes()?).map_err(|_| Damaged("a space's name is not text"))
    }

    pub fn now(&mut self) -> Result<Now, Damaged> {
        Ok(Now { time: Time(self.number()?), skew: self.number()? })
    }
}
