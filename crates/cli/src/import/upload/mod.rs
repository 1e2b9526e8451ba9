//! `POST /v1/spaces/{space}/import`: `tupled import`, run by the server on a file that it is sent.
//!
//! The file is read in a process of its own, so that no document can crash the server. That process has no token and
//! no connection: it hands each call to the server, which makes it with the caller's permissions.

mod message;
mod process;
mod route;

pub use self::message::COMMAND;
pub use self::process::ServerPipe;
pub use self::route::Uploads;
