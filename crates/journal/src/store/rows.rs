//! Numbered rows of any size in a redb table.
//!
//! redb rounds a value up to a power of two and holds it in memory whole, so a long row is stored in parts.

use std::ops::{ControlFlow, RangeInclusive};

use redb::{ReadableTable, Table, TableDefinition};
use tupled_model::log_record::Damaged;

use crate::error::Fault;

/// What redb needs of a page beside the value, with some to spare.
pub(super) const PAGE_OVERHEAD: usize = 64;

/// A part of this size is followed by another, and a shorter one ends its row.
pub(super) const PART_BYTES: usize = (64 << 10) - PAGE_OVERHEAD;

/// The row's number, then the part's.
type Key = (u64, u32);
type Part = &'static [u8];
pub(super) type Rows<'t> = Table<'t, Key, Part>;

pub(super) type Flow = Result<ControlFlow<()>, Fault>;
pub(super) const GO_ON: Flow = Ok(ControlFlow::Continue(()));
pub(super) const STOP: Flow = Ok(ControlFlow::Break(()));

pub(super) const fn table(name: &str) -> TableDefinition<'_, Key, Part> {
    TableDefinition::new(name)
}

/// Stores the pieces, joined, as a row that does not exist yet. Returns its size.
pub(super) fn insert(rows: &mut Rows<'_>, number: u64, pieces: &[&[u8]]) -> Result<u64, Fault> {
    let mut part = 0;
    let mut joined = Vec::new();
    for (index, mut piece) in pieces.iter().copied().enumerate() {
        let last = index + 1 == pieces.len();
        while last || joined.len() + piece.len() >= PART_BYTES {
            let (mut front, rest) = piece.split_at(piece.len().min(PART_BYTES - joined.len()));
            if !joined.is_empty() {
                joined.extend_from_slice(front);
                front = &joined;
            }
            rows.insert((number, part), front)?;
            if front.len() < PART_BYTES {
                return Ok(u64::from(part) * PART_BYTES as u64 + front.len() as u64);
            }
            joined.clear();
            (piece, part) = (rest, part + 1);
        }
        joined.extend_from_slice(piece);
    }
    Ok(0)
}

/// Returns how many bytes were removed.
pub(super) fn remove(rows: &mut Rows<'_>, numbers: RangeInclusive<u64>) -> Result<u64, Fault> {
    let mut removed = 0;
    rows.retain_in(keys(numbers), |_, part| {
        removed += part.len() as u64;
        false
    })?;
    Ok(removed)
}

/// Removes a row, and leaves its bytes in `out`.
pub(super) fn take(rows: &mut Rows<'_>, number: u64, out: &mut Vec<u8>) -> Result<(), Fault> {
    out.clear();
    for part in 0.. {
        let bytes = rows.remove((number, part))?.ok_or(Damaged("a row lacks its end"))?;
        out.extend_from_slice(bytes.value());
        if bytes.value().len() < PART_BYTES {
            break;
        }
    }
    Ok(())
}

/// The lowest row number that is not below `from`.
pub(super) fn seek(rows: &Rows<'_>, from: u64) -> Result<Option<u64>, Fault> {
    Ok(rows.range((from, 0)..)?.next().transpose()?.map(|(key, _)| key.value().0))
}

pub(super) fn last(rows: &impl ReadableTable<Key, Part>) -> Result<Option<u64>, Fault> {
    Ok(rows.last()?.map(|(key, _)| key.value().0))
}

/// Visits rows in order. It breaks if the visitor did.
pub(super) fn scan(
    rows: &impl ReadableTable<Key, Part>,
    numbers: RangeInclusive<u64>,
    mut visit: impl FnMut(u64, &[u8]) -> Flow,
) -> Flow {
    if numbers.is_empty() {
        return GO_ON;
    }
    let mut joined = Vec::new();
    for item in rows.range(keys(numbers))? {
        let (key, part) = item?;
        let mut row = part.value();
        let ends = row.len() < PART_BYTES;
        if !ends || !joined.is_empty() {
            joined.extend_from_slice(row);
            row = &joined;
        }
        if ends {
            if visit(key.value().0, row)?.is_break() {
                return STOP;
            }
            joined.clear();
        }
    }
    GO_ON
}

/// Visits every row in order.
pub(super) fn each(
    rows: &impl ReadableTable<Key, Part>,
    mut visit: impl FnMut(&[u8]) -> Result<(), Damaged>,
) -> Result<(), Fault> {
    scan(rows, 0..=u64::MAX, |_, row| Ok(ControlFlow::Continue(visit(row)?))).map(drop)
}

fn keys(numbers: RangeInclusive<u64>) -> RangeInclusive<Key> {
    (*numbers.start(), 0)..=(*numbers.end(), u32::MAX)
}
