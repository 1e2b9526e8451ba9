//! What the log holds.

/// One place in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// Above 0, and above that of the entry before.
    pub position: u64,
    /// The caller's own, such as a term or a membership. A single server leaves it empty.
    pub note: &'a [u8],
    /// See [`Chunks`](crate::Chunks). It may be empty.
    pub batch: &'a [u8],
}

/// Says whether an entry's batch counts, or is skipped. For one entry it must always say the same.
pub type Filter<'a> = &'a dyn Fn(Entry<'_>) -> bool;
