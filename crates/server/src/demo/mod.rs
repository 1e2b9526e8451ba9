//! Simulated clients, so that a new server has something to look at.

mod actor;
mod farm;
mod room;

use std::sync::Arc;

use serde_json::json;
use tupled_hub::Service;
use tupled_model::error::Error;

use self::actor::Actor;

/// Sets up a job farm in the space `main` and a room of devices in `room`, which run until the runtime ends.
pub async fn start(service: Arc<dyn Service>) -> Result<(), Error> {
    farm::start(Actor { service: service.clone(), space: "main", identity: json!({"app": "setup"}) }).await?;
    room::start(Actor { service, space: "room", identity: json!({"app": "setup"}) }).await
}
