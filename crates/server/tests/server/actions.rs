//! An action's URL: what it takes, what it refuses, and what it keeps to itself.

use serde_json::{Value, json};
use tupled_model::access::Right;
use tupled_server::Config;

use crate::client::Response;
use crate::harness::{Running, TokenFile, bearer, config, start, start_with};

const FORM: &str = "Content-Type: application/x-www-form-urlencoded";
const BROWSER: &str = "Accept: text/html";

fn request(server: &Running, headers: &[&str], settings: Value) -> Response {
    server.http("POST /v1/spaces/main/actions", headers, &settings.to_string())
}

/// Gives its path.
#[track_caller]
fn add(server: &Running, settings: Value) -> String {
    let response = request(server, &[], settings);
    assert_eq!(response.status, 200, "{}", response.text());
    response.json()["path"].as_str().unwrap().into()
}

fn note(data: Value) -> Value {
    json!({"name": "note", "write": [{"type": "note", "data": data}]})
}

fn with(mut settings: Value, name: &str, value: Value) -> Value {
    settings[name] = value;
    settings
}

fn take_note(server: &Running) -> Value {
    server.inspect("take main note {}")["data"].take()
}

#[test]
fn an_admin_makes_the_url_which_needs_no_token_and_is_not_kept() {
    let file = TokenFile::new();
    let admin = bearer(&file.add("ops", &[Right::Admin], &[], &[]));
    let writer = bearer(&file.add("app", &[Right::Read, Right::Write], &[], &[]));
    let server = start_with(file.config());
    request(&server, &[], note(json!({}))).assert_refused(401, "NOAUTH");
    request(&server, &[&writer], note(json!({}))).assert_refused(403, "NOPERM");
    let made = request(&server, &[&admin], note(json!({"n": 1}))).json();
    let path = made["path"].as_str().unwrap();
    assert_eq!(made["url"], format!("http://localhost{path}"));

    assert_eq!(server.http(&format!("POST {path}"), &[], "").text(), r#"{"ok":true}"#);
    let written = server.inspect("read main note {}");
    assert_eq!(written["data"], json!({"n": 1}));
    assert_eq!(written["from"], json!({"app": "action", "instance": "note"}));

    let secret = path.rsplit('/').next().unwrap();
    assert!(!server.inspect("list main sys.action {}").to_string().contains(secret));
    server.http("GET /v1/whoami", &[&bearer(secret)], "").assert_refused(401, "NOAUTH");
}

#[test]
fn the_url_is_the_public_one_behind_a_proxy() {
    let server = start_with(Config { public_url: "https://example.org/queue".parse().ok(), ..config() });
    let made = request(&server, &[], note(json!({}))).json();
    assert!(made["url"].as_str().unwrap().starts_with("https://example.org/queue/a/main/"));
}

#[test]
fn fields_come_from_the_query_a_form_or_json_and_only_json_has_more_than_text() {
    let server = start();
    let path = add(&server, note(json!({"v": "$.v"})));
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"v\"\r\n\r\ncafé\r\n--b--\r\n";
    for (query, media_type, body, value) in [
        ("?v=21&utm_source=mail", FORM, "", json!("21")),
        ("", FORM, "v=a+b%26c", json!("a b&c")),
        ("", FORM, "v=%7B%22a%22%3A1%7D", json!(r#"{"a":1}"#)),
        ("", FORM, r#"v="},"type":"sys.rule","x":{""#, json!(r#""},"type":"sys.rule","x":{""#)),
        ("", FORM, "v=$.w&w=2", json!("$.w")),
        ("", FORM, r#"{"v":[1,true]}"#, json!([1, true])),
        ("", "Content-Type: application/json", "\u{feff} {\"v\":21}", json!(21)),
        ("?v=query", "Content-Type: application/json", r#"{"v":"body"}"#, json!("query")),
        ("", "Content-Type: multipart/form-data; boundary=b", multipart, json!("café")),
    ] {
        let response = server.http(&format!("POST {path}{query}"), &[media_type], body);
        assert_eq!(take_note(&server), json!({"v": value}), "{body}: {}", response.text());
    }
}

#[test]
fn the_button_asks_for_nested_fields_and_its_form_fills_them() {
    let server = start();
    let path = add(&server, note(json!({"name": "$.room.name", "room": "$.room", "floor": "$.room.floor"})));
    let page = server.http(&format!("GET {path}?room.floor=2"), &[BROWSER], "").text();
    assert!(page.contains(r#"<input name="room.name""#) && page.matches("<input").count() == 1, "{page}");
    assert_eq!(server.http(&format!("POST {path}?room.floor=2"), &[FORM], "room.name=lab").status, 200);
    assert_eq!(take_note(&server), json!({"name": "lab", "room": {"name": "lab", "floor": "2"}, "floor": "2"}));
}

#[test]
fn a_compressed_body_is_refused_as_on_any_other_route() {
    let server = start();
    let path = add(&server, note(json!({"v": "$.v"})));
    let response = server.http(&format!("POST {path}"), &["Content-Encoding: gzip"], "v=1");
    response.assert_refused(415, "INVALID");
    assert_eq!((response.header("accept-encoding"), server.count("note")), (Some("identity"), 0));
}

#[test]
fn bad_fields_write_nothing_and_the_refusal_names_the_cause() {
    let server = start();
    let writes = json!([{"type": "note", "data": {}}, {"type": "note", "data": {"v": "$.v"}}]);
    let path = add(&server, json!({"name": "pair", "write": writes}));
    for (body, cause) in [("w=1", "$.v"), ("v=1&v=2", "twice"), ("v=%FF", "UTF-8"), ("{\"v\":", "the body")] {
        let response = server.http(&format!("POST {path}"), &[FORM], body);
        response.assert_refused(400, "INVALID");
        assert!(response.text().contains(cause), "{}", response.text());
    }
    let mut peer = server.connect();
    peer.send_raw(format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2000000\r\n\r\n"));
    peer.response().assert_refused(413, "LIMIT");
    server.inspect(r#"write main sys.type {"pattern":{"v":{"$ne":"bad"}}} key note"#);
    server.http(&format!("POST {path}?v=bad"), &[], "").assert_refused(400, "INVALID");
    assert_eq!(server.count("note"), 0);
}

#[test]
fn a_refusal_by_the_space_reveals_none_of_its_contents() {
    let server = start();
    let path = add(&server, note(json!({"pin": "$.pin"})));
    server.inspect(r#"write main sys.type {"pattern":{"pin":"4711"}} key note"#);
    let response = server.http(&format!("POST {path}?pin=1"), &[], "");
    response.assert_refused(400, "INVALID");
    assert!(!response.text().contains("4711"), "{}", response.text());
}

#[test]
fn an_action_that_uses_no_fields_takes_any_body() {
    let server = start();
    let path = add(&server, note(json!({})));
    assert_eq!(server.http(&format!("POST {path}"), &[], "{pressed").status, 200);
}

#[test]
fn a_caller_can_never_choose_more_than_data() {
    let server = start();
    for member in ["type", "key", "ttl", "priority", "lane", "body"] {
        let write = with(json!({"type": "note", "data": {}}), member, json!("$.v"));
        let response = request(&server, &[], json!({"name": "a", "write": [write]}));
        response.assert_refused(400, "INVALID");
        assert!(response.text().contains("may fill only"), "{}", response.text());
    }
    for settings in [
        json!({"name": "a", "write": [{"type": "note", "data": {}, "to": {"device": "$.v"}}]}),
        json!({"name": "a", "write": [{"type": "sys.rule", "key": "r", "data": "$"}]}),
        json!({"name": "a", "write": []}),
        with(note(json!({})), "rate", json!("0/1m")),
        with(note(json!({})), "gett", json!(true)),
    ] {
        request(&server, &[], settings).assert_refused(400, "INVALID");
    }
    let by_hand = r#"WRITE main sys.action {"write":[{"type":"a","data":{}}]} key a"#;
    assert!(server.connect().ask(by_hand).contains("hash"));
    assert_eq!(server.count("sys.action"), 0);
}

#[test]
fn get_fires_only_when_the_action_says_so_and_never_ahead_of_a_click() {
    let server = start();
    let path = add(&server, note(json!({})));
    assert_eq!(server.http(&format!("GET {path}"), &[], "").text().matches("<button>").count(), 1);
    server.http(&format!("PUT {path}"), &[], "").assert_refused(405, "INVALID");

    let path = add(&server, with(note(json!({"v": "$.v"})), "get", json!(true)));
    assert_eq!(server.http(&format!("GET {path}?v=1"), &["Sec-Purpose: prefetch;prerender"], "").status, 503);
    let mut peer = server.connect();
    peer.send_request(&format!("HEAD {path}?v=1"), &["Connection: close"], "");
    assert!(peer.rest().starts_with("HTTP/1.1 200"));
    assert_eq!(server.count("note"), 0);
    assert_eq!(server.http(&format!("GET {path}?v=1"), &[], "").status, 200);
    assert_eq!(take_note(&server), json!({"v": "1"}));
}

#[test]
fn every_wrong_url_gets_the_same_answer() {
    let server = start();
    let replaced = add(&server, note(json!({})));
    let path = add(&server, note(json!({})));
    let hash = server.inspect("read main sys.action {}")["data"]["hash"].take();
    let wrong = [
        replaced,
        path.replace("/main/", "/other/"),
        path.replace("/main/", "/no%20such/"),
        path[..path.len() - 1].into(),
        format!("/a/main/{}", hash.as_str().unwrap()),
        "/a/main/note".into(),
        "/a/main".into(),
    ];
    for (method, headers) in [("POST", &[][..]), ("GET", &[][..]), ("GET", &[BROWSER][..])] {
        let answer = |path: &String| {
            let response = server.http(&format!("{method} {path}"), headers, "");
            (response.status, response.text())
        };
        assert_eq!(answer(&wrong[0]).0, 404);
        assert!(wrong.iter().all(|path| answer(path) == answer(&wrong[0])));
    }
    assert_eq!(server.count("note"), 0);
}

#[test]
fn an_action_that_is_removed_while_a_body_is_on_its_way_writes_nothing() {
    let server = start();
    let path = add(&server, note(json!({})));
    let mut peer = server.connect();
    peer.send_raw(format!("POST {path} HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"));
    assert_eq!(peer.response().status, 100);
    server.inspect("purge main sys.action {}");
    peer.send_raw("{}");
    peer.response().assert_refused(404, "NOTFOUND");
    assert_eq!(server.count("note"), 0);
}

#[test]
fn each_action_has_a_rate_of_its_own() {
    let server = start();
    let slow = add(&server, with(note(json!({})), "rate", json!("2/1h")));
    let other = add(&server, with(note(json!({})), "name", json!("other")));
    let call = |path: &str| server.http(&format!("POST {path}"), &[], "");
    assert_eq!([call(&slow).status, call(&slow).status], [200, 200]);
    let refused = call(&slow);
    refused.assert_refused(429, "LIMIT");
    assert!(refused.header("retry-after").unwrap().parse::<u32>().unwrap() > 3000);
    assert_eq!(server.count("note"), 2);
    assert_eq!((0..61).filter(|_| call(&other).status == 200).count(), 60);
}

#[test]
fn a_repeat_with_the_same_idempotency_key_writes_once() {
    let server = start();
    let paths = ["one", "two"].map(|name| add(&server, with(note(json!({})), "name", json!(name))));
    for path in paths.iter().chain(&paths) {
        assert_eq!(server.http(&format!("POST {path}"), &["Idempotency-Key: 7"], "").status, 200);
    }
    assert_eq!(server.count("note"), 2);
}

#[test]
fn other_sites_may_call_an_action_and_nothing_else() {
    let server = start();
    let path = add(&server, note(json!({})));
    let foreign = ["Origin: https://wiki.example", "Host: hooks.example"];
    let response = server.http(&format!("POST {path}"), &foreign, "");
    assert_eq!((response.status, response.header("access-control-allow-origin")), (200, Some("*")));
    request(&server, &foreign[..1], note(json!({}))).assert_refused(403, "NOPERM");
    server.http("GET /a/../v1/spaces", &foreign, "").assert_refused(404, "NOTFOUND");
}

#[test]
fn a_name_in_use_can_be_refused() {
    let server = start();
    let path = add(&server, note(json!({})));
    request(&server, &[], with(note(json!({})), "replace", json!(false))).assert_refused(409, "CONFLICT");
    assert_eq!(server.http(&format!("POST {path}"), &[], "").status, 200);
}
