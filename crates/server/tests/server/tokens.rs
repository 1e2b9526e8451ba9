//! Logging in, and the token file.

use std::fs;
use std::io::{Read as _, Write as _};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use tupled_model::access::Access;
use tupled_model::access::Right::{Admin, Read, Take};
use tupled_server::tokens::{self, TokenFileError};
use tupled_server::{Config, Server, StartError};

use crate::client::{assert_contains, assert_starts, parse};
use crate::harness::{TokenFile, bearer, eventually, start_with};

#[test]
fn the_file_is_private_and_holds_no_token() {
    let file = TokenFile::new();
    let token = file.add("ops", &[Admin], &[], &[]);
    assert!(!fs::read_to_string(&file.path).unwrap().contains(&token["tupled_".len()..]));
    assert_eq!(fs::metadata(&file.path).unwrap().permissions().mode() & 0o777, 0o600);
    let named = |name: &str| Access { name: name.into(), rights: vec![Read], ..Access::default() };
    assert!(matches!(tokens::add(&file.path, named("ops")), Err(TokenFileError::Taken(_))));
    assert!(matches!(tokens::add(&file.path, named("a\nb")), Err(TokenFileError::Invalid(_))));
    assert!(matches!(tokens::remove(&file.path, "nobody"), Err(TokenFileError::Unknown(_))));
}

#[test]
fn tokens_added_at_the_same_moment_are_all_kept() {
    let file = &TokenFile::new();
    std::thread::scope(|scope| {
        for n in 0..8 {
            scope.spawn(move || file.add(&format!("t{n}"), &[Read], &[], &[]));
        }
    });
    assert_eq!(tokens::list(&file.path).unwrap().len(), 8);
}

#[test]
fn a_missing_or_misspelt_file_stops_the_start_and_is_not_quoted() {
    let file = TokenFile::new();
    assert!(matches!(Server::bind(file.config()), Err(StartError::Tokens(TokenFileError::Missing(_)))));
    let token = file.add("narrow", &[Read], &[], &["job"]);
    let sound = fs::read_to_string(&file.path).unwrap();
    for (text, line) in [(sound.replace("types", "type"), "line 1"), (format!("{sound}\"{token}\"\n"), "line 2")] {
        fs::write(&file.path, text).unwrap();
        let message = Server::bind(file.config()).err().unwrap().to_string();
        assert!(message.contains(line) && !message.contains(&token), "{message}");
    }
}

#[test]
fn a_connection_logs_in_by_auth_or_hello_and_may_pipeline_behind_that() {
    let file = TokenFile::new();
    let token = file.add("ops", &[Admin], &[], &[]);
    let server = start_with(file.config());
    let write = format!(r#"WRITE main job {{"text":"{}"}}"#, "x".repeat(100_000));
    for login in [format!("AUTH {token}"), format!("AUTH default {token}"), format!("HELLO 3 AUTH ops {token}")] {
        let mut client = server.connect();
        for refused in ["PING", "HELLO 3", "INFO", "AUTH wrong", "HELLO 3 AUTH default wrong", "SPACES"] {
            assert_starts(client.ask(refused), "-NOAUTH ");
        }
        client.send(&[&login, &write]);
        assert!(!client.reply().starts_with('-'));
        assert_eq!(parse(&client.reply())["version"], 1);
    }
    let caller = server.http("GET /v1/whoami", &[&bearer(&token)], "").json();
    assert_eq!((&caller["name"], &caller["rights"][0]), (&"ops".into(), &"admin".into()));
}

#[test]
fn a_stranger_gets_little_room_and_little_time() {
    let file = TokenFile::new();
    file.add("ops", &[Admin], &[], &[]);
    let server = start_with(Config { request_timeout: Duration::from_secs(1), ..file.config() });
    let [mut large, mut idle, mut silent, mut http] = [(); 4].map(|()| server.connect());
    large.send_raw("*2\r\n$4\r\nAUTH\r\n$1000000\r\n");
    http.send_raw("POST /v1/spaces/main/write HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n");
    assert_starts(idle.ask("PING"), "-NOAUTH ");
    assert_starts(large.rest(), "-NOAUTH ");
    http.response().assert_refused(401, "NOAUTH");
    assert_starts(idle.rest(), "-NOAUTH ");
    assert_eq!(silent.rest(), "");
}

#[test]
fn a_stranger_cannot_keep_a_connection_by_asking_on_or_by_not_reading() {
    let file = TokenFile::new();
    let token = file.add("ops", &[Admin], &[], &[]);
    let server = start_with(Config { request_timeout: Duration::from_secs(1), max_connections: 1, ..file.config() });
    let mut deaf = server.socket();
    deaf.write_all("GET /shell.js HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(2000).as_bytes()).unwrap();
    deaf.peek(&mut [0]).unwrap();
    eventually(|| server.connect().ask(&format!("AUTH {token}")).starts_with("+OK"));

    let server = start_with(Config { request_timeout: Duration::from_secs(1), ..file.config() });
    let mut asker = server.socket();
    eventually(|| {
        let asked = asker.write_all(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n");
        asked.is_err() || !matches!(asker.read(&mut [0; 1024]), Ok(1..))
    });
}

#[test]
fn removing_or_narrowing_a_token_reaches_open_connections_waits_and_streams() {
    for (code, status) in [("NOAUTH", 401), ("NOPERM", 403)] {
        let file = TokenFile::new();
        let (token, other) = (file.add("worker", &[Read, Take], &[], &["job"]), file.add("other", &[Take], &[], &[]));
        let server = start_with(file.config());
        let (mut idle, mut taker, mut bystander) = (server.login(&token), server.login(&token), server.login(&other));
        let (mut poster, mut follower) = (server.connect(), server.connect());
        taker.send(&["TAKE main job {} wait forever"]);
        poster.send_request("POST /v1/spaces/main/take", &[&bearer(&token)], r#"{"type":"job","wait":"forever"}"#);
        follower.send_request("GET /v1/spaces/main/events?type=job", &[&bearer(&token)], "");
        assert_eq!(follower.response().status, 200);
        bystander.send(&["TAKE main job {} wait forever"]);
        server.await_waiters(4);

        match code {
            "NOAUTH" => tokens::remove(&file.path, "worker").unwrap(),
            _ => fs::write(&file.path, fs::read_to_string(&file.path).unwrap().replace("job", "mail")).unwrap(),
        }
        assert_starts(taker.reply(), &format!("-{code} "));
        poster.response().assert_refused(status, code);
        assert_contains(follower.events_until("event: error"), code);
        assert_starts(idle.ask("READ main job {}"), &format!("-{code} "));
        server.inspect("write main job {}");
        assert_eq!(parse(&bystander.reply())["type"], "job");
    }
}

#[test]
fn a_new_token_works_without_a_restart_and_a_deleted_file_admits_nobody() {
    let file = TokenFile::new();
    file.add("first", &[Admin], &[], &[]);
    let server = start_with(file.config());
    let header = bearer(&file.add("second", &[Read], &[], &[]));
    eventually(|| server.http("GET /v1/spaces", &[&header], "").status == 200);
    fs::remove_file(&file.path).unwrap();
    eventually(|| server.http("GET /v1/spaces", &[&header], "").status == 401);
    server.http("GET /v1/spaces", &[], "").assert_refused(401, "NOAUTH");
}
