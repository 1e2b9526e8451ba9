//! The requests that [`Space`](crate::Space)'s methods return. Set options on one, then await it.

mod atomic;
mod call;
mod change;
pub(crate) mod claim;
mod fetch;
mod follow;
mod inspect;
pub(crate) mod job;
mod options;
mod presence;
mod settle;
mod shape;
pub(crate) mod transaction;
pub(crate) mod work;

pub use atomic::{Atomic, Step};
pub use call::Call;
pub use change::{Delete, Purge, Retry, Update, Write};
pub use fetch::{Claim, Hold, Read, Take};
pub use follow::Follow;
pub use inspect::{Count, Explain, List, Query, Show};
pub use job::{JobResult, Outcome, Submit};
pub use presence::Presence;
pub use settle::{Ack, Fail, Release, Renew};
pub use shape::{Many, Maybe, One, Shape};
pub use transaction::Begin;
pub use work::Work;
