//! Guards that fail closed, and token files as people edit them.

use std::fs;

use tupled_model::access::Right::{Admin, Read};
use tupled_server::{Config, Server, StartError, tokens};

use crate::client::{assert_contains, assert_starts};
use crate::harness::{Running, TokenFile, bearer, config, eventually, start, start_with};

fn accepts(server: &Running, token: &str) -> bool {
    server.http("GET /v1/spaces", &[&bearer(token)], "").status == 200
}

#[test]
fn a_server_without_tokens_runs_nothing_for_a_caller_that_gives_one() {
    let server = start();
    server.inspect("write main job {}");
    for login in ["AUTH tupled_reader", "HELLO 3 AUTH default tupled_reader"] {
        let mut client = server.connect();
        client.send(&[login, "DROP main"]);
        assert_contains(client.reply(), "--auth");
        assert_starts(client.reply(), "-NOAUTH ");
    }
    server.http("POST /v1/spaces/main/drop", &[&bearer("tupled_reader")], "").assert_refused(401, "NOAUTH");
    assert_eq!(server.count("job"), 1);
    // A proxy's own login, and an empty password, are not tokens.
    assert_eq!(server.http("GET /v1/spaces", &["Authorization: Basic YTpi"], "").status, 200);
    assert_eq!(server.connect().ask("AUTH "), "+OK");
}

#[test]
fn every_origin_is_allowed_only_with_tokens() {
    let any = |config| Server::bind(Config { allow_origins: vec!["*".into()], insecure: true, ..config });
    assert!(matches!(any(config()), Err(StartError::AnyOrigin)));
    let file = TokenFile::new();
    file.add("ops", &[Admin], &[], &[]);
    assert!(any(file.config()).is_ok());
}

#[test]
fn a_removed_token_stops_working_whatever_else_the_file_has_gained() {
    for edit in ["# left in May\n", "# LINE", "// LINE", "left in May\n", "{\"name\":\n", "LINE\nLINE"] {
        let file = TokenFile::new();
        let removed = file.add("removed", &[Read], &[], &[]);
        let line = fs::read_to_string(&file.path).unwrap();
        let kept = file.add("kept", &[Read], &[], &[]);
        let server = start_with(file.config());
        assert!(accepts(&server, &removed));
        let text = fs::read_to_string(&file.path).unwrap();
        fs::write(&file.path, text.replace(&line, &edit.replace("LINE", &line))).unwrap();
        eventually(|| !accepts(&server, &removed));
        eventually(|| accepts(&server, &kept));
    }
}

#[test]
fn a_file_that_cannot_be_read_admits_nobody_until_it_can() {
    let file = TokenFile::new();
    let token = file.add("ops", &[Admin], &[], &[]);
    let (server, text) = (start_with(file.config()), fs::read(&file.path).unwrap());
    fs::remove_file(&file.path).unwrap();
    fs::create_dir(&file.path).unwrap();
    eventually(|| !accepts(&server, &token));
    fs::remove_dir(&file.path).unwrap();
    fs::write(&file.path, text).unwrap();
    eventually(|| accepts(&server, &token));
}

#[test]
fn a_file_works_however_an_editor_has_saved_it() {
    let file = TokenFile::new();
    let token = file.add("ops", &[Admin], &[], &[]);
    let line = fs::read_to_string(&file.path).unwrap().trim().to_owned();
    let utf16 = format!("\u{feff}{line}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = [b"# Ren\xe9e\n", line.as_bytes()].concat();
    let texts = [format!("\u{feff}# ours\r\n\r\n  {line} # since May\r\n"), line.replace(',', ",\n  ")];
    for saved in texts.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
        fs::write(&file.path, saved).unwrap();
        assert!(accepts(&start_with(file.config()), &token));
    }
}

#[test]
fn adding_and_removing_tokens_keeps_the_comments() {
    let file = TokenFile::new();
    file.add("old", &[Read], &[], &[]);
    let line = fs::read_to_string(&file.path).unwrap();
    fs::write(&file.path, format!("# Ours\n{} # until May\n# The end", line.trim())).unwrap();
    file.add("new", &[Read], &[], &[]);
    tokens::remove(&file.path, "old").unwrap();
    assert_starts(fs::read_to_string(&file.path).unwrap(), "# Ours\n# The end\n{\"name\":\"new\"");
    assert_eq!(tokens::list(&file.path).unwrap().len(), 1);
}
