//! Every operation, by `POST`.

use axum::body::Bytes;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::Response;
use tupled_model::error::{Code, Error, clip, closest};
use tupled_model::operation::{OPERATIONS, Op};

use super::request::Caller;
use super::response::{Refusal, reply_response};

pub(super) async fn run(
    path: Result<Path<(String, String)>, PathRejection>,
    mut caller: Caller,
    body: Bytes,
) -> Result<Response, Refusal> {
    let Path((space, name)) = path?;
    let op = Op::from_name(name.as_bytes()).ok_or_else(|| unknown(&name))?;
    let call = caller.call_from(op, if op.has_space() { &space } else { "" }, &body)?;
    drop(body);
    Ok(reply_response(caller.run(call).await))
}

pub(super) async fn spaces(mut caller: Caller, body: Bytes) -> Result<Response, Refusal> {
    let call = caller.call_from(Op::Spaces, "", &body)?;
    Ok(reply_response(caller.run(call).await))
}

fn unknown(name: &str) -> Error {
    let mend = match closest(name, OPERATIONS.iter().map(|operation| operation.name)) {
        Some(meant) => format!("did you mean {meant}?"),
        None => "/openapi.json lists them".into(),
    };
    Error::new(Code::NotFound, format!("there is no operation {:?}; {mend}", clip(name)))
}
