//! The one way that entries change.
//!
//! A change is made in the store at once, so that later steps see it, and is noted here. The notes are then rolled back, or
//! committed: logged, added to the history, and shown to waiters.

mod changing;
mod ending;
mod state;

pub use self::state::Draft;
pub(crate) use self::state::{Counters, Isolation, refusal};
