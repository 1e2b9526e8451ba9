//! How a remembered request is stored.

use super::memos::{Fate, Kept, Memo, Repeats, Undo};
use crate::codec::{Decoder, put_bytes, put_entry, put_number};
use crate::record::Damaged;
use crate::request::RequestId;
use crate::time::Time;
use crate::token::Id;

impl Repeats {
    /// The key and value of each stored memo.
    pub fn records(&self) -> impl Iterator<Item = (u64, Vec<u8>)> {
        self.memos.iter().filter(|(_, memo)| memo.stored).map(|(name, memo)| {
            let mut value = Vec::new();
            memo.encode(name, &mut value);
            (memo.key, value)
        })
    }

    pub fn restore(&mut self, key: u64, value: &[u8], now: Time) -> Result<(), Damaged> {
        let mut from = Decoder(value);
        let id = RequestId { name: from.text()?.into(), counter: Some(from.number()?), fingerprint: from.number()? };
        let fate = match from.number()? {
            0 => Fate::Cancelled,
            1 => Fate::Done(Kept::Text(from.bytes()?.into()), None),
            2 => Fate::Done(Kept::Text(from.bytes()?.into()), Some(Box::new(Undo::decode(&mut from)?))),
            form @ (3 | 4) => Fate::Done(Kept::Taken { as_array: form == 4 }, Some(Box::new(Undo::decode(&mut from)?))),
            5 => Fate::Done(Kept::Written(Id(from.number()?)), None),
            _ => return Err(Damaged("a remembered request has an unknown outcome")),
        };
        let memo = self.set(&id, fate, now);
        (memo.key, memo.stored) = (key, true);
        Ok(())
    }
}

impl Memo {
    pub(super) fn encode(&self, name: &str, out: &mut Vec<u8>) {
        put_bytes(out, name);
        put_number(out, self.counter);
        put_number(out, self.fingerprint);
        let Fate::Done(kept, undo) = &self.fate else { return out.push(0) };
        match kept {
            Kept::Text(text) => {
                out.push(1 + u8::from(undo.is_some()));
                put_bytes(out, text);
            }
            Kept::Taken { as_array } => out.push(3 + u8::from(*as_array)),
            Kept::Written(id) => [5, id.0].into_iter().for_each(|number| put_number(out, number)),
        }
        undo.iter().for_each(|undo| undo.encode(out));
    }
}

impl Undo {
    fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.taken.len() as u64);
        for entry in &self.taken {
            put_number(out, entry.id.0);
            put_entry(out, entry);
        }
        put_number(out, self.claimed.len() as u64);
        self.claimed.iter().flat_map(|(id, fence)| [id.0, *fence]).for_each(|number| put_number(out, number));
        let (reader, turns) = self.read.as_ref().map_or(("", &[][..]), |(reader, turns)| (reader, turns));
        put_bytes(out, reader);
        put_number(out, turns.len() as u64);
        turns.iter().for_each(|turn| put_number(out, *turn));
    }

    fn decode(from: &mut Decoder<'_>) -> Result<Undo, Damaged> {
        let taken = (0..from.number()?)
            .map(|_| from.number().and_then(|id| from.entry(Id(id), |name| name.into())))
            .collect::<Result<_, _>>()?;
        let claimed =
            (0..from.number()?).map(|_| Ok((Id(from.number()?), from.number()?))).collect::<Result<_, _>>()?;
        let reader = from.text()?;
        let turns = (0..from.number()?).map(|_| from.number()).collect::<Result<_, _>>()?;
        Ok(Undo { taken, claimed, read: (!reader.is_empty()).then(|| (reader.into(), turns)), txn: None })
    }
}
