//! What HTTP's headers and query strings ask for.

use serde_json::json;
use tupled_model::access::Right::Read;

use crate::client::{assert_contains, assert_starts};
use crate::harness::{Running, TokenFile, bearer, start, start_with};

/// The path of a new entry.
fn create(server: &Running) -> String {
    let created = server.http("POST /v1/spaces/main/entries", &[], r#"{"type":"job","data":{"n":1}}"#);
    created.header("location").unwrap().into()
}

#[test]
fn a_patch_that_is_not_a_merge_patch_is_refused() {
    let server = start();
    let patch = format!("PATCH {}", create(&server));
    let steps = r#"[{"op":"replace","path":"/n","value":2}]"#;
    let refused = server.http(&patch, &["Content-Type: Application/JSON-Patch+json; charset=utf-8"], steps);
    refused.assert_refused(415, "INVALID");
    assert_eq!(refused.header("accept-patch"), Some("application/merge-patch+json"));
    assert_eq!(server.inspect("read main job {}")["data"], json!({"n": 1}));
    for accepted in ["application/merge-patch+json", "application/json", "application/x-www-form-urlencoded"] {
        assert_eq!(server.http(&patch, &[&format!("Content-Type: {accepted}")], r#"{"n":2}"#).status, 200);
    }
}

#[test]
fn if_none_match_holds_on_every_method() {
    let server = start();
    let path = create(&server);
    let (get, patch, delete) = (format!("GET {path}"), format!("PATCH {path}"), format!("DELETE {path}"));
    for held in ["*", r#""1""#, r#""7", W/"1""#].map(|tags| format!("If-None-Match: {tags}")) {
        server.http(&patch, &[&held], r#"{"n":2}"#).assert_refused(412, "CONFLICT");
        server.http(&delete, &[&held], "").assert_refused(412, "CONFLICT");
        let unchanged = server.http(&get, &[&held], "");
        assert_eq!((unchanged.status, unchanged.header("etag")), (304, Some(r#""1""#)));
    }
    assert_eq!(server.http(&patch, &[r#"If-None-Match: "7""#], r#"{"n":2}"#).json()["version"], 2);
    assert_eq!(server.http(&delete, &[r#"If-None-Match: "1""#], "").status, 200);
    server.http(&delete, &["If-None-Match: *"], "").assert_refused(404, "NOTFOUND");
}

#[test]
fn an_etag_changes_whenever_the_entry_as_shown_does() {
    let server = start();
    let path = create(&server);
    let mut tags = Vec::new();
    let mut look = || {
        let held = format!("If-None-Match: {}", tags.join(", "));
        let shown = server.http(&format!("GET {path}"), &[&held], "");
        assert_eq!(shown.status, 200);
        tags.push(shown.header("etag").unwrap().to_owned());
        assert_eq!(tags.iter().filter(|&tag| Some(tag) == tags.last()).count(), 1, "{tags:?}");
    };
    look();
    let claim = server.inspect("claim main job {}")["claim"].as_str().unwrap().to_owned();
    look();
    server.inspect(&format!("renew main {claim} lease 1h"));
    look();
    server.inspect(&format!("fail main {claim} retry false"));
    look();
    let held = format!("If-Match: W/{}", tags[3]);
    assert_eq!(server.http(&format!("PATCH {path}"), &[&held], r#"{"n":2}"#).json()["version"], 2);
    server.http(&format!("DELETE {path}"), &[&held], "").assert_refused(412, "CONFLICT");
}

#[test]
fn a_challenge_says_what_is_wrong_with_the_token() {
    let file = TokenFile::new();
    let reader = bearer(&file.add("reader", &[Read], &[], &[]));
    let server = start_with(file.config());
    for (header, challenge) in [
        ("Accept: */*", r#"Bearer realm="tupled""#),
        ("Authorization: Bearer wrong", r#"Bearer realm="tupled", error="invalid_token""#),
        (&reader, r#"Bearer realm="tupled", error="insufficient_scope""#),
    ] {
        let refused = server.http("POST /v1/spaces/main/drop", &[header], "");
        assert_eq!(refused.header("www-authenticate"), Some(challenge));
    }
}

#[test]
fn a_compressed_body_is_refused_as_such() {
    let refused = start().http("POST /v1/spaces/main/write", &["Content-Encoding: gzip"], "\u{1f}\u{8b}");
    refused.assert_refused(415, "INVALID");
    assert_eq!(refused.header("accept-encoding"), Some("identity"));
}

#[test]
fn an_empty_selector_in_a_query_string_removes_and_hands_out_nothing() {
    let server = start();
    create(&server);
    for operation in ["purge?", "take?", "claim?", "retry?", "read?", "read?reader=r&"] {
        for selector in ["pattern=", "pattern", "key=", "id=", "from="] {
            let line = format!("POST /v1/spaces/main/{operation}{selector}&type=job");
            server.http(&line, &[], "").assert_refused(400, "INVALID");
        }
    }
    let listed = server.http("GET /v1/spaces/main/entries?type=&pattern=&after=", &[], "").json();
    assert_eq!(listed["entries"][0]["state"], "ready");
}

#[test]
fn an_event_source_is_told_to_come_back_after_an_outage() {
    let server = start();
    let cursor = server.inspect("follow main job {}")["cursor"].as_str().unwrap().to_owned();
    server.hub.stop();
    let line = "GET /v1/spaces/main/events";
    server.http(line, &[], "").assert_refused(503, "TRYAGAIN");
    let stream = server.http(line, &["Accept: text/event-stream", &format!("Last-Event-ID: {cursor}")], "");
    assert_eq!((stream.status, stream.header("content-type")), (200, Some("text/event-stream")));
    assert_starts(stream.text(), &format!("retry: 1000\nid: {cursor}\nevent: error\n"));
    assert_contains(stream.text(), "TRYAGAIN");
}
