//! The files of the dashboard and of the display page, built into the binary.

use std::borrow::Cow;

use axum::Router;
use axum::body::Bytes;
use axum::http::header::*;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use rust_embed::{Embed, EmbeddedFile};

use super::preconditions::Preconditions;

/// Nothing but the server's own files may run or load, and no other page may frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                      font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'";
/// A display also frames the pages that it is sent.
const DISPLAY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
                              connect-src 'self'; frame-src http: https:; base-uri 'none'; form-action 'self'; \
                              frame-ancestors 'none'";
const DISPLAY: &str = "display.html";

#[derive(Embed)]
#[folder = "dashboard"]
struct Files;

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let mut router = Router::new();
    for (name, file) in Files::iter().filter_map(|name| Files::get(&name).map(|file| (name, file))) {
        let file = File::new(&name, file);
        let handler = get(async move |headers: HeaderMap| file.serve(&headers));
        match &*name {
            "index.html" => router = router.route("/", handler.clone()),
            DISPLAY => router = router.route("/display", handler.clone()),
            _ => {}
        }
        router = router.route(&format!("/{name}"), handler);
    }
    router
}

#[derive(Clone)]
struct File {
    content: Bytes,
    media_type: &'static str,
    policy: &'static str,
    etag: String,
}

impl File {
    fn new(name: &str, file: EmbeddedFile) -> File {
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("js" | "mjs") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("json") => "application/json",
            Some("svg") => "image/svg+xml",
            Some("png") => "image/png",
            Some("ico") => "image/x-icon",
            Some("woff2") => "font/woff2",
            _ => "text/plain; charset=utf-8",
        };
        let etag = format!("\"{}\"", hex::encode(&file.metadata.sha256_hash()[..12]));
        let content = match file.data {
            Cow::Borrowed(content) => Bytes::from_static(content),
            Cow::Owned(content) => content.into(),
        };
        File { content, media_type, policy: if name == DISPLAY { DISPLAY_POLICY } else { POLICY }, etag }
    }

    fn serve(&self, request: &HeaderMap) -> Response {
        let headers = [
            (CONTENT_TYPE, self.media_type),
            (ETAG, &self.etag),
            (CACHE_CONTROL, "no-cache"),
            (CONTENT_SECURITY_POLICY, self.policy),
            (REFERRER_POLICY, "no-referrer"),
        ];
        if matches!(Preconditions::of(request).is_unchanged(self.etag.trim_matches('"')), Ok(true)) {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        (headers, self.content.clone()).into_response()
    }
}
