//! `serve`, `token`, `backup`, `restore` and `check`.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustix::process::Signal;
use serde_json::{Value, json};
use tupled::Space;

use crate::harness::{Running, Server, wait_until};

#[test]
fn a_signal_stops_the_server_cleanly_and_its_log_never_shows_a_token() {
    let place = Server::in_memory();
    let token = place.run(&["token", "add", "ops", "--file", "tokens", "--allow", "admin"]).ok();
    for (signal, stored) in [(Signal::TERM, 1), (Signal::INT, 2)] {
        let mut serve = place.command(&["serve", "--sync", "1h", "--log-level", "trace"]);
        serve.envs([("TUPLED_LISTEN", "127.0.0.1:0"), ("TUPLED_LOG_FORMAT", "json"), ("TUPLED_AUTH", "tokens")]);
        let mut server = Running::start(&mut serve);
        let (mut log, mut text) = (BufReader::new(server.stderr.take().unwrap()), String::new());
        let started = log.by_ref().lines().map(Result::unwrap).find(|line| line.contains("tupled://")).unwrap();
        let message = serde_json::from_str::<Value>(&started).unwrap()["message"].as_str().unwrap().to_owned();
        assert!(message.contains("http://127.0.0.1:") && message.contains("/tupled-data"), "{message}");
        let url = message.split(' ').find(|word| word.starts_with("tupled://")).unwrap();
        let run = |arguments: &[&str], token: &str| {
            Running::start(place.command(arguments).envs([("TUPLED_URL", url), ("TUPLED_TOKEN", token)])).finish()
        };
        run(&["write", "job", "{}"], "tupled_wrong").refused(5, "NOAUTH");
        run(&["backup", "never"], "tupled_wrong").refused(5, "NOAUTH");
        run(&["backup", "kept"], token.trim()).ok();
        run(&["write", "job", "{}"], token.trim()).ok();

        server.signal(signal);
        server.finish().ok();
        log.read_to_string(&mut text).unwrap();
        assert!(text.contains("unknown token") && !text.contains(token.trim()) && !text.contains("tupled_wrong"));
        assert_eq!(place.json(&["check"])["entries"], stored);
        assert!(!place.path("never").exists());
    }
}

#[test]
fn a_bad_setting_is_refused_before_any_data_is_made() {
    let place = Server::in_memory();
    let taken = place.url().replace("tupled://", "");
    for (flags, status, words) in [
        (&["--listen", "0.0.0.0:0"][..], 2, "--auth"),
        (&["--listen", "8875"], 2, "HOST:PORT"),
        (&["--listen", &taken], 3, "--listen"),
        (&["--memory", "--data", "tupled-data"], 2, "--data"),
        (&["--auth", "missing"], 2, "tupled token add"),
        (&["--tls-cert", "cert.pem"], 2, "--tls-key"),
        (&["--sync", "5"], 2, "no unit"),
        (&["--max-entry", "lots"], 2, "64KiB"),
    ] {
        let mut serve = place.command(&[&["serve"], flags].concat());
        Running::start(serve.env("TUPLED_LISTEN", "127.0.0.1:0")).finish().refused(status, words);
    }
    assert!(!place.path("tupled-data").exists());
}

#[test]
fn tokens_are_added_listed_and_removed() {
    let place = Server::in_memory();
    let token = |arguments: &[&str]| place.run(&[&["token"], arguments, &["--file", "tokens"]].concat());
    token(&["add", "a", "--allow", "take,read", "--space", "team-*", "--type", "job", "--type", "done"]).ok();
    token(&["add", "b", "--allow", "admin"]).ok();
    token(&["add", "b", "--allow", "read"]).refused(3, "already");
    token(&["add", "c", "--allow", "all"]).refused(2, "admin");
    token(&["remove", "b"]).ok();
    token(&["remove", "b"]).refused(3, "NOTFOUND");
    let listed =
        json!({"name": "a", "allow": ["read", "take"], "spaces": ["team-*"], "types": ["job", "done"], "graphs": []});
    assert_eq!(token(&["list"]).json(), listed);
}

#[test]
fn restore_refuses_a_damaged_backup_and_never_overwrites() {
    let mut server = Server::durable();
    server.fill("job", 100);
    server.run(&["backup", "whole"]).ok();
    let mut bytes = fs::read(server.path("whole")).unwrap();
    server.save("short", &bytes[..bytes.len() - 1]);
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    server.save("flipped", bytes);
    for damaged in ["short", "flipped"] {
        server.run(&["check", damaged]).refused(3, "cannot be used");
        server.run(&["restore", damaged, "--data", "new"]).refused(3, "cannot be used");
    }
    Running::start(&mut server.shell("tupled backup - | tupled restore - --data new")).finish().ok();
    assert_eq!(server.json(&["check", "--data", "new"])["spaces"], json!([{"name": "main", "entries": 100}]));

    server.fill("job", 1);
    server.run(&["check", "--data", "data"]).refused(3, "in use");
    server.kill();
    server.run(&["restore", "whole", "--data", "data"]).refused(3, "never overwrites");
    assert_eq!(server.json(&["check", "--data", "data"])["entries"], 101);
}

#[test]
fn commands_that_use_http_wait_for_a_server_or_say_how_to_start_one() {
    let mut server = Server::in_memory();
    server.run(&["cluster", "status"]).refused(3, "single server");
    server.kill();
    for command in [["backup", "saved"], ["cluster", "status"], ["link", "list"]] {
        server.run(&[&command[..], &["--timeout", "0"]].concat()).refused(4, "tupled serve");
    }
    let backup = server.spawn(&["backup", "saved", "--timeout", "2m"]);
    server.start();
    assert_eq!(backup.finish().json()["ok"], true);
}

const ACCOUNTS: usize = 20;

/// Moves money between two accounts by several requests in one transaction.
async fn transfer(bank: &Space, random: &mut fastrand::Rng) {
    let ask = async |op, options: Value| {
        serde_json::from_str::<Value>(&bank.run(op, options).await.unwrap().unwrap()).unwrap()
    };
    let (txn, amount) = (ask("begin", json!({"lease": "5m"})).await["txn"].clone(), random.i64(1..50));
    for change in [-amount, amount] {
        let account = ask("take", json!({"type": "account", "order": "random", "txn": txn})).await;
        let data = json!({"n": account["data"]["n"].as_i64().unwrap() + change});
        ask("write", json!({"type": "account", "data": data, "txn": txn})).await;
    }
    ask("commit", json!({"txn": txn})).await;
}

#[test]
fn a_backup_taken_during_bank_transfers_restores_to_the_exact_total() {
    for server in [Server::with(&["--data", "data", "--history", "4KiB"]), Server::in_memory()] {
        server.fill("account", ACCOUNTS);
        let (transfers, done) = (AtomicU64::new(0), AtomicBool::new(false));
        let teller = async |seed| {
            let bank = Space::builder(server.url()).connect().await.unwrap();
            let mut random = fastrand::Rng::with_seed(seed);
            while !done.load(Relaxed) {
                transfer(&bank, &mut random).await;
                transfers.fetch_add(1, Relaxed);
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| runtime.block_on(futures_util::future::join_all((0..4).map(&teller))));
            let backups = scope.spawn(|| {
                for name in ["0", "1", "2"] {
                    let before = transfers.load(Relaxed);
                    wait_until("money moves", || transfers.load(Relaxed) > before + 30);
                    server.run(&["backup", name]).ok();
                }
            });
            let taken = backups.join();
            done.store(true, Relaxed);
            taken.unwrap();
        });
        for name in ["0", "1", "2"] {
            let folder = server.path(&format!("restored-{name}")).display().to_string();
            server.run(&["restore", name, "--data", &folder]).ok();
            let accounts = Server::with(&["--data", &folder]).list("account");
            let balances: Vec<_> = accounts.iter().map(|account| account["data"]["n"].as_i64().unwrap()).collect();
            assert_eq!((balances.len(), balances.iter().sum()), (ACCOUNTS, (0..ACCOUNTS as i64).sum::<i64>()));
            assert!(balances.iter().any(|balance| !(0..ACCOUNTS as i64).contains(balance)), "nothing had moved");
        }
    }
}

#[test]
fn a_server_at_its_memory_limit_refuses_writes_restarts_and_can_be_drained() {
    let mut server = Server::with(&["--data", "data", "--max-memory", "16MiB"]);
    let thirty_megabytes = format!("{{\"filler\":\"{}\"}}\n", "x".repeat(100_000)).repeat(300);
    let overfill = |server: &Server| {
        server.feed(&["import", "-", "--type", "job"], &thirty_megabytes).refused(3, "--max-memory");
        server.count(&["job"])
    };
    let full = overfill(&server);
    assert!((80..160).contains(&full), "{full}");

    server.kill();
    server.start();
    assert_eq!(server.count(&["job"]), full);
    assert!(overfill(&server) < 160);
    let claim = server.text_of(&["claim", "job"], "claim");
    server.json(&["ack", &claim]);
    server.json(&["take", "job"]);
    server.json(&["purge", "job"]);
    server.json(&["write", "job", "n=1"]);
}
