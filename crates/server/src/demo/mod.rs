//! Simulated clients, so that a new server has something to look at.

mod actor;
mod agents;
mod devices;
mod farm;
mod flows;
mod room;
mod shop;

use std::sync::Arc;

use serde_json::json;
use tupled_hub::Service;
use tupled_model::error::Error;

use self::actor::Actor;

/// Sets up a job farm in the space `main` and a room of devices in `room`, which run until the runtime ends. Given the
/// server's own URL, it links `main` to a third space, `branch`.
pub async fn start(service: Arc<dyn Service>, url: Option<String>) -> Result<(), Error> {
    let setup = |space| Actor { service: service.clone(), space, identity: json!({"app": "setup"}) };
    farm::start(setup("main")).await?;
    flows::start(setup("main")).await?;
    agents::start(setup("main")).await?;
    shop::start(setup("main"), setup("branch"), url).await?;
    devices::start(&setup("room")).await?;
    room::start(setup("room")).await
}
