//! `tupled action` and `tupled display`.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::harness::Server;

/// Gives the status.
fn post(url: &str) -> String {
    let (host, path) = url.trim().strip_prefix("http://").unwrap().split_once('/').unwrap();
    let (mut socket, mut reply) = (TcpStream::connect(host).unwrap(), String::new());
    write!(socket, "POST /{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
    socket.read_to_string(&mut reply).unwrap();
    reply.split(' ').nth(1).unwrap().into()
}

#[test]
fn an_actions_url_works_through_a_crash_and_a_change_until_it_is_removed() {
    let mut server = Server::durable();
    let url = server.run(&["action", "add", "bell", "--write", r#"{"type":"bell","data":{"z":1.50,"a":2}}"#]).ok();
    server.kill();
    server.start();
    assert_eq!(post(&url), "200");
    assert!(server.run(&["take", "bell"]).ok().contains(r#"{"z":1.50,"a":2}"#));

    server.json(&["action", "add", "bell", "bell", "door=$.door", "--label", "Ring", "--keep-url"]);
    assert_eq!(post(&format!("{}?door=back", url.trim())), "200");
    assert_eq!(server.json(&["take", "bell"])["data"], json!({"door": "back"}));
    assert_eq!(server.json(&["action", "list"])["data"]["label"], "Ring");

    server.json(&["action", "remove", "bell"]);
    assert_eq!(post(&url), "404");
    server.run(&["action", "add", "bell", "bell", "--keep-url"]).refused(3, "there is no action \"bell\"");
    server.run(&["action", "add", "bell", "bell", "--rate", "often"]).refused(2, "100/1m");
}

#[test]
fn display_tells_a_url_from_text_and_from_an_image() {
    let server = Server::in_memory();
    server.json(&["settings", "default_ttl=1h"]);
    server.save("Plan.PNG", [0x89, b'P', 0xff]);
    server.save("agenda.txt", "\u{feff}Tea");
    let send = |words: &[&str]| {
        server.json(&[&["display", "front"], words].concat());
        let [entry]: [Value; 1] = server.list("display.show").try_into().expect("each replaces the last");
        assert_eq!((&entry["to"], &entry["expires_at"]), (&json!({"device": "front"}), &Value::Null));
        entry
    };
    assert_eq!(send(&["https://example.org/?a=1"])["data"], json!({"url": "https://example.org/?a=1"}));
    assert_eq!(send(&["https://example.org is down"])["data"], json!({"text": "https://example.org is down"}));
    assert_eq!(send(&["--text", "@ada"])["data"], json!({"text": "@ada"}));
    assert_eq!(send(&["@agenda.txt"])["data"], json!({"text": "Tea"}));
    let image = send(&["@Plan.PNG"]);
    assert_eq!((&image["content_type"], &image["body_size"]), (&json!("image/png"), &json!(3)));

    server.json(&["display", "front", "Lunch", "--ttl", "1h"]);
    assert_eq!(server.count(&["display.show"]), 2);
    server.json(&["display", "front", "--clear"]);
    assert_eq!(server.json(&["list", "display.show"])["data"], json!({"text": "Lunch"}));
}

#[test]
fn display_says_what_it_cannot_send_and_when_no_screen_is_open() {
    let server = Server::in_memory();
    server.save("deck.pdf", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3");
    server.run(&["display", "front", "@deck.pdf"]).refused(2, "an image's name ends in");
    server.run(&["display", "front", "@missing.png"]).refused(2, "cannot read");
    server.run(&["display", "", "Hello"]).refused(2, "empty");
    assert!(server.run(&["display", "front", "Hello"]).stderr.contains("no display named \"front\""));
    server.json(&["write", "display.screen", "{}", "--key", "front"]);
    assert_eq!(server.run(&["display", "front", "Hello"]).stderr, "");
}
