//! RESP 2 and 3, so that any Redis client can use the server.

mod batch;
mod catalogue;
mod connection;
mod inline;
mod multi;
mod parser;
mod pending;
mod pipeline;
mod reply;
mod stock;
mod wire;

pub(crate) use connection::serve;
use tupled_model::error::Error;

/// An error as it is sent.
pub(crate) fn refusal(error: &Error) -> Vec<u8> {
    let mut replies = reply::Replies::default();
    replies.error(error.code.name(), &error.message);
    replies.queue.bytes
}
