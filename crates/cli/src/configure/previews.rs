//! `POST /v1/schedules/preview`: when schedules would tick, and what they would write now. It touches no space.

use std::sync::Arc;

use axum::body::Bytes;
use axum::response::Response;
use axum::routing::post;
use axum::{Extension, Router};
use tupled_model::access::{Access, Right};
use tupled_model::error::{Error, invalid};
use tupled_model::json::{self, Json};
use tupled_model::timetable::Timetable;
use tupled_server::{Refusal, reply_response};

use super::schedules::{next_times, now, steps_of_tick};
use crate::values::{self, quoted};

const MOST_AT_ONCE: usize = 100;

pub struct Previews;

impl tupled_server::Extension for Previews {
    fn routes(&self) -> Router {
        Router::new().route("/v1/schedules/preview", post(preview_all))
    }
}

async fn preview_all(Extension(access): Extension<Arc<Access>>, body: Bytes) -> Result<Response, Refusal> {
    access.require(Right::Admin)?;
    let text = json::compact(&body, json::DEEPEST)?;
    let all = Json::new(&text);
    if !all.is_array() || all.elements().count() > MOST_AT_ONCE || !all.elements().all(Json::is_object) {
        return Err(invalid!("send a list of the data of up to {MOST_AT_ONCE} schedules").into());
    }
    let refusal = |error: Error| values::members([("error", quoted(&error.message))]);
    let previews: Vec<String> = all.elements().map(|data| preview(data).unwrap_or_else(refusal)).collect();
    Ok(reply_response(Ok(Some(format!("[{}]", previews.join(",")).into_bytes()))))
}

fn preview(data: Json<'_>) -> Result<String, Error> {
    Timetable::parse(data)?;
    let next = serde_json::Value::from(next_times(data, now())).to_string();
    let steps = data.field("write").map(|_| steps_of_tick(data, now())).transpose()?;
    Ok(values::members([("next", next)].into_iter().chain(steps.map(|steps| ("steps", steps)))))
}
