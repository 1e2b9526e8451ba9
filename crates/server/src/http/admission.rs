//! Checks a request's token, and only then reads its body.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::Next;
use axum::response::Response;
use axum::{Extension, Json};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tupled_engine::access::Access;
use tupled_engine::error::{Code, Error};

use super::connection::Socket;
use super::response::Refusal;
use crate::config::Config;
use crate::shared::Shared;

pub(super) async fn admit(
    State(shared): State<Arc<Shared>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (mut head, body) = request.into_parts();
    let mut login = shared.login();
    if let Some(token) = head.headers.get(AUTHORIZATION).and_then(|value| bearer(value.as_bytes())) {
        login.present(token).inspect_err(|_| tracing::debug!(%peer, "refused an unknown token"))?;
    }
    login.access()?;
    head.extensions.get::<Socket>().into_iter().for_each(Socket::admit);
    let body = read_body(body, &shared.config).await?;
    // The body may have taken long enough for the token to change.
    login.refresh();
    head.extensions.insert(login.access()?.clone());
    head.extensions.insert(login);
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

fn bearer(header: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = header.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| token.trim_ascii())
}

async fn read_body(body: Body, config: &Config) -> Result<Vec<u8>, Refusal> {
    if body.size_hint().lower() > config.max_request as u64 {
        return Err(config.too_large().into());
    }
    let (began, mut pieces, mut bytes) = (Instant::now(), body.into_data_stream(), Vec::new());
    loop {
        match timeout_at(began + config.patience(bytes.len()), pieces.next()).await {
            Ok(None) => return Ok(bytes),
            Ok(Some(Ok(piece))) if bytes.len() + piece.len() <= config.max_request => bytes.extend_from_slice(&piece),
            Ok(Some(Ok(_))) => return Err(config.too_large().into()),
            Ok(Some(Err(_))) => return Err(Error::new(Code::Invalid, "the body is cut short or badly chunked").into()),
            Err(_) => return Err(Refusal::with_status(StatusCode::REQUEST_TIMEOUT, config.too_slow())),
        }
    }
}

pub(super) async fn whoami(
    State(shared): State<Arc<Shared>>,
    Extension(access): Extension<Arc<Access>>,
) -> Json<Value> {
    let Access { name, rights, spaces, types, graphs } = &*access;
    let mut reply = json!({
        "auth": shared.config.auth.is_some(),
        "rights": rights,
        "spaces": spaces,
        "types": types,
        "graphs": graphs,
        "version": env!("CARGO_PKG_VERSION"),
    });
    if shared.config.auth.is_some() {
        reply["name"] = json!(name);
    }
    Json(reply)
}
