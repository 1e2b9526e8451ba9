//! A space as a task board for AI agents, over the Model Context Protocol.
//!
//! One set of tools serves both transports: [`Stdio`] in a process that the agent's host starts, and [`Endpoint`] on a
//! server's port.

mod agent;
mod handed;
mod http;
mod ids;
mod message;
mod presence;
mod profile;
mod recent;
mod stdio;
mod tools;

pub use agent::{Replying, Space};
pub use http::Endpoint;
pub use profile::Profile;
pub use stdio::{Process, Stdio};
