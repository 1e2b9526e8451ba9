//! Framing, pipelines, and what stock clients send.

use std::net::Shutdown;
use std::sync::Arc;

use tupled_hub::Hub;
use tupled_model::operation::OPERATIONS;
use tupled_server::Storage;

use crate::client::{assert_contains, assert_starts, command, encode, parse};
use crate::harness::{Running, config, start};

#[test]
fn results_are_json_no_match_is_nil_and_errors_have_codes() {
    let server = start();
    let mut client = server.connect();
    let id = client.json(r#"WRITE main job {"w":640} PRIORITY 5"#)["id"].clone();
    assert_eq!(client.json("take main job {}")["id"], id);
    assert_eq!(client.ask("TAKE main job {}"), "$-1");
    assert_starts(client.ask("TAKE main job {} wait 5"), "-INVALID ");
    assert_starts(client.ask("TAKE main"), "-INVALID ");
    assert_contains(client.ask("HELLO 3"), "proto :3");
    assert_eq!(client.ask("TAKE main job {}"), "_");
}

#[test]
fn stock_clients_get_what_they_ask_for_when_they_connect() {
    let server = start();
    let mut client = server.connect();
    for (request, reply) in [
        ("PING", "+PONG"),
        ("ping hello", "hello"),
        ("ECHO hi", "hi"),
        ("SELECT 0", "+OK"),
        ("SELECT 1", "-ERR "),
        ("CLIENT SETINFO LIB-NAME redis-py", "+OK"),
        ("CLIENT SETNAME worker", "+OK"),
        ("CLIENT GETNAME", "worker"),
        ("CLIENT ID", ":1"),
        ("CLIENT MAINT_NOTIFICATIONS ON", "-ERR unknown command"),
        ("CONFIG GET appendonly", "[appendonly no]"),
        ("CONFIG GET nothing", "[]"),
        ("COMMAND INFO take get", "[[take :-4 [+write] :0 :0 :0 [] [] [] []] $-1]"),
        ("COMMAND DOCS ack", "[ack [summary "),
        ("HELLO", "[server tupled "),
        ("HELLO 4", "-NOPROTO "),
        ("HELLO 3 SETNAME other", "{server tupled "),
        ("CONFIG GET appendonly", "{appendonly no}"),
        ("GET key", "-ERR unknown command 'GET'"),
        ("WIRTE main a {}", "-ERR unknown command 'WIRTE'; did you mean WRITE?"),
    ] {
        assert_starts(client.ask(request), reply);
    }
    let (info, docs) = (client.ask("INFO"), client.ask("COMMAND DOCS"));
    ["redis_version:", "loading:0\r\n", "role:master\r\n"].iter().for_each(|line| assert_contains(&info, line));
    OPERATIONS.iter().for_each(|operation| assert_contains(&docs, &format!("{} {{summary", operation.name)));
    client.send(&["QUIT", "PING"]);
    assert_eq!(client.rest(), "+OK\r\n");
}

#[test]
fn an_unknown_command_with_many_words_leaves_the_connection_open() {
    let server = start();
    let mut client = server.connect();
    client.send(&[&format!("MSET{}", " a b".repeat(5000)), "PING"]);
    assert_starts(client.reply(), "-ERR unknown command");
    assert_eq!(client.reply(), "+PONG");
}

#[test]
fn inline_commands_take_quotes() {
    let server = start();
    let mut client = server.connect();
    client
        .send_raw("\r\nWRITE main note '{\"text\": \"it\\'s\"}' key \"a b\"\r\n\nREAD main note {\"text\":\"it's\"}\n");
    client.reply();
    assert_eq!(parse(&client.reply())["key"], "a b");
}

#[test]
fn a_command_may_arrive_a_byte_at_a_time() {
    let server = start();
    let mut client = server.connect();
    command(r#"WRITE main job {"n":1}"#).bytes().for_each(|byte| client.send_raw([byte]));
    assert_eq!(parse(&client.reply())["version"], 1);
}

#[test]
fn a_mixed_pipeline_is_answered_in_order_and_is_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    let (hub, journal) = Hub::open(folder.path(), Default::default(), Default::default()).unwrap();
    let storage = Arc::new(Storage::Disk(journal.clone()));
    let mut server = Running::new(config(), hub.clone(), Arc::new(hub), vec![storage]);
    let mut client = server.connect();
    let round = |n| {
        let (write, read) =
            (format!(r#"WRITE s{} job {{"n":{n}}}"#, n % 3), format!(r#"READ s{} job {{"n":{n}}}"#, n % 3));
        [write, read, format!("ECHO {n}"), "TAKE s0 job {} no such".into(), "COUNT s0 job {}".into()]
            .map(|line| command(&line))
    };
    client.send_raw((0..60).flat_map(round).collect::<String>());
    for n in 0..60 {
        assert_eq!(parse(&client.reply())["id"], parse(&client.reply())["id"]);
        assert_eq!(client.reply(), n.to_string());
        assert_starts(client.reply(), "-INVALID ");
        assert_eq!(parse(&client.reply())["count"], n / 3 + 1);
    }
    assert_contains(server.http("GET /metrics", &[], "").text(), "\ntupled_journal_commits_total ");
    server.stop();
    journal.close();
    assert_eq!(Hub::check(folder.path()).unwrap().1.iter().map(|(_, entries)| entries).sum::<u64>(), 60);
}

#[test]
fn a_client_that_only_stops_sending_gets_its_replies() {
    let server = start();
    let mut client = server.connect();
    client.send(&["WRITE main job {}", "COUNT main job {}", "READ main job {} wait 1m", "PING"]);
    client.stream.get_ref().shutdown(Shutdown::Write).unwrap();
    let id = parse(&client.reply())["id"].clone();
    assert_eq!(parse(&client.reply())["count"], 1);
    assert_eq!(parse(&client.reply())["id"], id);
    assert_eq!(client.rest(), "+PONG\r\n");
}

#[test]
fn a_users_line_break_cannot_forge_a_reply() {
    let server = start();
    let mut client = server.connect();
    let forged = "x\r\n+OK\r\n\x1b[2J";
    for words in [&[forged][..], &["SHOW", "main", forged], &["WRITE", "main", forged, "{}"], &["CLIENT", forged]] {
        client.send_raw(encode(words) + &command("PING"));
        let error = client.reply();
        assert!(error.starts_with('-') && !error.contains(char::is_control), "{error:?}");
        assert_eq!(client.reply(), "+PONG");
    }
}

#[test]
fn broken_framing_is_refused_after_the_commands_before_it() {
    let server = start();
    let nested = "*1\r\n".repeat(10_000);
    let broken = ["*x\r\n", "*-1\r\n", "*1\r\n:1\r\n", "*1\r\n$-1\r\n", "*1\r\n$2\r\nPING\r\n", "ECHO 'a\r\n", &nested];
    for input in broken.into_iter().chain(["*99999999999999999999999\r\n"]) {
        let mut client = server.connect();
        client.send_raw(command("WRITE main job {}") + input + &command("WRITE main never {}"));
        assert_eq!(parse(&client.reply())["version"], 1);
        assert_starts(client.reply(), "-INVALID Protocol error");
        assert_eq!(client.rest(), "");
    }
    assert_eq!(server.count("never"), 0);
}

#[test]
fn random_bytes_harm_nobody_else() {
    let server = start();
    let (mut bystander, mut random) = (server.connect(), fastrand::Rng::with_seed(11));
    let samples = [command(r#"WRITE main job {"n":1} ttl 1m"#), "POST /v1/spaces/main/stats HTTP/1.1\r\n\r\n".into()];
    for round in 0..300 {
        let mut bytes = samples[round % 2].clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        let mut client = server.connect();
        client.send_raw(bytes);
        let _ = client.stream.get_ref().shutdown(Shutdown::Write);
        client.rest();
    }
    assert_eq!(bystander.ask("PING"), "+PONG");
}
