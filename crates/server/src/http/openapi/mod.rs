//! The OpenAPI document, derived from the table of operations.

mod paths;
mod replies;
mod requests;

use std::sync::LazyLock;

use axum::response::Response;
use serde_json::{Value, json};

pub(super) async fn serve() -> Response {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| document().to_string());
    super::response::json(DOCUMENT.as_str())
}

fn document() -> Value {
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "tupled",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A durable tuple space. Later versions may add members to any reply.",
            "license": {"name": "MIT OR Apache-2.0", "identifier": "MIT OR Apache-2.0"},
        },
        "security": [{"token": []}, {}],
        "paths": paths::all(),
        "components": {
            "schemas": replies::schemas(),
            "responses": replies::refusals(),
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "Needed when the server has --auth"},
            },
        },
    })
}

fn named(schema: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{schema}")})
}

fn json_content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}
