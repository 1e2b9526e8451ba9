//! The tuple space itself. It has no sockets, files, threads or clock.

pub mod access;
pub mod call;
pub mod error;
pub mod json;
pub mod limits;
pub mod operation;
pub mod parameter;
pub mod record;
pub mod time;
pub mod type_name;
