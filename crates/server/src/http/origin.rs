//! Keeps web pages from other origins out, and lets in those that `--allow-origin` names.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::*;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tupled_model::error::{Code, Error, clip};

use super::actions;
use super::response::error_response;
use crate::shared::Shared;

/// Marks a request that a node of a cluster has admitted and passed on. No page can send a header that starts with `sec-`.
pub const PASSED_ON: &str = "sec-tupled-passed-on";

const ALLOWED_METHODS: &str = "GET, HEAD, POST, PUT, PATCH, DELETE";
const ALLOWED_HEADERS: &str = "authorization, content-type, idempotency-key, if-match, if-none-match, last-event-id, \
    mcp-method, mcp-name, mcp-protocol-version, mcp-session-id";
const EXPOSED_HEADERS: &str = "etag, location, mcp-session-id, tupled-unreachable, www-authenticate";

/// An origin as a browser would send it, or `*`.
pub(crate) fn normal_origin(given: &str) -> Option<String> {
    let origin = given.trim_end_matches('/').to_ascii_lowercase();
    if origin == "*" {
        return Some(origin);
    }
    let (scheme, authority) = origin.split_once("://")?;
    let parsed = authority.parse::<Authority>().ok().filter(|_| !authority.contains(['@', '*']))?;
    Some(match (scheme, parsed.port_u16()) {
        ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{}", parsed.host()),
        _ => origin,
    })
}

/// The outermost layer, which every request and response passes.
pub(super) async fn guard(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let allowed = match request.uri().path().starts_with(actions::PREFIX) {
        // An action is meant to be called from anywhere, and a stranger's page does not know its secret.
        true => Ok(Some(HeaderValue::from_static("*"))),
        false => check_host(&shared, &request).and_then(|()| check_origin(&shared, &request)),
    };
    let mut response = match allowed {
        Ok(None) => next.run(request).await,
        Ok(Some(origin)) => {
            let mut response = if is_preflight(&request) { preflight() } else { next.run(request).await };
            response.headers_mut().insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            response.headers_mut().insert(ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static(EXPOSED_HEADERS));
            response
        }
        Err(refusal) => error_response(refusal),
    };
    if let Some(&code) = response.extensions().get::<Code>() {
        shared.metrics.count_error(code);
    }
    let headers = response.headers_mut();
    headers.append(VARY, HeaderValue::from_static("origin"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// A page can point a name of its own at this machine and so become "the same origin". Tokens defeat that;
/// without them, only names that no stranger controls are answered.
fn check_host(shared: &Shared, request: &Request) -> Result<(), Error> {
    let config = &shared.config;
    let Some(host) = request.headers().get(HOST).filter(|_| config.auth.is_none()) else { return Ok(()) };
    let name = Authority::try_from(host.as_bytes()).map(|host| host.host().to_ascii_lowercase()).unwrap_or_default();
    let listens_as = config.listen.rsplit_once(':').map(|(name, _)| name);
    let is_known = request.headers().contains_key(PASSED_ON)
        || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || name == "localhost"
        || name.ends_with(".localhost")
        || config.public_url.as_ref().is_some_and(|public| public.host() == name)
        // A container's or a machine's own name.
        || (config.insecure && !name.contains('.'))
        || config.allow_hosts.iter().map(String::as_str).chain(listens_as).any(|known| known.eq_ignore_ascii_case(&name));
    if is_known {
        return Ok(());
    }
    let message = format!("this server does not answer to {:?}; use its address, or add --allow-host", clip(&name));
    Err(Error::new(Code::NoPerm, message))
}

/// The other origin that sent the request, if there is one and it is allowed.
fn check_origin(shared: &Shared, request: &Request) -> Result<Option<HeaderValue>, Error> {
    let header = |name: &str| request.headers().get(name).map(HeaderValue::as_bytes);
    let refusal = |page: &str| {
        Error::new(Code::NoPerm, format!("{page} may not use this server; name its origin with --allow-origin"))
    };
    let Some(origin) = request.headers().get(ORIGIN) else {
        // An image or a script tag sends no origin. Of such requests, only a link to one of our pages is welcome.
        let is_foreign = matches!(header("sec-fetch-site"), Some(b"cross-site" | b"same-site"));
        return if is_foreign && !matches!(request.uri().path(), "/" | "/display") {
            Err(refusal("another site's page"))
        } else {
            Ok(None)
        };
    };
    let text = String::from_utf8_lossy(origin.as_bytes());
    // The scheme is not compared, because a proxy in front may be the one that speaks TLS.
    let authority = text.strip_prefix("http://").or(text.strip_prefix("https://"));
    if authority.zip(header("host")).is_some_and(|(origin, host)| origin.as_bytes().eq_ignore_ascii_case(host)) {
        return Ok(None);
    }
    if shared.config.public_url.as_ref().is_some_and(|public| public.origin() == text) {
        return Ok(None);
    }
    if shared.config.allow_origins.iter().any(|allowed| allowed == "*" || *allowed == text) {
        return Ok(Some(origin.clone()));
    }
    Err(refusal(&format!("a page from {:?}", clip(&text))))
}

fn is_preflight(request: &Request) -> bool {
    request.method() == Method::OPTIONS && request.headers().contains_key(ACCESS_CONTROL_REQUEST_METHOD)
}

fn preflight() -> Response {
    let headers = [
        (ACCESS_CONTROL_ALLOW_METHODS, ALLOWED_METHODS),
        (ACCESS_CONTROL_ALLOW_HEADERS, ALLOWED_HEADERS),
        (ACCESS_CONTROL_MAX_AGE, "600"),
        (HeaderName::from_static("access-control-allow-private-network"), "true"),
    ];
    (StatusCode::NO_CONTENT, headers).into_response()
}
