//! An MQTT 3.1.1 and 5 broker for one space.
//!
//! It acts only under the space's lock, and keeps its sessions in the space's metadata. So a message, its entry and its
//! queued copies are stored in one chunk, and backups and replication need nothing more. Each module imports only from
//! those listed after it.

mod extension;

mod connection;

mod broker;

mod packets;
mod recovery;

mod lifecycle;
mod publishing;
mod retained;
mod sharing;
mod subscribing;

mod state;

mod entries;
mod session;

mod delivery;
mod link;
mod replay;
mod subscription;

mod context;
mod outbox;
mod wire;

mod config;
mod message;
mod tree;

pub use self::config::Config;
pub use self::extension::Mqtt;
