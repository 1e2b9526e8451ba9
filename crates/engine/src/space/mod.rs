//! One space, as a state machine. It is given the time and a request, and hands back replies, the
//! records to store, and its next deadline.

mod dispatch;
mod layers;
mod parts;
mod recovery;
mod reports;
mod requests;
mod timers;
mod waking;

pub use self::parts::{Answer, Chore, Space};
pub use self::recovery::Snapshot;
