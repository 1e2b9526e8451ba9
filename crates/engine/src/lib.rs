//! The tuple space itself. It has no sockets, files, threads or clock.

pub mod error;
pub mod record;
pub mod time;
