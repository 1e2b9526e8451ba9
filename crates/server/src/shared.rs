//! What all of a server's connections have in common.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::watch;
use tupled_hub::Service;

use crate::config::Config;
use crate::extension::Extension;
use crate::hang_ups::HangUps;
use crate::login::Login;
use crate::metrics::Metrics;
use crate::mqtt::{MqttConnection, MqttService};
use crate::status::Status;

pub(crate) struct Shared {
    pub config: Config,
    pub address: SocketAddr,
    pub service: Arc<dyn Service>,
    pub extensions: Vec<Arc<dyn Extension>>,
    pub hang_ups: Arc<HangUps>,
    pub metrics: Metrics,
    pub status: watch::Sender<Status>,
    pub started: Instant,
}

impl Shared {
    pub fn login(&self) -> Login {
        Login::new(self.status.subscribe())
    }

    pub fn mqtt(&self) -> Option<MqttService> {
        self.extensions.iter().find_map(|extension| extension.mqtt())
    }

    pub fn mqtt_connection(&self, stream: tupled_net::Stream, received: Vec<u8>, peer: SocketAddr) -> MqttConnection {
        MqttConnection { stream, received, peer, login: self.login(), patience: self.config.request_timeout }
    }

    pub async fn stopping(&self) {
        // The sender is a field of `self`, so the channel cannot have closed.
        let _ = self.status.subscribe().wait_for(|status| status.stopping).await;
    }
}
