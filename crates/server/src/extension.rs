//! How other parts of the product add to what the port serves.

use std::io::{self, Write};
use std::sync::Arc;

use axum::Router;

use crate::mqtt::MqttService;

/// Writes one whole backup. It runs on a thread that may block, and the writer is as slow as the client.
pub type BackupSource = Arc<dyn Fn(&mut dyn Write) -> io::Result<()> + Send + Sync>;

pub trait Extension: Send + Sync + 'static {
    /// Routes for callers with a token. A request reaches them with its body already read within the server's
    /// limits, and with the caller's `Arc<Access>` and [`Login`](crate::Login) among its extensions. The handler is
    /// dropped if the caller hangs up.
    ///
    /// A fixed last segment, as in `/v1/spaces/{space}/sparql`, wins over the operations' route.
    fn routes(&self) -> Router {
        Router::new()
    }

    /// Routes that check their callers and bound their bodies themselves. `hyper::upgrade::on` works here and in
    /// [`routes`](Self::routes).
    fn self_authenticating_routes(&self) -> Router {
        Router::new()
    }

    /// Has some of the server's own routes run on the one node that leads, if there are several.
    fn on_leader(&self, routes: Router) -> Router {
        routes
    }

    /// What serves MQTT connections. The first extension that has one is used.
    fn mqtt(&self) -> Option<MqttService> {
        None
    }

    /// Appends OpenMetrics text, without `# EOF`.
    fn metrics(&self, _out: &mut String) {}

    /// What `GET /v1/backup` sends. The first extension that has a source is used.
    fn backup(&self) -> Option<BackupSource> {
        None
    }

    /// Whether it makes the spaces outlive the process. Redis tools print this, as `appendonly`.
    fn keeps_data(&self) -> bool {
        false
    }
}
