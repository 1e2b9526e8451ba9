//! Turns the parts of an HTTP request into a call, and runs it.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use tupled_hub::TextReply;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error, clip};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::connection::Socket;
use super::form::form_pairs;
use super::response::Refusal;
use crate::calls::{closed_too_soon, consumes, is_in_vain, waits};
use crate::login::Login;
use crate::metrics::Protocol;
use crate::shared::Shared;

/// An admitted request, but for its path and body.
pub(super) struct Caller {
    pub shared: Arc<Shared>,
    pub login: Login,
    pub headers: HeaderMap,
    uri: Uri,
    socket: Socket,
}

impl FromRequestParts<Arc<Shared>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(head: &mut Parts, shared: &Arc<Shared>) -> Result<Caller, Refusal> {
        let unadmitted = || Error::new(Code::NoAuth, "the request has not been admitted");
        Ok(Caller {
            shared: shared.clone(),
            login: head.extensions.remove().ok_or_else(unadmitted)?,
            socket: head.extensions.remove().ok_or_else(unadmitted)?,
            headers: std::mem::take(&mut head.headers),
            uri: head.uri.clone(),
        })
    }
}

impl Caller {
    pub fn header(&self, name: &str) -> Result<Option<&str>, Error> {
        header_text(&self.headers, name)
    }

    /// The call that a JSON body of arguments and options asks for. An empty body gives none.
    pub fn call_from(&self, op: Op, space: &str, body: &[u8]) -> Result<Call<'static>, Error> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        self.complete(Call::from_json(op, space, if body.trim_ascii().is_empty() { b"{}" } else { body })?)
    }

    /// Adds the options in the query string, and `Idempotency-Key`.
    pub fn complete(&self, mut call: Call<'static>) -> Result<Call<'static>, Error> {
        let (operation, mut blanks) = (call.op.describe(), Vec::new());
        for pair in form_pairs(self.uri.query().unwrap_or_default().as_bytes()) {
            let (name, value) = pair?;
            let known = || operation.arguments.iter().copied().chain(operation.options());
            let param = known().find(|param| param.name().eq_ignore_ascii_case(&name)).ok_or_else(|| {
                let names = known().map(Param::name).collect::<Vec<_>>().join(", ");
                invalid(format!("the query string has {:?}, but {} takes only {names}", clip(&name), operation.name))
            })?;
            if call.get(param).is_some() {
                return Err(invalid(format!("{} is given twice", param.name())));
            }
            if value.is_empty() {
                blanks.push(param);
            }
            call.set(param, value);
        }
        for blank in blanks {
            // A form sends a blank field all the same, but so does a script whose variable is unset.
            if (call.op.changes() || call.op.removes_or_hands_out()) && blank != Param::Error {
                let (name, operation) = (blank.name(), operation.name);
                return Err(invalid(format!("{name} is empty in the query string of {operation}; give it a value")));
            }
            if matches!(blank, Param::Type | Param::Pattern | Param::After) {
                call.remove(blank);
            }
        }
        // For `cancel`, the request id is that of the request to be cancelled.
        if let Some(key) = idempotency_key(&self.headers)?.filter(|_| call.op != Op::Cancel) {
            if call.get(Param::RequestId).is_some_and(|id| id != key) {
                return Err(invalid("Idempotency-Key and request_id differ; give only one".into()));
            }
            call.set(Param::RequestId, key.to_owned());
        }
        Ok(call)
    }

    pub async fn run(&mut self, call: Call<'static>) -> TextReply {
        let Shared { metrics, service, hang_ups, .. } = &*self.shared;
        metrics.count_requests(Protocol::Http, call.op, 1);
        hang_ups.let_pass().await;
        self.login.refresh();
        let access = self.login.access()?.clone();
        if is_in_vain(&call, || self.socket.is_closed()) {
            return Err(closed_too_soon());
        }
        if !waits(&call) {
            let began = Instant::now();
            let reply = service.call(call, access).await;
            metrics.observe_latency(Protocol::Http, began.elapsed());
            return reply;
        }
        let _waiting = self.socket.begin_wait(consumes(&call).then_some(hang_ups));
        tokio::select! {
            biased;
            reply = service.call(call, access) => reply,
            refusal = self.login.revoked() => Err(refusal),
        }
    }
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Error> {
    let text = headers.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| invalid(format!("the header {name} is not UTF-8")))
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<&str>, Error> {
    let key = header_text(headers, "idempotency-key")?;
    Ok(key.map(|key| key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key)))
}

pub(super) fn invalid(message: String) -> Error {
    Error::new(Code::Invalid, message)
}
