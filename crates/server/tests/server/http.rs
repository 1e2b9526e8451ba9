//! The HTTP API.

use std::sync::Arc;

use serde_json::{Value, json};
use tupled_hub::Hub;
use tupled_model::access::Right;
use tupled_model::operation::OPERATIONS;

use crate::client::{assert_contains, parse};
use crate::harness::{TokenFile, eventually, start, start_with};

const JOB: &str = r#"{"type":"job","data":{"n":18446744073709551615,"a":1.0}}"#;

#[test]
fn an_operation_gives_the_same_result_as_on_resp() {
    let server = start();
    assert_eq!(server.http("POST /v1/spaces/main/write", &[], JOB).json()["version"], 1);
    let read = server.http("POST /v1/spaces/main/read", &[], r#"{"type":"job"}"#);
    assert_eq!(read.header("content-type"), Some("application/json"));
    assert_eq!(read.text(), server.connect().ask("READ main job {}"));
    assert_contains(read.text(), r#""data":{"n":18446744073709551615,"a":1.0}"#);
    assert_eq!(server.http("POST /v1/spaces/main/count?type=job", &[], "").json()["count"], 1);
    assert_eq!(server.http("POST /v1/spaces/main/take", &[], r#"{"type":"other"}"#).status, 204);
    assert_eq!(server.http("GET /v1/spaces", &[], "").json()["spaces"][0]["name"], "main");
}

#[test]
fn every_refusal_is_json_with_a_code_and_its_status() {
    let server = start();
    server.inspect("write main job {} key k");
    let claim = server.inspect("claim main job {}")["claim"].clone();
    server.inspect(&format!("release main {}", claim.as_str().unwrap()));
    for (line, body, status, code) in [
        ("POST /v1/spaces/main/write", "{", 400, "INVALID"),
        ("POST /v1/spaces/main/write", "[]", 400, "INVALID"),
        ("POST /v1/spaces/main/write", "", 400, "INVALID"),
        ("POST /v1/spaces/main/write", r#"{"type":"a","type":"b","data":{}}"#, 400, "INVALID"),
        ("POST /v1/spaces/main/take", r#"{"type":"a","wiat":"1s"}"#, 400, "INVALID"),
        ("POST /v1/spaces/main/take?wiat=1s", r#"{"type":"a"}"#, 400, "INVALID"),
        ("POST /v1/spaces/a%0d%0ab/stats", "", 400, "INVALID"),
        ("POST /v1/spaces/%ff/stats", "", 400, "INVALID"),
        ("GET /v1/spaces/main/events?type=%ff", "", 400, "INVALID"),
        ("GET /v1/spaces/main/events?pattern=%7B", "", 400, "INVALID"),
        ("POST /v1/spaces/main/wirte", "{}", 404, "NOTFOUND"),
        ("GET /v1/spaces/main/entries/e999999", "", 404, "NOTFOUND"),
        ("GET /../Cargo.toml", "", 404, "NOTFOUND"),
        ("GET /v1/spaces/main/take", "", 405, "INVALID"),
        ("POST /healthz", "", 405, "INVALID"),
        ("POST /v1/spaces/main/write", r#"{"type":"job","data":{},"key":"k","on_conflict":"error"}"#, 409, "CONFLICT"),
        ("POST /v1/spaces/main/ack", &json!({"claim": claim}).to_string(), 410, "LOST"),
        ("POST /v1/spaces/main/take", r#"{"type":"a","limit":10001}"#, 413, "LIMIT"),
    ] {
        server.http(line, &[], body).assert_refused(status, code);
    }
    assert_eq!(server.http("GET /v1/spaces/main/take", &[], "").header("allow"), Some("POST"));
}

#[test]
fn entries_are_resources_guarded_by_their_etag() {
    let server = start();
    let created = server.http("POST /v1/spaces/main/entries", &[], JOB);
    assert_eq!((created.status, created.header("etag")), (201, Some(r#""1""#)));
    let path = created.header("location").unwrap();
    let (get, patch, delete) = (format!("GET {path}"), format!("PATCH {path}?priority=3"), format!("DELETE {path}"));
    assert_eq!(server.http(&get, &[], "").json()["id"], created.json()["id"]);

    let patched = server.http(&patch, &[r#"If-Match: "1""#], r#"{"n":null,"b":2}"#);
    assert_eq!((patched.status, patched.header("etag")), (200, Some(r#""2""#)));
    assert_eq!((&patched.json()["data"], &patched.json()["priority"]), (&json!({"a": 1.0, "b": 2}), &json!(3)));
    for stale in [r#"If-Match: "1""#, r#"If-Match: W/"1""#, r#"If-Match: "other""#] {
        server.http(&patch, &[stale], r#"{"b":3}"#).assert_refused(412, "CONFLICT");
        server.http(&delete, &[stale], "").assert_refused(412, "CONFLICT");
        server.http(&get, &[stale], "").assert_refused(412, "CONFLICT");
    }
    assert_eq!(
        server.http("GET /v1/spaces/main/entries?pattern=%7B%22b%22:2%7D", &[], "").json()["entries"][0]["version"],
        2
    );
    assert_eq!(server.http(&delete, &[r#"If-Match: "1", "2""#], "").json()["ok"], true);
    server.http(&get, &[], "").assert_refused(404, "NOTFOUND");
}

#[test]
fn an_idempotency_key_is_a_request_id() {
    let server = start();
    let write = |key, body| server.http("POST /v1/spaces/main/write", &[key], body);
    let first = write("Idempotency-Key: once", r#"{"type":"job","data":{}}"#).text();
    assert_eq!(write(r#"Idempotency-Key: "once""#, r#"{"type":"job","data":{}}"#).text(), first);
    assert_eq!(server.connect().ask("WRITE main job {} request_id once"), first);
    write("Idempotency-Key: once", JOB).assert_refused(400, "INVALID");
    write("Idempotency-Key: a", r#"{"type":"job","data":{},"request_id":"b"}"#).assert_refused(400, "INVALID");
    assert_eq!(server.count("job"), 1);
}

/// Each message's id and data.
fn messages(stream: &str) -> Vec<(String, Value)> {
    let field = |message: &str, name| message.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    let read = |message| Some((field(message, "id: ").unwrap_or_default(), parse(&field(message, "data: ")?)));
    stream.split("\n\n").filter_map(read).collect()
}

#[test]
fn an_event_stream_resumes_after_any_event_and_ends_with_its_client() {
    let server = start();
    server.inspect(r#"write main job {"n":0}"#);
    let mut follower = server.connect();
    follower.send_request("GET /v1/spaces/main/events?type=job&current=true", &[], "");
    assert_eq!(follower.response().header("content-type"), Some("text/event-stream"));
    let listed: Vec<_> =
        messages(&follower.events_until("synced")).into_iter().map(|(_, data)| data["event"].clone()).collect();
    assert_eq!(listed, ["current", "synced"]);
    for write in [r#"job {"n":1}"#, "other {}", r#"job {"n":2,"text":"\n\ndata:x"}"#, r#"job {"n":3}"#] {
        server.inspect(&format!("write main {write}"));
    }
    let seen = messages(&follower.events_until(r#""n":3"#));
    assert_eq!(seen.iter().map(|(_, event)| event["entry"]["data"]["n"].clone()).collect::<Vec<_>>(), [1, 2, 3]);
    server.await_waiters(1);
    drop(follower);
    server.await_waiters(0);

    let mut follower = server.connect();
    let resume = format!("Last-Event-ID: {}", seen[0].0);
    follower.send_request("GET /v1/spaces/main/events?type=job&current=true", &[&resume], "");
    follower.response();
    assert_eq!(messages(&follower.events_until(r#""n":3"#)), seen[1..]);
    server.inspect("drop main");
    server.http("GET /v1/spaces/main/events", &[&resume], "").assert_refused(410, "TOOOLD");
}

#[test]
fn the_openapi_document_has_every_operation_with_its_reply() {
    let document = start().http("GET /openapi.json", &[], "").json();
    for operation in OPERATIONS.iter().filter(|operation| operation.op.has_space()) {
        let route = &document["paths"][format!("/v1/spaces/{{space}}/{}", operation.name)]["post"];
        let reply = route["responses"]["200"]["content"]["application/json"]["schema"].as_object();
        assert!(reply.is_some_and(|schema| !schema.is_empty()), "{}", operation.name);
    }
    for reference in document.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[test]
fn metrics_count_requests_and_entries_within_a_bounded_set_of_series() {
    let server = start();
    let mut client = server.connect();
    ["WRITE main job {}", "WRITE main job {}", "CLAIM main job {}", "SHOW main"]
        .iter()
        .for_each(|line| drop(client.ask(line)));
    server.http("GET /<script>", &[], "");
    (0..150).for_each(|n| drop(server.inspect(&format!("write space{n} type{n} {{}}"))));
    let text = server.http("GET /metrics", &[], "").text();
    for line in [
        r#"tupled_requests_total{protocol="resp",operation="write"} 2"#,
        r#"tupled_errors_total{code="INVALID"} 1"#,
        r#"tupled_entries{space="main",state="claimed"} 1"#,
        r#"tupled_type_entries{space="main",type="job",state="ready"} 1"#,
        r#"tupled_events_total{space="main",event="written"} 2"#,
    ] {
        assert_contains(&text, &format!("\n{line}\n"));
    }
    assert_eq!(text.matches("\ntupled_waiters{").count(), 100);
    assert!(text.ends_with("\n# EOF\n") && !text.contains("script"));
}

#[test]
fn a_stopped_service_is_healthy_but_not_ready() {
    let server = start();
    assert_eq!(server.http("GET /readyz", &[], "").status, 200);
    server.hub.stop();
    server.http("GET /readyz", &[], "").assert_refused(503, "TRYAGAIN");
    assert_eq!(server.http("GET /healthz", &[], "").status, 200);
}

#[test]
fn a_backup_of_a_server_in_memory_restores_to_a_folder() {
    let server = start();
    (0..500).for_each(|n| {
        drop(server.inspect(&format!(r#"write main job {{"n":{n},"pad":"{:400}"}}"#, "").replace("  ", "xx")))
    });
    let backup = server.http("GET /v1/backup", &[], "").body;
    let folder = tempfile::tempdir().unwrap();
    tupled_journal::restore(&mut &backup[..], &folder.path().join("data")).unwrap();
    assert_eq!(Hub::check(&folder.path().join("data")).unwrap().1, [("main".to_owned(), 500)]);
}

#[test]
fn the_demo_finishes_jobs_and_has_some_that_need_attention() {
    let server = start();
    server.runtime.block_on(tupled_server::demo::start(Arc::new(server.hub.clone()), None)).unwrap();
    assert!(server.inspect("count main job {} state dead")["count"].as_u64() >= Some(2));
    server.inspect(r#"write room button.press {"button":"dimmer","level":42}"#);
    eventually(|| server.inspect("count room light.state {}")["count"] == 2);
    eventually(|| server.inspect("count room screen.state {}")["count"] != 0);
    eventually(|| server.inspect("count main job {} state done")["count"] != 0);
    assert_eq!(server.inspect(r#"read main job.render {"gpu_gb":80}"#)["state"], "ready");
}

#[test]
fn the_dashboard_needs_no_token_and_may_run_only_its_own_scripts() {
    let file = TokenFile::new();
    file.add("ops", &[Right::Admin], &[], &[]);
    let server = start_with(file.config());
    let page = server.http("GET /", &["Sec-Fetch-Site: cross-site"], "");
    assert_eq!((page.status, page.header("content-type")), (200, Some("text/html; charset=utf-8")));
    assert_contains(page.header("content-security-policy").unwrap(), "default-src 'none'; script-src 'self';");
    let script = server.http("GET /main.js", &[], "");
    assert_eq!(script.header("content-type"), Some("text/javascript; charset=utf-8"));
    let held = format!("If-None-Match: {}", script.header("etag").unwrap());
    assert_eq!(server.http("GET /main.js", &[&held], "").status, 304);
}
