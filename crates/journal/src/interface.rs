//! What the spaces ask of any journal, local or replicated.

use std::pin::Pin;

use tupled_model::error::Error;
use tupled_model::log_record::{Chunk, Damaged, LogRecord};

/// A place in the order of appends. The default is before them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogPosition(pub u64);

pub type Settling<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>>;

pub trait Journal: Send + Sync + 'static {
    /// Queues a chunk behind all earlier ones. It is called under the space's lock, so it never blocks.
    fn append(&self, chunk: Chunk<'_>) -> LogPosition;

    /// Resolves once a reply that depends on everything up to `ticket` may be sent.
    ///
    /// Every append is followed by a call of this, unless its caller has gone. Callers send nothing more
    /// until it resolves, so a journal bounds what piles up by holding it back.
    fn settle(&self, ticket: LogPosition) -> Settling<'_>;

    /// As [`Journal::settle`], but it waits for the disk even where replies to clients do not.
    fn secure(&self, ticket: LogPosition) -> Settling<'_> {
        self.settle(ticket)
    }

    /// Whether another node may carry on from it. Such a node's requests outlive this process.
    fn is_replicated(&self) -> bool {
        false
    }

    /// The refusal that requests which add data should get, while the disk is nearly full.
    fn shortage(&self) -> Option<Error>;
}

/// Receives stored data. For each space, all of its checkpoint comes before any of its chunks.
pub trait Replay {
    /// A folded record: `Put`s in order of key, each followed by its `Patch` if it has one.
    fn checkpoint(&mut self, space: &str, record: LogRecord<'_>) -> Result<(), Damaged>;

    /// A chunk that has not been folded, in the order appended.
    fn chunk(&mut self, chunk: Chunk<'_>) -> Result<(), Damaged>;
}
