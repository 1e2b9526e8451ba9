//! A batch: chunks, one after another.

use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::log_record::{Chunk, Damaged};
use tupled_model::time::{Now, Time};

/// Adds a chunk to a batch.
pub fn push_chunk(batch: &mut Vec<u8>, chunk: Chunk<'_>) {
    put_bytes(batch, chunk.space.as_bytes());
    push_now(batch, chunk.now);
    put_number(batch, chunk.weight);
    put_bytes(batch, chunk.records);
}

/// The chunks in a batch. It ends after the first damaged one.
#[derive(Clone, Debug)]
pub struct Chunks<'a>(pub &'a [u8]);

impl<'a> Iterator for Chunks<'a> {
    type Item = Result<Chunk<'a>, Damaged>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut fields = Decoder(std::mem::take(&mut self.0));
        (!fields.0.is_empty()).then(|| {
            let chunk = Chunk {
                space: fields.text()?,
                now: read_now(&mut fields)?,
                weight: fields.number()?,
                records: fields.bytes()?,
            };
            self.0 = fields.0;
            Ok(chunk)
        })
    }
}

pub(crate) fn push_now(out: &mut Vec<u8>, now: Now) {
    put_number(out, now.time.0);
    put_number(out, now.skew.cast_unsigned());
}

/// Spaces tell the time apart from each other, so the last chunk need not be the newest.
pub(crate) fn advance(newest: &mut Now, seen: Now) {
    if seen.time >= newest.time {
        *newest = seen;
    }
}

pub(crate) fn read_now(fields: &mut Decoder<'_>) -> Result<Now, Damaged> {
    Ok(Now { time: Time(fields.number()?), skew: fields.number()?.cast_signed() })
}
