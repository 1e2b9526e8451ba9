use serde_json::json;

use crate::harness::Server;

#[test]
fn rules_are_added_listed_and_removed() {
    let server = Server::in_memory();
    let light = r#"{"type":"light","data":{"room":"$.room"}}"#;
    server.json(&["rule", "add", "dim", "press", "on=true", "--consume", "--write", light]);
    server.json(&["write", "press", "on=true", "room=lab"]);
    assert_eq!(server.list("*").iter().map(|entry| &entry["data"]).collect::<Vec<_>>(), [&json!({"room": "lab"})]);
    assert_eq!(server.json(&["rule", "list"])["key"], "dim");
    assert_eq!(server.run(&["rule", "list", "--space", "other"]).ok(), "");
    server.run(&["rule", "add", "bad", "press", "--write", r#"{"type":"sys.rule","data":{}}"#]).refused(2, "sys");
    server.json(&["rule", "remove", "dim"]);
    server.run(&["rule", "remove", "dim"]).refused(3, "there is no rule \"dim\"");
}

#[test]
fn a_declared_type_refuses_what_does_not_match_until_it_is_removed() {
    let server = Server::in_memory();
    server.json(&["type", "add", "job", r#"w={"$type":"integer"}"#]);
    assert_eq!(server.json(&["type", "list"])["data"], json!({"pattern": {"w": {"$type": "integer"}}}));
    server.run(&["write", "job.resize", "w=wide"]).refused(2, "INVALID");
    server.json(&["type", "remove", "job"]);
    server.json(&["write", "job.resize", "w=wide"]);
}

#[test]
fn settings_change_one_at_a_time() {
    let server = Server::in_memory();
    assert_eq!(server.json(&["settings"]), json!({}));
    server.json(&["settings", "default_ttl=1h"]);
    assert_eq!(server.json(&["settings", "max_attempts=3"]), json!({"default_ttl": "1h", "max_attempts": 3}));
    server.json(&["write", "job", "{}"]);
    assert!(server.json(&["read", "job"])["expires_at"].is_string());
    server.run(&["settings", "max_atempts=1"]).refused(2, "max_atempts");
    server.json(&["settings", "default_ttl=null"]);
    assert_eq!(server.json(&["settings"]), json!({"max_attempts": 3}));
}

#[test]
fn a_removed_reader_starts_again() {
    let server = Server::in_memory();
    server.fill("chat", 2);
    let next = || server.json(&["read", "chat", "--reader", "ada"])["data"]["n"].take();
    assert_eq!([next(), next()], [0, 1]);
    assert_eq!(server.json(&["reader", "list"])["key"], "ada");
    server.json(&["reader", "remove", "ada"]);
    assert_eq!(next(), 0);
}
