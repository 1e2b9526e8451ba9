//! `follow` as server-sent events.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::HeaderName;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::request::{Caller, invalid};
use super::response::{Refusal, error_json};

/// How long the stream may be silent. Proxies and clients take longer silences for a dead connection.
const KEEP_ALIVE: &str = "10s";
const EVENT_STREAM: &str = "text/event-stream";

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
    let first = match follower.next_page().await {
        Err(error) if matches!(error.code, Code::TryAgain | Code::InDoubt) && follower.is_event_source() => {
            return Ok(respond(follower.ending(&error).into()));
        }
        first => first?,
    };
    follower.call.set(Param::Wait, KEEP_ALIVE);
    // hyper asks for a page only once it has sent the last, so a client that stops reading holds just one.
    let rest = stream::unfold(Some(follower), async |follower| {
        let mut follower = follower.filter(|follower| !follower.caller.login.is_stopping())?;
        Some(match follower.next_page().await {
            Ok(page) => (page, Some(follower)),
            Err(error) => (follower.ending(&error), None),
        })
    });
    Ok(respond(Body::from_stream(stream::iter([first]).chain(rest).map(Ok::<_, Infallible>))))
}

fn respond(body: Body) -> Response {
    ([(CONTENT_TYPE, EVENT_STREAM), (HeaderName::from_static("x-accel-buffering"), "no")], body).into_response()
}

struct Follower {
    caller: Caller,
    call: Call<'static>,
}

impl Follower {
    /// An `EventSource` connects again after a stream that ends, but gives up for good on any status other than 200.
    fn is_event_source(&self) -> bool {
        matches!(self.caller.header("accept"), Ok(Some(accepted)) if accepted.contains(EVENT_STREAM))
    }

    /// The last message. It repeats the cursor, since a message with no id may leave a new stream without one.
    fn ending(&self, error: &Error) -> Vec<u8> {
        let cursor = self.call.get(Param::After).filter(|cursor| !cursor.contains(char::is_control));
        let id = cursor.map(|cursor| format!("id: {cursor}\n")).unwrap_or_default();
        [b"retry: 1000\n", id.as_bytes(), b"event: error\ndata: ", &error_json(error), b"\n\n"].concat()
    }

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
