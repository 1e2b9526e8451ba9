//! A real server on loopback, driven through raw sockets.

mod client;
mod extensions;
mod harness;
mod http;
mod limits;
mod origins;
mod permissions;
mod resp;
mod tls;
mod tokens;
mod waiting;
