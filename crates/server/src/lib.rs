//! Serves a [`Service`](tupled_hub::Service) on one port: RESP, HTTP and the dashboard, with tokens and TLS.
//!
//! ```no_run
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! use std::sync::Arc;
//! use tupled_server::{Config, Server};
//!
//! let server = Server::bind(Config::default())?;
//! let hub = tupled_hub::Hub::in_memory(Default::default());
//! server.run(Arc::new(hub), Vec::new(), std::future::pending()).await?;
//! # Ok(()) }
//! ```

mod calls;
mod config;
pub mod demo;
mod extension;
mod hang_ups;
mod http;
mod listener;
mod login;
mod metrics;
mod mqtt;
mod permit;
mod public_url;
mod resp;
mod shared;
mod sniff;
mod status;
mod storage;
mod stream;
mod tls;
mod token_reload;
pub mod tokens;

pub use config::{Config, DEFAULT_LISTEN, StartError, TlsFiles};
pub use extension::{BackupSource, Extension};
pub use http::{PASSED_ON, Preconditions, Refusal, Socket, error_response, form_pairs, reply_response};
pub use listener::{Reloader, Server};
pub use login::Login;
pub use mqtt::{MqttConnection, MqttService};
pub use public_url::PublicUrl;
pub use storage::Storage;
pub use stream::linger;
