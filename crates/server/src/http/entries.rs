//! Entries as resources. An entry's `ETag` is its version.

use axum::body::Bytes;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use axum::http::header::{ETAG, LOCATION};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tupled_engine::call::Call;
use tupled_engine::error::{Code, Error};
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;

use super::request::{Caller, invalid};
use super::response::{Refusal, json, reply_response};

type SpacePath = Result<Path<String>, PathRejection>;
type EntryPath = Result<Path<(String, String)>, PathRejection>;

/// The members of a result that go into headers.
#[derive(Default, Deserialize)]
struct Summary {
    id: Option<String>,
    version: Option<u64>,
    #[serde(default)]
    kept: bool,
}

impl Summary {
    fn of(result: &[u8]) -> Summary {
        serde_json::from_slice(result).unwrap_or_default()
    }

    fn etag(&self) -> Option<[(axum::http::HeaderName, String); 1]> {
        self.version.map(|version| [(ETAG, format!("\"{version}\""))])
    }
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
    let summary = Summary::of(&result);
    let status = if summary.kept || summary.id.is_none() { StatusCode::OK } else { StatusCode::CREATED };
    let location = summary.id.as_ref().map(|id| [(LOCATION, format!("/v1/spaces/{space}/entries/{id}"))]);
    Ok((status, location, summary.etag(), json(result)).into_response())
}

pub(super) async fn show(path: EntryPath, mut caller: Caller) -> Result<Response, Refusal> {
    let Path((space, id)) = path?;
    let call = caller.complete(Call::new(Op::Show, space).with(Param::Id, id))?;
    // `If-None-Match` is not honoured: a claim changes the entry that is shown, but not its version.
    let entry = caller.run(call).await?.unwrap_or_default();
    let summary = Summary::of(&entry);
    if required_versions(&caller)?.is_some_and(|versions| !summary.version.is_some_and(|now| versions.contains(&now))) {
        return Err(stale());
    }
    Ok((summary.etag(), json(entry)).into_response())
}

pub(super) async fn update(path: EntryPath, mut caller: Caller, body: Bytes) -> Result<Response, Refusal> {
    let Path((space, id)) = path?;
    let patch = String::from_utf8(body.into()).map_err(|_| invalid("the body is not UTF-8".into()))?;
    let call = caller.complete(Call::new(Op::Update, space).with(Param::Id, id).with(Param::Patch, patch))?;
    let entry = run_if_match(&mut caller, call).await?;
    Ok((Summary::of(&entry).etag(), json(entry)).into_response())
}

pub(super) async fn delete(path: EntryPath, mut caller: Caller) -> Result<Response, Refusal> {
    let Path((space, id)) = path?;
    let call = caller.complete(Call::new(Op::Delete, space).with(Param::Id, id))?;
    Ok(json(run_if_match(&mut caller, call).await?))
}

async fn run_if_match(caller: &mut Caller, call: Call<'static>) -> Result<Vec<u8>, Refusal> {
    let Some(versions) = required_versions(caller)? else { return Ok(caller.run(call).await?.unwrap_or_default()) };
    if call.get(Param::IfVersion).is_some() {
        return Err(invalid("If-Match and if_version are both given; give only one".into()).into());
    }
    let mut refusal = stale();
    for version in versions {
        match caller.run(call.clone().with(Param::IfVersion, version.to_string())).await {
            Err(error) if error.code == Code::Conflict => {
                refusal = Refusal::with_status(StatusCode::PRECONDITION_FAILED, error);
            }
            reply => return Ok(reply?.unwrap_or_default()),
        }
    }
    Err(refusal)
}

/// The versions that `If-Match` allows, or `None` for any. A tag that this server never made matches nothing.
fn required_versions(caller: &Caller) -> Result<Option<Vec<u64>>, Error> {
    const MOST_TAGS: usize = 16;
    let tags = caller.header("if-match")?.filter(|tags| *tags != "*");
    let version = |tag: &str| tag.trim().trim_matches('"').parse::<u32>().ok().filter(|&version| version > 0);
    Ok(tags.map(|tags| tags.split(',').filter_map(version).map(u64::from).take(MOST_TAGS).collect()))
}

fn stale() -> Refusal {
    let error = Error::new(Code::Conflict, "If-Match does not name the entry's version; get the entry again");
    Refusal::with_status(StatusCode::PRECONDITION_FAILED, error)
}
