//! The flags of `tupled serve` that make it an MQTT broker.

use clap::Args;
use tupled_model::call::check_space_name;
use tupled_model::time::Span;
use tupled_model::topic::check_filter;
use tupled_mqtt::{Config, Mqtt};

use super::parsers::{between, size};

const NOTHING: &str = "none";

#[derive(Args)]
#[command(next_help_heading = "MQTT")]
pub struct MqttFlags {
    /// Be an MQTT broker for this space, on the server's port and over WebSocket at /mqtt
    #[arg(long, env = "TUPLED_MQTT", value_name = "SPACE", value_parser = space)]
    pub mqtt: Option<String>,
    /// Also take MQTT here, such as 127.0.0.1:1883
    #[arg(long, env = "TUPLED_MQTT_LISTEN", value_name = "HOST:PORT", requires = "mqtt")]
    pub mqtt_listen: Option<String>,
    /// Messages whose topic matches are also entries; may be repeated, or `none`
    #[arg(long, env = "TUPLED_MQTT_STORE", value_name = "FILTER", default_value = "#", value_parser = filter, requires = "mqtt")]
    mqtt_store: Vec<String>,
    /// How long such an entry lives, unless it is retained or has an expiry interval
    #[arg(long, env = "TUPLED_MQTT_TTL", value_name = "DURATION", default_value = "30s", value_parser = ttl, requires = "mqtt")]
    mqtt_ttl: Span,
    /// The most messages that wait for one session
    #[arg(long, env = "TUPLED_MQTT_QUEUE", value_name = "N", default_value = "100000", value_parser = between(1, 1 << 30), requires = "mqtt")]
    mqtt_queue: usize,
    /// The most memory that those may take
    #[arg(long, env = "TUPLED_MQTT_QUEUE_SIZE", value_name = "SIZE", default_value = "32MiB", value_parser = size, requires = "mqtt")]
    mqtt_queue_size: u64,
}

impl MqttFlags {
    pub fn build(&self, server: &tupled_server::Server) -> Option<Mqtt> {
        let config = Config {
            space: self.mqtt.clone()?,
            store: self.mqtt_store.iter().filter(|filter| *filter != NOTHING).cloned().collect(),
            ttl: self.mqtt_ttl,
            queue: self.mqtt_queue,
            queue_bytes: usize::try_from(self.mqtt_queue_size).unwrap_or(usize::MAX).max(1),
        };
        Some(Mqtt::new(config, server.login()))
    }
}

fn space(text: &str) -> Result<String, String> {
    check_space_name(text).map(|_| text.into()).map_err(|error| error.message)
}

fn filter(text: &str) -> Result<String, String> {
    check_filter(text).map(|()| text.into()).map_err(|error| error.message)
}

fn ttl(text: &str) -> Result<Span, String> {
    let ttl = Some(text.parse::<Span>().map_err(|error| error.message)?);
    ttl.filter(|ttl| *ttl != Span::ZERO)
        .ok_or_else(|| "it must be above 0; to store nothing, use --mqtt-store none".into())
}
