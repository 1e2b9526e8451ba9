//! The encoding of what nodes store and send. It is ours, so that no upgrade of a library can change it.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use openraft::EntryPayload;
use tupled_model::codec::{Decoder, put_bytes, put_number};
use tupled_model::log_record::Damaged;

use crate::types::{Batch, Entry, LeaderId, LogId, Membership, Place, StoredMembership, Vote, chunks_of};

pub(crate) const UNKNOWN: Damaged = Damaged("a value is of a kind that only a newer version knows");

pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);

    fn take(from: &mut Decoder<'_>) -> Result<Self, Damaged>;

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.put(&mut out);
        out
    }

    /// Bytes after the value are ignored, which leaves later versions room for more fields.
    fn decode(bytes: &[u8]) -> Result<Self, Damaged> {
        Self::take(&mut Decoder(bytes))
    }
}

/// Encodes a struct as the named fields, in order.
macro_rules! wire_struct {
    ($name:ty: $($field:ident),+) => {
        impl $crate::wire::Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $($crate::wire::Wire::put(&self.$field, out);)+
            }

            fn take(from: &mut tupled_model::codec::Decoder<'_>) -> Result<Self, tupled_model::log_record::Damaged> {
                Ok(Self { $($field: $crate::wire::Wire::take(from)?),+ })
            }
        }
    };
}

/// Encodes an enum as the variant's number, and then its fields.
macro_rules! wire_enum {
    ($name:ty: $($number:literal => $variant:ident $(($($field:ident),+))?),+ $(,)?) => {
        impl $crate::wire::Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($($field),+))? => {
                        out.push($number);
                        $($($crate::wire::Wire::put($field, out);)+)?
                    })+
                }
            }

            fn take(from: &mut tupled_model::codec::Decoder<'_>) -> Result<Self, tupled_model::log_record::Damaged> {
                match from.number()? {
                    $($number => {
                        $($(let $field = $crate::wire::Wire::take(from)?;)+)?
                        Ok(Self::$variant $(($($field),+))?)
                    })+
                    _ => Err($crate::wire::UNKNOWN),
                }
            }
        }
    };
}

pub(crate) use {wire_enum, wire_struct};

wire_struct!(Place: epoch, sequence);
wire_struct!(LeaderId: term, node_id);
wire_struct!(LogId: leader_id, index);
wire_struct!(Vote: leader_id, committed);

impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        put_number(out, *self);
    }

    fn take(from: &mut Decoder<'_>) -> Result<u64, Damaged> {
        from.number()
    }
}

impl Wire for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(from: &mut Decoder<'_>) -> Result<bool, Damaged> {
        Ok(from.number()? != 0)
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(out, self);
    }

    fn take(from: &mut Decoder<'_>) -> Result<String, Damaged> {
        from.text().map(Into::into)
    }
}

impl Wire for Bytes {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(out, self);
    }

    fn take(from: &mut Decoder<'_>) -> Result<Bytes, Damaged> {
        from.bytes().map(Bytes::copy_from_slice)
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        if let Some(value) = self {
            value.put(out);
        }
    }

    fn take(from: &mut Decoder<'_>) -> Result<Option<T>, Damaged> {
        bool::take(from)?.then(|| T::take(from)).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        put_number(out, self.len() as u64);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(from: &mut Decoder<'_>) -> Result<Vec<T>, Damaged> {
        (0..from.number()?).map(|_| T::take(from)).collect()
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(from: &mut Decoder<'_>) -> Result<(A, B), Damaged> {
        Ok((A::take(from)?, B::take(from)?))
    }
}

impl Wire for Membership {
    fn put(&self, out: &mut Vec<u8>) {
        let voters: Vec<Vec<u64>> = self.get_joint_config().iter().map(|set| set.iter().copied().collect()).collect();
        let nodes: Vec<_> = self.nodes().map(|(id, address)| (*id, address.clone())).collect();
        (voters, nodes).put(out);
    }

    fn take(from: &mut Decoder<'_>) -> Result<Membership, Damaged> {
        let (voters, nodes) = <(Vec<Vec<u64>>, Vec<(u64, String)>)>::take(from)?;
        if nodes.is_empty() {
            return Ok(Membership::default());
        }
        Membership::new(voters.into_iter().map(BTreeSet::from_iter).collect(), BTreeMap::from_iter(nodes))
            .map_err(|_| Damaged("a voter has no address"))
    }
}

impl Wire for StoredMembership {
    fn put(&self, out: &mut Vec<u8>) {
        self.log_id().put(out);
        self.membership().put(out);
    }

    fn take(from: &mut Decoder<'_>) -> Result<StoredMembership, Damaged> {
        Ok(StoredMembership::new(Wire::take(from)?, Wire::take(from)?))
    }
}

/// All of an entry but its chunks, which the store keeps apart so that it can fold them.
pub(crate) fn note_of(entry: &Entry) -> Vec<u8> {
    let mut note = entry.log_id.encode();
    match &entry.payload {
        EntryPayload::Blank => note.push(0),
        EntryPayload::Normal(batch) => (1, batch.place).put(&mut note),
        EntryPayload::Membership(membership) => (2, membership.clone()).put(&mut note),
    }
    note
}

pub(crate) fn entry_from(note: &[u8], chunks: &[u8]) -> Result<Entry, Damaged> {
    let from = &mut Decoder(note);
    let log_id = LogId::take(from)?;
    let payload = match from.number()? {
        0 => EntryPayload::Blank,
        1 => EntryPayload::Normal(Batch { place: Wire::take(from)?, chunks: Bytes::copy_from_slice(chunks) }),
        2 => EntryPayload::Membership(Wire::take(from)?),
        _ => return Err(UNKNOWN),
    };
    Ok(Entry { log_id, payload })
}

impl Wire for Entry {
    fn put(&self, out: &mut Vec<u8>) {
        put_bytes(out, note_of(self));
        put_bytes(out, chunks_of(self));
    }

    fn take(from: &mut Decoder<'_>) -> Result<Entry, Damaged> {
        entry_from(from.bytes()?, from.bytes()?)
    }
}
