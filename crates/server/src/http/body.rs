//! An entry's bytes. Any writer chooses them and their type, so a browser must never run them as a page of ours.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::HeaderName;
use axum::http::header::{CACHE_CONTROL, CONTENT_DISPOSITION, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::request::Caller;
use super::response::Refusal;

/// What a browser can only display. Any other type is a download.
const PASSIVE: [&str; 13] = [
    "application/json",
    "audio/mpeg",
    "audio/ogg",
    "audio/wav",
    "image/avif",
    "image/gif",
    "image/jpeg",
    "image/png",
    "image/webp",
    "text/plain",
    "video/mp4",
    "video/ogg",
    "video/webm",
];

#[derive(Default, Deserialize)]
struct Shown {
    body: Option<String>,
    content_type: Option<String>,
}

pub(super) async fn get(
    path: Result<Path<(String, String)>, PathRejection>,
    mut caller: Caller,
) -> Result<Response, Refusal> {
    let Path((space, id)) = path?;
    let call = caller.complete(Call::new(Op::Show, space).with(Param::Id, id))?;
    let entry = caller.run(call).await?.unwrap_or_default();
    let Shown { body, content_type } = serde_json::from_slice(&entry).unwrap_or_default();
    let bytes = body.and_then(|body| BASE64_STANDARD.decode(body).ok());
    let bytes = bytes.ok_or_else(|| Error::new(Code::NotFound, "the entry has no body"))?;
    let content_type = content_type.as_deref().unwrap_or("application/octet-stream");
    // Every response has `nosniff` too.
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_DISPOSITION, if is_passive(content_type) { "inline" } else { "attachment" }),
        (CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'; media-src 'self'"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        // Writing the key again changes the bytes and keeps the id.
        (CACHE_CONTROL, "no-store"),
    ];
    Ok((headers, bytes).into_response())
}

/// Of several types with commas between them, browsers believe the last.
fn is_passive(content_type: &str) -> bool {
    let essence = content_type.split(';').next().unwrap_or_default().trim();
    !content_type.contains(',') && PASSIVE.iter().any(|passive| passive.eq_ignore_ascii_case(essence))
}
