//! The OpenAPI document, derived from the table of operations.

mod actions;
mod cluster;
mod links;
mod paths;
mod replies;
mod requests;
mod shapes;
mod tools;
mod w3c;

use std::sync::{Arc, OnceLock};

use axum::body::Bytes;
use axum::routing::{MethodRouter, get};
use serde_json::{Value, json};

use crate::public_url::PublicUrl;

pub(super) fn route<S: Clone + Send + Sync + 'static>(public_url: Option<PublicUrl>) -> MethodRouter<S> {
    let text = Arc::new(OnceLock::new());
    get(async move || {
        super::response::json(text.get_or_init(|| Bytes::from(document(public_url.as_ref()).to_string())).clone())
    })
}

fn document(public_url: Option<&PublicUrl>) -> Value {
    let mut paths = paths::all();
    let features = cluster::paths().into_iter().chain(links::paths()).chain(actions::paths()).chain(w3c::paths());
    paths.extend(features.chain(tools::paths()).map(|(path, item)| (path.into(), item)));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "tupled",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A durable tuple space. Later versions may add members to any reply.",
            "license": {"name": "MIT OR Apache-2.0", "identifier": "MIT OR Apache-2.0"},
        },
        "security": [{"token": []}, {}],
        "servers": [{"url": public_url.map_or("/".into(), PublicUrl::to_string)}],
        "paths": paths,
        "components": {
            "schemas": replies::schemas(),
            "responses": replies::refusals(),
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "Needed when the server has --auth"},
            },
        },
    })
}
