//! The tuple space itself. It has no sockets, files, threads or clock.
//!
//! A front end makes a [`call::Call`], a [`request::Parser`] checks it, and a [`space::Space`] runs it.

pub mod access;
pub mod call;
pub mod codec;
pub mod config;
pub mod entry;
pub mod error;
pub mod history;
pub mod identity;
pub mod json;
pub mod limits;
pub mod operation;
pub mod parameter;
mod path;
pub mod pattern;
pub mod record;
pub mod request;
pub mod shares;
pub mod space;
mod store;
pub mod template;
pub mod time;
pub mod token;
pub mod type_name;
mod watch;
