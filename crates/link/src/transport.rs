//! What a program gives links to reach other servers with.

use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::runtime::Handle;

use crate::error::Result;

pub trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub type Stream = Box<dyn Transport>;
pub type Opening = Pin<Box<dyn Future<Output = Result<Stream>> + Send>>;

/// What a URL names.
pub struct Target {
    /// There is at least one.
    pub hosts: Vec<String>,
    pub space: String,
    /// Opens a plain or TLS stream to one of the hosts.
    pub open: Box<dyn Fn(&str) -> Opening + Send + Sync>,
}

/// Reads a URL, given the PEM file of the authority to trust if the link names one.
pub type Dialer = fn(&str, Option<&str>) -> Result<Target>;

#[derive(Clone)]
pub struct Options {
    /// Runs the links' tasks. It needs I/O and timers.
    pub runtime: Handle,
    pub dialer: Dialer,
    /// Where others can dial this server, without a space. An embedded space has none.
    pub server_url: Option<String>,
}
