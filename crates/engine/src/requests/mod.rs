//! What became of earlier requests, so that a repeat has no second effect.

mod finished;
mod request_log;
mod state;
mod stored;

pub(crate) use self::finished::Finished;
pub(crate) use self::request_log::RequestLog;
pub(crate) use self::state::{Given, RequestState, Undo};
