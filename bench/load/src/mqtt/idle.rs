//! Many clients that do nothing.

use anyhow::Result;
use serde_json::{Value, json};

use super::connection::Connection;
use super::stages::{many, pause};
use crate::load::Load;

/// Clients with one subscription each, which stay silent and then show that they are still connected.
pub async fn idle(load: Load) -> Result<Value> {
    let mut clients = many(load.connections, |n| async move {
        let mut client = Connection::open(load.port, &format!("device-{n}"), true).await?;
        client.subscribe(&format!("device/{n}/command"), 0).await?;
        Ok(client)
    })
    .await?;
    pause("connected")?;
    for client in &mut clients {
        client.ping().await?;
    }
    pause("done")?;
    Ok(json!({ "clients": clients.len() }))
}
