//! The broker's settings, and its fixed limits.

use tupled_model::time::Span;

/// Messages that await a client's acknowledgement, and QoS 2 messages that await its release.
pub(crate) const MOST_IN_FLIGHT: u16 = 1024;
pub(crate) const MOST_ALIASES: u16 = 32;
pub(crate) const MOST_SUBSCRIPTIONS: usize = 100_000;
pub(crate) const MOST_SHARED_SUBSCRIPTIONS: usize = 1000;
/// Subscriptions of one session that are still owed retained messages.
pub(crate) const MOST_REPLAYS: usize = 20_000;
pub(crate) const MOST_FILTERS_IN_PACKET: usize = 10_000;
pub(crate) const MOST_FILTER_LEVELS: usize = 256;
/// What a packet may have beyond `--max-entry`, for its topic and properties.
pub(crate) const PACKET_ALLOWANCE: usize = 128 << 10;
/// How long a client has to come back after a restart or failover before its will is published.
pub(crate) const GRACE: Span = Span::seconds(30);

#[derive(Clone, Debug)]
pub struct Config {
    pub space: String,
    /// Topic filters. A message that matches one is also an entry.
    pub store: Vec<String>,
    /// For such an entry, unless the message is retained or has an expiry interval.
    pub ttl: Span,
    /// The most messages, and bytes, that wait for one session or one shared subscription.
    pub queue: usize,
    pub queue_bytes: usize,
}

impl Config {
    /// For the hub's own configuration.
    pub fn tap(space: &str) -> (String, &'static str) {
        (space.into(), tupled_model::topic::MESSAGE)
    }
}
