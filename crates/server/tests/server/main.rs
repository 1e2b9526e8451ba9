//! A real server on loopback, driven through raw sockets.

mod actions;
mod client;
mod closed;
mod conditions;
mod extensions;
mod harness;
mod http;
mod jobs;
mod limits;
mod multi;
mod origins;
mod permissions;
mod proxied;
mod resp;
mod tls;
mod token_file;
mod tokens;
mod waiting;
mod websocket;
