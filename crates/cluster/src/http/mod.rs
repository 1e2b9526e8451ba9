//! The cluster's own routes, and its part in the server's.

mod introduction;
mod peers;
mod proxy;

use std::io;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::Value;
use tupled_model::access::{Access, Right};
use tupled_model::error::{Code, Error};
use tupled_server::{BackupSource, Extension, Refusal};

use crate::node::Node;
use crate::options::parse_address;
use crate::peer::{Answer, Question};
use crate::shared::Shared;
use crate::storage::Image;
use crate::{membership, status};

type Caller = axum::Extension<Arc<Access>>;
type Status = Result<Json<Value>, Refusal>;

impl Extension for Node {
    fn routes(&self) -> Router {
        let changes = Router::new()
            .route("/v1/cluster/nodes", post(add))
            .route("/v1/cluster/nodes/{address}", delete(remove))
            .with_state(self.0.clone());
        Router::new().route("/v1/cluster", get(show)).with_state(self.0.clone()).merge(proxy::wrap(&self.0, changes))
    }

    fn self_authenticating_routes(&self) -> Router {
        peers::route(self.0.clone())
    }

    fn on_leader(&self, routes: Router) -> Router {
        proxy::wrap(&self.0, routes)
    }

    fn metrics(&self, out: &mut String) {
        status::write_metrics(&self.0, out);
    }

    fn backup(&self) -> Option<BackupSource> {
        let (node, runtime) = (self.0.clone(), tokio::runtime::Handle::current());
        Some(Arc::new(move |out| {
            let image = runtime.block_on(current_image(&node));
            image.ok_or_else(|| io::Error::other(node.unavailable().message))?.write_to(out)
        }))
    }

    fn keeps_data(&self) -> bool {
        true
    }
}

/// This node's own data, once that holds all that any node had acknowledged before the call.
async fn current_image(node: &Shared) -> Option<Image> {
    let member = node.member.get()?;
    let index = match node.live_leader() {
        Some(leader) => match node.dialer.ask(&leader, &Question::Committed).await.ok()? {
            Answer::Committed(position) => position.checked_sub(1)?,
            _ => return None,
        },
        None => member.confirm(&node.options).await?.index,
    };
    member.raft.wait(Some(node.options.patience() * 4)).applied_index_at_least(Some(index), "backup").await.ok()?;
    member.machine.image().await.ok()
}

async fn show(State(node): State<Arc<Shared>>, access: Caller) -> Status {
    access.require(Right::Read)?;
    Ok(Json(status::best(&node).await))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Newcomer {
    address: String,
}

async fn add(State(node): State<Arc<Shared>>, access: Caller, body: Bytes) -> Status {
    require_admin(&access)?;
    let Newcomer { address } = serde_json::from_slice(&body)
        .map_err(|_| Error::new(Code::Invalid, r#"the body must be like {"address":"10.0.0.4:8875"}"#))?;
    membership::add(&node, &parse_address(&address)?).await?;
    Ok(Json(status::own(&node)))
}

async fn remove(
    State(node): State<Arc<Shared>>,
    access: Caller,
    address: Result<Path<String>, PathRejection>,
) -> Status {
    require_admin(&access)?;
    membership::remove(&node, &parse_address(&address?)?).await?;
    Ok(Json(status::own(&node)))
}

fn require_admin(access: &Access) -> Result<(), Error> {
    let message = "changing the members needs an admin token with no bound on spaces, types, graphs or topics";
    if access.is_full() { Ok(()) } else { Err(Error::new(Code::NoPerm, message)) }
}
