//! Streamable HTTP at `/mcp`. The server has checked a request's origin and token before it gets here.
//!
//! rmcp answers each request by itself. Sessions are kept around it, since they must hold on every node of a cluster.

mod caller;
mod exchange;
mod sessions;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::header::{ALLOW, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures_util::{StreamExt, stream};
use tokio::sync::oneshot;
use tupled_hub::Service;
use tupled_model::error::{invalid, refuse};
use tupled_server::{Extension, Refusal, Socket};

use self::caller::{Caller, SESSION_HEADER};
use self::exchange::{Handler, Undo};
use self::sessions::Sessions;
use crate::handed::{CallKey, Cancellation, Handed};
use crate::ids;
use crate::message::{CALL, Message};

/// Proxies and clients take a longer silence for a dead connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Serves agents on a server's port. On a cluster's node it runs there, not on the leader, and so outlasts a failover.
pub struct Endpoint(Arc<Shared>);

struct Shared {
    service: Arc<dyn Service>,
    sessions: Sessions,
    handed: Handed,
}

impl Endpoint {
    pub fn new(service: Arc<dyn Service>) -> Endpoint {
        Endpoint(Arc::new(Shared { service, sessions: Sessions::default(), handed: Handed::default() }))
    }
}

impl Extension for Endpoint {
    fn routes(&self) -> Router {
        Router::new().route("/mcp", post(receive).get(listen).delete(end)).with_state(self.0.clone())
    }
}

async fn receive(State(shared): State<Arc<Shared>>, mut head: Parts, body: Bytes) -> Result<Response, Refusal> {
    let message = Message::read(&body);
    let (is_opening, is_call) = (message.method == "initialize", message.method == CALL);
    let Caller { agent, mut login, session, id, visit, is_stateless } =
        Caller::of(&head, is_opening, &shared.service, &shared.sessions)?;
    let key = |id: Option<&str>| Some(CallKey::new(session?, id?));
    if let Some(call) = key(message.cancelled()) {
        match shared.handed.cancel(call, Instant::now()) {
            Cancellation::Undo(request_id) => Undo::new(&agent, request_id).now().await,
            // Another node has the call, or it has yet to arrive.
            Cancellation::Unknown => Undo::new(&agent, call.usual_request_id()).now().await,
            Cancellation::TooLate => {}
        }
    }
    let call = key(message.id()).filter(|_| is_call);
    let request_id = call.map_or_else(|| ids::request_id(ids::random()), |call| shared.handed.begin(call));
    // Any other request may be only a host's look at the server, before it opens a session.
    if is_call || is_opening || is_stateless {
        visit.presence.notice(&agent).await;
    }

    let socket = std::mem::take(&mut head.extensions).remove::<Socket>();
    let undo = is_call.then(|| Undo::new(&agent, request_id.clone()));
    let body = message.emptied().map_or_else(|| Body::from(body.clone()), Body::from);
    let handler = Handler { agent, arguments: message.arguments().map(Arc::from), request_id, is_stateless };
    let mut response = tokio::select! {
        biased;
        response = exchange::answer(handler, Request::from_parts(head, body)) => response,
        refusal = login.revoked() => return Err(refusal.into()),
    };
    if let Some(undo) = undo {
        if socket.is_some_and(|socket| socket.is_closed()) {
            return Err(
                refuse!(TryAgain, "the connection was closed before the reply; keep both directions open").into()
            );
        }
        undo.dismiss();
    }
    if call.is_some_and(|call| !shared.handed.answer(call)) {
        // A host takes a reply to a call that it has cancelled for a fault.
        return Ok(events(Body::empty()));
    }
    if let Some(id) = id.filter(|_| is_opening && response.status().is_success()) {
        response
            .headers_mut()
            .extend(HeaderValue::try_from(id).map(|id| (HeaderName::from_static(SESSION_HEADER), id)));
    }
    Ok(response)
}

/// A session's stream. It carries no messages, but shows at once when the agent has gone.
async fn listen(State(shared): State<Arc<Shared>>, head: Parts) -> Result<Response, Refusal> {
    let Caller { agent, mut login, session, visit, .. } = Caller::of(&head, false, &shared.service, &shared.sessions)?;
    if session.is_none() {
        return Ok(needs_session());
    }
    let (mut open, closed) = oneshot::channel::<()>();
    tokio::spawn(async move {
        let mut watcher = login.clone();
        let ended = async {
            tokio::select! {
                () = open.closed() => {}
                () = visit.ended() => {}
                () = watcher.stopping() => {}
                _ = login.revoked() => {}
            }
        };
        visit.presence.keep(&agent, ended).await;
    });
    let beats = stream::unfold(tokio::time::interval(KEEP_ALIVE), async |mut beat| {
        beat.tick().await;
        Some((Ok::<_, Infallible>(":\n\n"), beat))
    });
    Ok(events(Body::from_stream(beats.take_until(closed))))
}

fn events(body: Body) -> Response {
    ([(CONTENT_TYPE, "text/event-stream"), (HeaderName::from_static("x-accel-buffering"), "no")], body).into_response()
}

async fn end(State(shared): State<Arc<Shared>>, head: Parts) -> Result<Response, Refusal> {
    let Caller { agent, session, visit, .. } = Caller::of(&head, false, &shared.service, &shared.sessions)?;
    if session.is_none() {
        return Ok(needs_session());
    }
    visit.end();
    visit.presence.leave(&agent).await;
    Ok(StatusCode::NO_CONTENT.into_response())
}

fn needs_session() -> Response {
    let error =
        invalid!("this is the Model Context Protocol's endpoint; give its URL to an agent's host, which will POST");
    ([(ALLOW, "POST")], Refusal::with_status(StatusCode::METHOD_NOT_ALLOWED, error)).into_response()
}
