//! `follow` as server-sent events.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::HeaderName;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use tupled_engine::call::Call;
use tupled_engine::error::Error;
use tupled_engine::json::Json;
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;

use super::request::{Caller, invalid};
use super::response::{Refusal, error_json};

/// How long the stream may be silent. Proxies and clients take longer silences for a dead connection.
const KEEP_ALIVE: &str = "10s";

pub(super) async fn stream(path: Result<Path<String>, PathRejection>, caller: Caller) -> Result<Response, Refusal> {
    let mut call = caller.complete(Call::new(Op::Follow, path?.0))?;
    if call.get(Param::Wait).is_some() {
        return Err(invalid("an event stream takes no wait; it runs until it is closed".into()).into());
    }
    if call.get(Param::Type).is_none() {
        call.set(Param::Type, "*");
    }
    if let Some(cursor) = caller.header("last-event-id")?.filter(|cursor| !cursor.is_empty()) {
        call.set(Param::After, cursor.to_owned());
    }
    call.remove(Param::RequestId);
    call.set(Param::Cursors, "true");

    // The first page does not wait, so that a refusal can still be a status.
    let mut follower = Follower { caller, call };
    let first = follower.next_page().await?;
    follower.call.set(Param::Wait, KEEP_ALIVE);
    // hyper asks for a page only once it has sent the last, so a client that stops reading holds just one.
    let rest = stream::unfold(Some(follower), async |follower| {
        let mut follower = follower.filter(|follower| !follower.caller.login.is_stopping())?;
        Some(match follower.next_page().await {
            Ok(page) => (page, Some(follower)),
            Err(error) => ([b"event: error\ndata: ", &error_json(&error)[..], b"\n\n"].concat(), None),
        })
    });
    let body = Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>));
    let headers = [(CONTENT_TYPE, "text/event-stream"), (HeaderName::from_static("x-accel-buffering"), "no")];
    Ok((headers, body).into_response())
}

struct Follower {
    caller: Caller,
    call: Call<'static>,
}

impl Follower {
    async fn next_page(&mut self) -> Result<Vec<u8>, Error> {
        let reply = self.caller.run(self.call.clone()).await?.unwrap_or_default();
        let reply = String::from_utf8_lossy(&reply);
        let reply = Json::new(&reply);
        let cursor_of = |json: Json<'_>| json.field("cursor").and_then(Json::string).map(String::from);
        let mut page = String::new();
        let mut last_id = None;
        // Compact JSON has no line breaks, so nothing that a user wrote can end a field.
        for event in reply.field("events").into_iter().flat_map(Json::elements) {
            last_id = cursor_of(event);
            if let Some(id) = &last_id {
                page.extend(["id: ", id, "\n"]);
            }
            page.extend(["data: ", event.text(), "\n\n"]);
        }
        if let Some(cursor) = cursor_of(reply) {
            // An id with no data fires no event, but moves the place from which a browser resumes.
            if page.is_empty() || last_id.is_none() {
                page.extend([": keep-alive\nid: ", &cursor, "\n\n"]);
            }
            self.call.set(Param::After, cursor);
        }
        Ok(page.into_bytes())
    }
}
