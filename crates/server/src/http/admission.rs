//! Checks a request's token, and only then reads its body.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tupled_model::access::Access;
use tupled_model::error::{Code, Error};

use super::connection::Socket;
use super::response::{Refusal, blame_token, error_response};
use crate::config::Config;
use crate::login::Login;
use crate::shared::Shared;

pub(super) async fn admit(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Response {
    let mut login = shared.login();
    let token = request.headers().get(AUTHORIZATION).and_then(|value| bearer(value.as_bytes()));
    let presented = token.map(|token| login.present(token));
    let gave_token = presented.is_some();
    let mut response = match presented {
        Some(Err(refusal)) => {
            tracing::debug!(%peer, "refused an unknown token");
            error_response(refusal)
        }
        _ => pass_on(&shared.config, login, request, next).await.into_response(),
    };
    if gave_token {
        blame_token(&mut response);
    }
    response
}

async fn pass_on(config: &Config, mut login: Login, request: Request, next: Next) -> Result<Response, Refusal> {
    let (mut head, body) = request.into_parts();
    login.access()?;
    if let Some(socket) = head.extensions.get::<Socket>() {
        socket.admit();
    }
    let body = read_body(body, config, config.max_request, || config.too_large()).await?;
    if let Err(refusal) = require_uncompressed(&head.headers, &body) {
        return Ok(([(ACCEPT_ENCODING, "identity")], refusal).into_response());
    }
    // The body may have taken long enough for the token to change.
    login.refresh();
    head.extensions.insert(login.access()?.clone());
    head.extensions.insert(login);
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

pub(super) fn require_uncompressed(headers: &HeaderMap, body: &[u8]) -> Result<(), Refusal> {
    let is_coding = |coding: &[u8]| !coding.is_empty() && !coding.eq_ignore_ascii_case(b"identity");
    if !body.is_empty() && headers.get_all(CONTENT_ENCODING).iter().any(|coding| is_coding(coding.as_bytes())) {
        let error = Error::new(Code::Invalid, "the body has a Content-Encoding; send it uncompressed");
        return Err(Refusal::with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE, error));
    }
    Ok(())
}

fn bearer(header: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = header.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

pub(super) async fn read_body(
    body: Body,
    config: &Config,
    most: usize,
    too_large: impl Fn() -> Error,
) -> Result<Vec<u8>, Refusal> {
    if body.size_hint().lower() > most as u64 {
        return Err(too_large().into());
    }
    let (began, mut pieces, mut bytes) = (Instant::now(), body.into_data_stream(), Vec::new());
    loop {
        match timeout_at(began + config.patience(bytes.len()), pieces.next()).await {
            Ok(None) => return Ok(bytes),
            Ok(Some(Ok(piece))) if bytes.len() + piece.len() <= most => bytes.extend_from_slice(&piece),
            Ok(Some(Ok(_))) => return Err(too_large().into()),
            Ok(Some(Err(_))) => return Err(Error::new(Code::Invalid, "the body is cut short or badly chunked").into()),
            Err(_) => return Err(Refusal::with_status(StatusCode::REQUEST_TIMEOUT, config.too_slow())),
        }
    }
}

pub(super) async fn whoami(
    State(shared): State<Arc<Shared>>,
    Extension(access): Extension<Arc<Access>>,
) -> Json<Value> {
    let Access { name, rights, spaces, types, graphs, topics } = &*access;
    let mut reply = json!({
        "auth": shared.config.auth.is_some(),
        "rights": rights,
        "spaces": spaces,
        "types": types,
        "graphs": graphs,
        "version": env!("CARGO_PKG_VERSION"),
    });
    if !topics.is_empty() {
        reply["topics"] = json!(topics);
    }
    if let Some(space) = &shared.config.mqtt_space {
        reply["mqtt"] = json!(space);
    }
    if shared.config.auth.is_some() {
        reply["name"] = json!(name);
    }
    if let Some(url) = &shared.config.public_url {
        reply["public_url"] = json!(url.to_string());
    }
    Json(reply)
}
