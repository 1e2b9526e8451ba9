//! A shell variable that is not set never widens what a command removes or hands out.

use crate::harness::{Running, Server};

#[test]
fn drop_needs_its_space_named() {
    let server = Server::in_memory();
    server.fill("job", 1);
    server.run(&["drop"]).refused(2, "name one with --space");
    server.run(&["drop", "--url", &format!("{}/", server.url())]).refused(2, "name one with --space");
    server.run(&["drop", "--space", ""]).refused(2, "not a space name");
    assert_eq!(server.count(&[]), 1);
    server.json(&["drop", "--url", &format!("{}/main", server.url())]);
    assert_eq!(server.count(&[]), 0);
}

#[test]
fn a_url_whose_space_is_blank_removes_and_hands_out_nothing() {
    let server = Server::in_memory();
    let id = server.text_of(&["write", "job", "{}"], "id");
    let (before, url) = (server.list("job"), format!("{}/", server.url()));
    let commands: [&[&str]; 9] = [
        &["purge", "job"],
        &["take", "job"],
        &["claim", "job"],
        &["retry", "job"],
        &["delete", &id],
        &["atomic", r#"[{"op":"take","type":"job"}]"#],
        &["rule", "remove", "audit"],
        &["mcp"],
        &["work", "job", "--until-empty", "--", "true"],
    ];
    for command in commands {
        server.run(&[&["--url", &url], command].concat()).refused(2, "no space after its /");
    }
    assert_eq!(server.list("job"), before);
    assert_eq!(server.count(&["--url", &url]), 1);
    server.json(&["take", "job", "--url", &url, "--space", "main"]);
}

#[test]
fn an_empty_url_is_not_the_default_server() {
    // It dials nothing until a tool is called.
    Server::in_memory().run(&["mcp", "--url", ""]).refused(2, "--url is empty");
}

#[test]
fn an_empty_selector_removes_and_hands_out_nothing() {
    let server = Server::in_memory();
    server.fill("job", 1);
    let before = server.list("job");
    let selectors =
        ["--key", "--id", "--from", "--where", "--graph", "--space", ""].map(|name| format!(r#"{name} "$UNSET""#));
    for command in ["purge job", "retry job", "take job --wait 0", "claim job --wait 0"] {
        for selector in selectors.iter().map(String::as_str).chain(["--key $UNSET", "n=$UNSET"]) {
            let ended = Running::start(&mut server.shell(&format!("tupled {command} {selector}"))).finish();
            assert_eq!(ended.status, Some(2), "{command} {selector}: {ended:?}");
        }
    }
    server.run(&["purge", "job", "--state", ""]).refused(2, "--state");
    assert_eq!(server.list("job"), before);
}
