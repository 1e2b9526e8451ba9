//! Makes an action and its URL. The secret goes to the caller, and only its hash into the space.

use axum::Json as Reply;
use axum::body::Bytes;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use serde_json::{Value, json};
use tupled_engine::ACTION;
use tupled_model::call::Call;
use tupled_model::error::{invalid, refuse};
use tupled_model::json::{self, Json};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::address;
use crate::http::request::Caller;
use crate::http::response::Refusal;
use crate::tokens::Digest;

pub(in crate::http) async fn add(
    path: Result<Path<String>, PathRejection>,
    mut caller: Caller,
    body: Bytes,
) -> Result<Reply<Value>, Refusal> {
    let Path(space) = path?;
    let body = json::compact(&body, json::DEEPEST).map_err(|error| error.within("the body"))?;
    let body = Json::new(&body);
    let name = body.field("name").and_then(Json::string).ok_or_else(|| {
        invalid!(r#"the body must be like {{"name":"bell","write":[{{"type":"bell.ring","data":{{}}}}]}}"#)
    })?;
    let replaces = body.field("replace").map_or(Some(true), Json::boolean);
    let replaces = replaces.ok_or_else(|| invalid!("replace must be true or false"))?;

    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|fault| refuse!(TryAgain, "the system gave no random numbers: {fault}"))?;
    let secret = hex::encode(random);
    let settings = body.members().filter(|(name, _)| !matches!(name.string().as_deref(), Some("name" | "replace")));
    let settings: String = settings.map(|(name, value)| format!("{}:{},", name.text(), value.text())).collect();
    let data = format!(r#"{{{settings}"hash":"{}"}}"#, Digest::of(secret.as_bytes()).to_hex());

    let path = address::join(&space, &secret);
    let url = format!("{}{path}", base_url(&caller));
    let write = Call::new(Op::Write, space).with(Param::Type, ACTION).with(Param::Data, data);
    let write = write.with(Param::Key, name.into_owned());
    caller.run(write.with(Param::OnConflict, if replaces { "replace" } else { "error" })).await?;
    Ok(Reply(json!({"url": url, "path": path})))
}

/// The public URL, or else the one by which this caller came.
fn base_url(caller: &Caller) -> String {
    let config = &caller.shared.config;
    if let Some(public) = &config.public_url {
        return public.to_string();
    }
    let host = caller.header("host").ok().flatten().map_or_else(|| caller.shared.address.to_string(), String::from);
    format!("{}://{host}", if config.tls.is_some() { "https" } else { "http" })
}
