//! Results and errors as HTTP responses.

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use tupled_hub::TextReply;
use tupled_model::error::{Code, Error, Exceeded};
use tupled_model::json::Object;

const CHALLENGE: &str = r#"Bearer realm="tupled""#;

/// An [`Error`] that a handler can return with `?`.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    error: Error,
}

impl Refusal {
    /// For the few cases in which HTTP has a more exact status than the error's code does.
    pub fn with_status(status: StatusCode, error: Error) -> Refusal {
        Refusal { status, error }
    }

    pub(super) fn error(&self) -> &Error {
        &self.error
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Refusal {
        Refusal { status: status_of(&error), error }
    }
}

impl From<PathRejection> for Refusal {
    fn from(_: PathRejection) -> Refusal {
        Error::new(Code::Invalid, "the path is not UTF-8 once its % escapes are decoded").into()
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, json(error_json(&self.error))).into_response();
        match self.error.code {
            Code::NoAuth => response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(CHALLENGE)),
            Code::TryAgain => response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1")),
            _ => None,
        };
        // For the count of errors, which is kept in one place for all routes.
        response.extensions_mut().insert(self.error.code);
        response
    }
}

/// Says in `WWW-Authenticate` what was wrong with the token that a request gave, as RFC 6750 has it.
pub(super) fn blame_token(response: &mut Response) {
    let error = match response.extensions().get::<Code>() {
        Some(Code::NoAuth) => "invalid_token",
        Some(Code::NoPerm) => "insufficient_scope",
        _ => return,
    };
    let challenge = HeaderValue::from_str(&format!(r#"{CHALLENGE}, error="{error}""#)).expect("it is plain text");
    response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
}

/// `{"error":{"code","exceeded","message"}}`, with the code's status.
pub fn error_response(error: Error) -> Response {
    Refusal::from(error).into_response()
}

/// The result as JSON, 204 for no match, or the error.
pub fn reply_response(reply: TextReply) -> Response {
    match reply {
        Ok(Some(result)) => json(result),
        Ok(None) => StatusCode::NO_CONTENT.into_response(),
        Err(error) => error_response(error),
    }
}

pub(super) fn json(text: impl Into<Body>) -> Response {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], text.into()).into_response()
}

pub(super) fn error_json(error: &Error) -> Vec<u8> {
    let mut out = Vec::new();
    let (code, exceeded) = (error.code.name(), error.exceeded.map(Exceeded::name));
    Object::new(&mut out)
        .object("error")
        .string("code", code)
        .optional("exceeded", exceeded)
        .string("message", &error.message);
    out
}

/// A whole response, for a connection that will not be served.
pub(crate) fn raw_refusal(error: &Error) -> Vec<u8> {
    let (status, body) = (status_of(error), error_json(error));
    let headers = format!("content-type: application/json\r\ncontent-length: {}\r\nconnection: close", body.len());
    [format!("HTTP/1.1 {status}\r\n{headers}\r\n\r\n").into_bytes(), body].concat()
}

fn status_of(error: &Error) -> StatusCode {
    match (error.code, error.exceeded) {
        (Code::NotFound, _) => StatusCode::NOT_FOUND,
        (Code::Conflict, _) => StatusCode::CONFLICT,
        (Code::Lost | Code::TooOld, _) => StatusCode::GONE,
        (Code::Limit, Some(Exceeded::Size)) => StatusCode::PAYLOAD_TOO_LARGE,
        (Code::Limit, Some(Exceeded::Storage)) => StatusCode::INSUFFICIENT_STORAGE,
        (Code::Limit, _) => StatusCode::TOO_MANY_REQUESTS,
        (Code::TryAgain, _) => StatusCode::SERVICE_UNAVAILABLE,
        (Code::InDoubt, _) => StatusCode::GATEWAY_TIMEOUT,
        (Code::NoAuth, _) => StatusCode::UNAUTHORIZED,
        (Code::NoPerm, _) => StatusCode::FORBIDDEN,
        _ => StatusCode::BAD_REQUEST,
    }
}
