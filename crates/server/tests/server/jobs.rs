//! Bodies, outcomes and their figures, over HTTP and RESP.

use serde_json::json;

use crate::client::assert_contains;
use crate::harness::{Running, start};

fn write(server: &Running, members: serde_json::Value) -> String {
    server.http("POST /v1/spaces/main/write", &[], &members.to_string()).json()["id"].as_str().unwrap().to_owned()
}

#[test]
fn a_body_is_served_as_its_bytes_and_never_as_a_page() {
    let server = start();
    for (content_type, disposition) in [
        (Some("image/PNG"), "inline"),
        (Some("text/plain; charset=utf-8"), "inline"),
        (Some("text/html"), "attachment"),
        (Some("image/svg+xml"), "attachment"),
        (Some("image/png;a=b,text/html"), "attachment"),
        (None, "attachment"),
    ] {
        let id = write(&server, json!({"type": "file", "data": {}, "body": "AP8=", "content_type": content_type}));
        let response = server.http(&format!("GET /v1/spaces/main/entries/{id}/body"), &[], "");
        assert_eq!(response.body, [0, 255]);
        assert_eq!(response.header("content-type"), content_type.or(Some("application/octet-stream")));
        assert_eq!(response.header("content-disposition"), Some(disposition));
        assert_eq!(response.header("x-content-type-options"), Some("nosniff"));
        assert!(response.header("content-security-policy").unwrap().starts_with("sandbox;"));
    }
    for id in [write(&server, json!({"type": "file", "data": {}})), "e999".into()] {
        server.http(&format!("GET /v1/spaces/main/entries/{id}/body"), &[], "").assert_refused(404, "NOTFOUND");
    }
}

#[test]
fn metrics_count_what_is_blocked_held_back_and_done_and_how_long_it_took() {
    let server = start();
    let [_, second] = [(); 2].map(|()| write(&server, json!({"type": "job", "data": {}, "record_ttl": "1h"})));
    write(&server, json!({"type": "sum", "data": {}, "needs": [second]}));
    let claim = server.inspect("claim main job {}");
    server.inspect(&format!("ack main {}", claim["claim"].as_str().unwrap()));
    server.inspect(r#"write main sys.limit {"type":"job","paused":true} key pause"#);
    let metrics = server.http("GET /metrics", &[], "").text();
    for series in [
        r#"entries{space="main",state="blocked"} 1"#,
        r#"held_back{space="main"} 1"#,
        r#"type_held_back{space="main",type="job"} 1"#,
        r#"records{space="main",state="done"} 1"#,
        r#"records_shed_total{space="main"} 0"#,
        r#"waiting_seconds_count{space="main",type="job"} 1"#,
        r#"running_seconds_bucket{le="10800.0",space="main",type="job"} 1"#,
        r#"running_seconds_bucket{le="+Inf",space="main",type="job"} 1"#,
    ] {
        assert_contains(&metrics, &format!("\ntupled_{series}\n"));
    }
}

#[test]
fn progress_reaches_a_stream_and_an_outcome_does_not_wait_in_multi() {
    let server = start();
    let id = write(&server, json!({"type": "job", "data": {}, "record_ttl": "1h"}));
    let claim = server.inspect("claim main job {}")["claim"].as_str().unwrap().to_owned();
    let mut follower = server.connect();
    follower.send_request("GET /v1/spaces/main/events", &[], "");
    assert_eq!(follower.response().status, 200);
    server.inspect(&format!("renew main {claim} progress 0.5"));
    assert_contains(follower.events_until(r#""event":"progress""#), r#""progress":0.5"#);

    let (mut client, outcome) = (server.connect(), format!("OUTCOME main {id} wait forever"));
    assert_eq!(client.ask("MULTI"), "+OK");
    for command in [&outcome, &format!("ACK main {claim} result 7"), &outcome] {
        assert_eq!(client.ask(command), "+QUEUED");
    }
    assert_contains(client.ask("EXEC"), r#""result":7"#);
}
