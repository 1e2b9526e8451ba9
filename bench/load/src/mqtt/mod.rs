//! Load for any MQTT broker.

mod connection;
mod idle;
mod stages;
mod traffic;

pub use self::idle::idle;
pub use self::traffic::{Shape, run};
