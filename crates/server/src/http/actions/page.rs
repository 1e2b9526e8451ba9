//! The page with an action's one button. It has no script and loads nothing, so a proxy can expose actions alone.

use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{IntoResponse, Response};
use tupled_model::error::Error;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'self'";
const STYLE: &str = include_str!("page.css");

pub(super) struct Button {
    pub label: String,
    /// The fields that the action needs and the URL does not give.
    pub asks_for: Vec<String>,
}

/// `outcome` is that of the call that led here, if one was made.
pub(super) fn render(button: Option<&Button>, outcome: Option<Result<(), &Error>>) -> Response {
    let title = button.map_or("Action".into(), |button| escape(&button.label));
    let form = button.map(form).unwrap_or_default();
    let news = match outcome {
        None => "<p></p>".into(),
        Some(Ok(())) => r#"<p role="status">Done.</p>"#.into(),
        Some(Err(error)) => format!(r#"<p role="alert">{}</p>"#, escape(&error.message)),
    };
    let page = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="robots" content="noindex">
<title>{title}</title>
<style>{STYLE}</style>
<main>{form}{news}</main>
</html>
"#
    );
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "no-referrer"),
    ];
    (headers, page).into_response()
}

/// It posts to the page's own URL, query and all.
fn form(button: &Button) -> String {
    let input = |name: &String| format!(r#"<label>{0}<input name="{0}" required></label>"#, escape(name));
    let inputs: String = button.asks_for.iter().map(input).collect();
    format!(r#"<form method="post">{inputs}<button>{}</button></form>"#, escape(&button.label))
}

/// For an element's text, or an attribute in double quotes.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}
