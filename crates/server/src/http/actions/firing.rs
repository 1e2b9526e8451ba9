//! Answers an action's URL.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use parking_lot::Mutex;
use serde_json::json;
use tupled_engine::{ACTION, ActionSettings};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Error, Exceeded, refuse};
use tupled_model::form::{Cause, Form};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::path::Path;

use super::address::{self, PREFIX};
use super::fields;
use super::page::{self, Button};
use super::rates::Rates;
use crate::http::admission::{read_body, require_uncompressed};
use crate::http::request::idempotency_key;
use crate::http::response::{Refusal, error_response, json};
use crate::metrics::Protocol;
use crate::shared::Shared;
use crate::tokens::Digest;

const LARGEST_BODY: usize = 1 << 20;

struct Actions {
    shared: Arc<Shared>,
    rates: Mutex<Rates>,
}

struct Action {
    space: String,
    name: String,
    hash: String,
    settings: ActionSettings,
}

pub(in crate::http) fn routes(shared: &Arc<Shared>) -> Router {
    let actions = Arc::new(Actions { shared: shared.clone(), rates: Mutex::default() });
    let routes = Router::new().route(&format!("{PREFIX}{{*rest}}"), get(answer).post(answer)).with_state(actions);
    // One node then counts all of an action's calls.
    shared.extensions.iter().fold(routes, |routes, extension| extension.on_leader(routes))
}

async fn answer(State(actions): State<Arc<Actions>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let action = match actions.find(head.uri.path()).await {
        Ok(action) => action,
        Err(error) => return conclude(&head, None, Err(error.into())),
    };
    let button = action.button(head.uri.query().unwrap_or_default());
    match head.method {
        Method::POST => {}
        // A browser fetches what a person may be about to open. After a refusal it asks again if they do.
        Method::GET if action.settings.fires_on_get && header(&head, "sec-purpose").contains("prefetch") => {
            return error_response(refuse!(TryAgain, "an action is not fired ahead of a click"));
        }
        Method::GET if action.settings.fires_on_get => {}
        _ => return page::render(Some(&button), None),
    }
    if let Err(wait) = actions.charge(&action) {
        let ((most, period), seconds) = (action.settings.rate, wait.as_secs().saturating_add(1));
        let message = format!("this action's rate is {most} in {period}; try again in {seconds}s");
        let mut response = conclude(&head, Some(&button), Err(Error::limit(Exceeded::Count, message).into()));
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(seconds));
        return response;
    }
    conclude(&head, Some(&button), actions.fire(&action, &head, body).await)
}

/// A browser gets the page again, and a program gets JSON. Neither learns what was written.
fn conclude(head: &Parts, button: Option<&Button>, outcome: Result<(), Refusal>) -> Response {
    let page = header(head, ACCEPT.as_str())
        .contains("text/html")
        .then(|| page::render(button, Some(outcome.as_ref().copied().map_err(Refusal::error))));
    let mut response = outcome.map(|()| json(r#"{"ok":true}"#)).into_response();
    if response.status() == StatusCode::UNSUPPORTED_MEDIA_TYPE {
        response.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }
    match page {
        Some(page) => (response.status(), response.extensions().clone(), page).into_response(),
        None => response,
    }
}

fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The one answer to a URL that is malformed, mistaken or withdrawn.
fn unknown() -> Error {
    refuse!(NotFound, "there is no action at this address")
}

impl Actions {
    async fn find(&self, path: &str) -> Result<Action, Error> {
        let (space, secret) = address::split(path).ok_or_else(unknown)?;
        let hash = Digest::of(secret.as_bytes()).to_hex();
        let read = Call::new(Op::Read, space.to_owned()).with(Param::Type, ACTION);
        let read = read.with(Param::Pattern, json!({"hash": hash}).to_string());
        let entry = self.shared.service.call(read, Access::full().clone()).await?.ok_or_else(unknown)?;
        let entry = String::from_utf8_lossy(&entry);
        let (name, data) = Json::new(&entry).field("key").zip(Json::new(&entry).field("data")).ok_or_else(unknown)?;
        let name = name.string().unwrap_or_default().into();
        Ok(Action { space: space.into(), name, hash, settings: ActionSettings::parse(data)? })
    }

    fn charge(&self, action: &Action) -> Result<(), Duration> {
        let mut rates = self.rates.lock();
        rates.charge(&format!("{}/{}", action.space, action.hash), action.settings.rate, Instant::now())
    }

    async fn fire(&self, action: &Action, head: &Parts, body: Body) -> Result<(), Refusal> {
        let Shared { config, service, metrics, .. } = &*self.shared;
        let most = config.max_request.min(LARGEST_BODY);
        let too_large = || Error::limit(Exceeded::Size, format!("an action takes at most {most} bytes; send less"));
        let body = read_body(body, config, most, too_large).await?;
        // A doorbell may send anything to an action that uses none of it.
        let (paths, mut fields) = (action.paths(), "{}".to_owned());
        if !paths.is_empty() {
            require_uncompressed(&head.headers, &body)?;
            fields =
                fields::gather(head.uri.query().unwrap_or_default(), header(head, CONTENT_TYPE.as_str()), body).await?;
        }
        let fields = fields::nested(fields, &paths);
        let cause = Cause { data: Json::new(&fields), entry: None, writer: None };
        let limits = service.hub().map(|hub| *hub.limits()).unwrap_or_default();
        let mut steps =
            action.settings.forms.iter().map(|form| form.step(cause, &limits)).collect::<Result<Vec<_>, _>>()?;
        // The action may have been removed while the body was on its way.
        steps.push(json!({"op": "read", "type": ACTION, "pattern": {"hash": action.hash}}).to_string());

        let mut atomic = Call::new(Op::Atomic, action.space.clone());
        atomic.set(Param::Steps, format!("[{}]", steps.join(",")));
        atomic.set(Param::As, json!({"app": "action", "instance": action.name}).to_string());
        if let Some(key) = idempotency_key(&head.headers)? {
            atomic.set(Param::RequestId, key.to_owned());
        }
        // Request ids belong to a name, and no token has one like this.
        let access = Access { name: format!("action {}", action.name), ..Access::clone(Access::full()) };
        metrics.count_requests(Protocol::Http, Op::Atomic, 1);
        // The space's reasons quote its entries and declared types, which the caller has no right to see.
        let withheld = |error: Error| {
            tracing::warn!("the action {:?} is refused: {}", action.name, error.message.escape_debug());
            Error { message: "the space refused what this action writes; the server's log says why".into(), ..error }
        };
        service.call(atomic, Arc::new(access)).await.map_err(withheld)?.ok_or_else(unknown)?;
        Ok(())
    }
}

impl Action {
    /// The parts of the caller's fields that it writes.
    fn paths(&self) -> Vec<Path> {
        self.settings.forms.iter().flat_map(Form::gaps).map(|gap| gap.path).collect()
    }

    fn button(&self, query: &str) -> Button {
        let (given, paths) = (fields::of_query(query).unwrap_or_else(|_| "{}".into()), self.paths());
        let mut asks_for: Vec<String> = Vec::new();
        for path in paths.iter().filter(|path| !path.steps().is_empty()) {
            // Such a field is made of the ones inside it.
            let has_parts = paths.iter().any(|other| other != path && other.steps().starts_with(path.steps()));
            let name = fields::flat_name(path);
            if !has_parts && Json::new(&given).field(&name).is_none() && !asks_for.contains(&name) {
                asks_for.push(name);
            }
        }
        Button { label: self.settings.label.clone().unwrap_or_else(|| self.name.clone()), asks_for }
    }
}
