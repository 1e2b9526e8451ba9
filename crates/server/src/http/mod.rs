//! The HTTP API and the dashboard.

mod actions;
mod admission;
mod backup;
mod body;
mod connection;
mod dashboard;
mod entries;
mod entry_tag;
mod events;
mod form;
mod histogram;
mod monitoring;
mod openapi;
mod operations;
mod origin;
mod preconditions;
mod request;
mod response;
mod websocket;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{Method, StatusCode};
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
pub use connection::Socket;
pub(crate) use connection::serve;
pub use form::form_pairs;
pub use origin::PASSED_ON;
pub(crate) use origin::normal_origin;
pub use preconditions::Preconditions;
pub(crate) use response::raw_refusal;
pub use response::{Refusal, error_response, reply_response};
use tupled_model::error::{Code, Error};

use crate::shared::Shared;

pub(crate) fn router(shared: &Arc<Shared>) -> Router {
    let guarded = Router::new()
        .route("/v1/spaces", get(operations::spaces).post(operations::spaces))
        .route("/v1/spaces/{space}/{operation}", post(operations::run))
        .route("/v1/spaces/{space}/entries", get(entries::list).post(entries::create))
        .route("/v1/spaces/{space}/entries/{id}", get(entries::show).patch(entries::update).delete(entries::delete))
        .route("/v1/spaces/{space}/entries/{id}/body", get(body::get))
        .route("/v1/spaces/{space}/events", get(events::stream))
        .route("/v1/spaces/{space}/actions", post(actions::add))
        .route("/v1/whoami", get(admission::whoami))
        .route("/v1/backup", backup::route())
        .route("/metrics", get(monitoring::metrics))
        .route("/openapi.json", openapi::route(shared.config.public_url.clone()))
        .with_state(shared.clone());
    let guarded = (shared.extensions.iter().map(|extension| extension.routes()).fold(guarded, Router::merge))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        // Admission has already read the body, within the server's own limit.
        .layer(DefaultBodyLimit::disable())
        .layer(from_fn_with_state(shared.clone(), admission::admit));

    let open = dashboard::routes()
        .route("/mqtt", get(websocket::mqtt))
        .route("/v1/resp", get(websocket::resp))
        .route("/healthz", get(monitoring::health))
        .route("/readyz", get(monitoring::readiness))
        .with_state(shared.clone())
        .merge(actions::routes(shared))
        .method_not_allowed_fallback(wrong_method);
    (shared.extensions.iter().map(|extension| extension.self_authenticating_routes()).fold(open, Router::merge))
        .merge(guarded)
        .layer(from_fn_with_state(shared.clone(), origin::guard))
}

async fn no_route() -> Refusal {
    Error::new(Code::NotFound, "there is no such route; /openapi.json lists them").into()
}

async fn wrong_method(method: Method) -> Refusal {
    let message = format!("this route does not take {:.20}; the Allow header says what it takes", method.as_str());
    Refusal::with_status(StatusCode::METHOD_NOT_ALLOWED, Error::new(Code::Invalid, message))
}
