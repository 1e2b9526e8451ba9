//! The same [`Space`](crate::Space) for code that is not async: write `.block()` in place of `.await`.
//!
//! ```
//! use tupled::Space;
//! use tupled::blocking::Block;
//!
//! let space = Space::in_memory(); // or Space::connect(url).block()?
//! let events = space.follow::<(i32, i32)>("point").block()?;
//! space.write("point", (3, 4)).block()?;
//!
//! let job = space.claim::<(i32, i32)>("point").block()?;
//! assert_eq!(job.data, (3, 4));
//! job.ack().block()?;
//!
//! let seen: Vec<_> = events.blocking().take(3).collect::<Result<_, _>>()?;
//! assert!(seen[2].is_removal());
//! # Ok::<(), tupled::Error>(())
//! ```
//!
//! One background thread carries the connections and renewals, so claims stay alive while your thread is busy.

use futures_util::StreamExt;
use serde::de::DeserializeOwned;

use crate::background::spare_runtime;
use crate::error::Result;
use crate::events::{Event, Events};

/// Adds [`block`](Block::block) to everything that can be awaited.
pub trait Block: IntoFuture + Sized {
    /// Blocks this thread until the result is there.
    ///
    /// # Panics
    ///
    /// In async code, where `.await` is the way.
    fn block(self) -> Self::Output {
        spare_runtime().block_on(self.into_future())
    }
}

impl<F: IntoFuture> Block for F {}

impl<T: DeserializeOwned> Events<T> {
    /// The changes as an iterator that blocks.
    pub fn blocking(mut self) -> impl Iterator<Item = Result<Event<T>>> {
        std::iter::from_fn(move || StreamExt::next(&mut self).block())
    }
}
