//! Entries as resources.

use axum::body::Bytes;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tupled_model::call::Call;
use tupled_model::error::Code;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::entry_tag::{EntryTag, version_in};
use super::preconditions::{Preconditions, stale};
use super::request::{Caller, invalid};
use super::response::{Refusal, json, reply_response};

type SpacePath = Result<Path<String>, PathRejection>;
type EntryPath = Result<Path<(String, String)>, PathRejection>;

const MERGE_PATCH: &str = "application/merge-patch+json";
/// What tools send when they are not told a body's type.
const UNTYPED: [&str; 4] =
    ["application/json", "application/x-www-form-urlencoded", "application/octet-stream", "text/plain"];
/// Each is tried in turn.
const MOST_TAGS: usize = 16;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    id: Option<String>,
    kept: bool,
}

pub(super) async fn list(path: SpacePath, mut caller: Caller) -> Result<Response, Refusal> {
    let mut call = caller.complete(Call::new(Op::List, path?.0))?;
    if call.get(Param::Type).is_none() {
        call.set(Param::Type, "*");
    }
    Ok(reply_response(caller.run(call).await))
}

pub(super) async fn create(path: SpacePath, mut caller: Caller, body: Bytes) -> Result<Response, Refusal> {
    let Path(space) = path?;
    let call = caller.call_from(Op::Write, &space, &body)?;
    let result = caller.run(call).await?.unwrap_or_default();
    let Written { id, kept } = serde_json::from_slice(&result).unwrap_or_default();
    let status = if kept || id.is_none() { StatusCode::OK } else { StatusCode::CREATED };
    let base = caller.shared.config.public_url.as_ref().map(ToString::to_string).unwrap_or_default();
    let location = id.map(|id| [(LOCATION, format!("{base}/v1/spaces/{space}/entries/{id}"))]);
    Ok((status, location, tagged(result)).into_response())
}

pub(super) async fn show(path: EntryPath, mut caller: Caller) -> Result<Response, Refusal> {
    let Path((space, id)) = path?;
    let call = caller.complete(Call::new(Op::Show, space).with(Param::Id, id))?;
    let entry = caller.run(call).await?.unwrap_or_default();
    let Some(tag) = EntryTag::of(&entry) else { return Ok(json(entry)) };
    let mut preconditions = Preconditions::of(&caller.headers);
    // As for a change, `If-Match` is about the version alone.
    preconditions.wanted.take_if(|tags| tags.iter().any(|wanted| version_in(wanted) == version_in(tag.as_str())));
    Ok(match preconditions.is_unchanged(tag.as_str())? {
        true => (StatusCode::NOT_MODIFIED, tag.header()).into_response(),
        false => (tag.header(), json(entry)).into_response(),
    })
}

pub(super) async fn update(path: EntryPath, mut caller: Caller, body: Bytes) -> Result<Response, Refusal> {
    let Path((space, id)) = path?;
    let media_type = caller.header("content-type")?.and_then(|given| given.split(';').next()).unwrap_or_default();
    let media_type = media_type.trim().to_ascii_lowercase();
    if !(media_type.is_empty() || media_type == MERGE_PATCH || UNTYPED.contains(&media_type.as_str())) {
        let error =
            invalid(format!("the body must be a JSON Merge Patch, such as {{\"w\":800}}, sent as {MERGE_PATCH}"));
        let refusal = Refusal::with_status(StatusCode::UNSUPPORTED_MEDIA_TYPE, error);
        return Ok(([("accept-patch", MERGE_PATCH)], refusal).into_response());
    }
    let patch = str::from_utf8(&body).map_err(|_| invalid("the body is not UTF-8".into()))?;
    let patch = patch.trim_start_matches('\u{feff}').to_owned();
    let call = caller.complete(Call::new(Op::Update, space).with(Param::Id, id).with(Param::Patch, patch))?;
    Ok(tagged(change(&mut caller, call).await?))
}

pub(super) async fn delete(path: EntryPath, mut caller: Caller) -> Result<Response, Refusal> {
    let Path((space, id)) = path?;
    let call = caller.complete(Call::new(Op::Delete, space).with(Param::Id, id))?;
    Ok(json(change(&mut caller, call).await?))
}

fn tagged(result: Vec<u8>) -> Response {
    (EntryTag::of(&result).map(|tag| tag.header()), json(result)).into_response()
}

/// Runs an update or a delete if the request's preconditions hold.
async fn change(caller: &mut Caller, call: Call<'static>) -> Result<Vec<u8>, Refusal> {
    let preconditions = Preconditions::of(&caller.headers);
    if preconditions.unwanted.is_some() {
        let id = call.get(Param::Id).unwrap_or_default().to_owned();
        match caller.run(Call::new(Op::Show, call.space.clone()).with(Param::Id, id)).await {
            // The call itself says so, or else is a repeat and gives its first result.
            Err(error) if error.code == Code::NotFound => {}
            shown => {
                let tag = EntryTag::of(&shown?.unwrap_or_default());
                preconditions.check_unwanted(tag.as_ref().map(EntryTag::as_str))?;
            }
        }
    }
    let Some(tags) = preconditions.wanted.filter(|tags| tags.iter().all(|tag| tag != "*")) else {
        return Ok(caller.run(call).await?.unwrap_or_default());
    };
    if call.get(Param::IfVersion).is_some() {
        return Err(invalid("If-Match and if_version are both given; give only one".into()).into());
    }
    let mut refusal = stale();
    for version in tags.iter().filter_map(|tag| version_in(tag)).take(MOST_TAGS).collect::<Vec<_>>() {
        match caller.run(call.clone().with(Param::IfVersion, version.to_string())).await {
            Err(error) if error.code == Code::Conflict => {
                refusal = Refusal::with_status(StatusCode::PRECONDITION_FAILED, error);
            }
            reply => return Ok(reply?.unwrap_or_default()),
        }
    }
    Err(refusal)
}
