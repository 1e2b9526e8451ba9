//! `If-Match` and `If-None-Match`.

use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use tupled_model::error::{Code, Error};

use super::response::Refusal;

/// What a request asks of its resource's `ETag`. Tags are held, and given, without their quotes.
///
/// A weak tag counts as the strong one, in `If-Match` too: a proxy that compresses a reply weakens its tag, and the
/// client has no other to send back.
#[derive(Clone, Debug)]
pub struct Preconditions {
    pub(super) wanted: Option<Vec<String>>,
    pub(super) unwanted: Option<Vec<String>>,
}

impl Preconditions {
    pub fn of(headers: &HeaderMap) -> Preconditions {
        Preconditions { wanted: tags(headers, IF_MATCH), unwanted: tags(headers, IF_NONE_MATCH) }
    }

    /// Whether a change may go ahead. `current` is `None` if the resource does not exist.
    pub fn check(&self, current: Option<&str>) -> Result<(), Refusal> {
        self.check_wanted(current)?;
        self.check_unwanted(current)
    }

    /// Whether a `GET` is to be answered with 304.
    pub fn is_unchanged(&self, current: &str) -> Result<bool, Refusal> {
        self.check_wanted(Some(current))?;
        Ok(self.check_unwanted(Some(current)).is_err())
    }

    fn check_wanted(&self, current: Option<&str>) -> Result<(), Refusal> {
        match &self.wanted {
            Some(tags) if !names(tags, current) => Err(stale()),
            _ => Ok(()),
        }
    }

    pub(super) fn check_unwanted(&self, current: Option<&str>) -> Result<(), Refusal> {
        match &self.unwanted {
            Some(tags) if names(tags, current) => Err(failed("If-None-Match names what is there, so it is left alone")),
            _ => Ok(()),
        }
    }
}

/// `None` without the header. No tag of this server's has a comma, so one that is split here matches nothing.
fn tags(headers: &HeaderMap, name: HeaderName) -> Option<Vec<String>> {
    let bare = |tag: &[u8]| {
        let tag = String::from_utf8_lossy(tag.trim_ascii());
        tag.trim_start_matches("W/").trim_matches('"').to_owned()
    };
    let listed = headers.get_all(&name).into_iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    headers.contains_key(&name).then(|| listed.map(bare).collect())
}

fn names(tags: &[String], current: Option<&str>) -> bool {
    current.is_some_and(|current| tags.iter().any(|tag| tag == "*" || tag == current))
}

pub(super) fn stale() -> Refusal {
    failed("If-Match does not name what is there; get it again")
}

fn failed(message: &str) -> Refusal {
    Refusal::with_status(StatusCode::PRECONDITION_FAILED, Error::new(Code::Conflict, message))
}
