//! What `backup` must not overwrite, and what `check` must not pass.

use std::fs;

use crate::harness::{Running, Server, wait_until};

#[test]
fn a_backup_replaces_only_a_backup_or_an_empty_file() {
    let server = Server::in_memory();
    for (name, content) in [("thesis.txt", "three years of work"), ("short", "t")] {
        server.save(name, content);
        server.run(&["backup", name]).refused(2, "is not a backup");
        assert_eq!(fs::read_to_string(server.path(name)).unwrap(), content);
    }
    server.save("saved", "");
    server.run(&["backup", "saved"]).ok();
    server.fill("job", 3);
    server.run(&["backup", "saved"]).ok();
    server.run(&["restore", "saved", "--data", "new"]).ok();
    assert_eq!(server.json(&["check", "--data", "new"])["entries"], 3);
}

/// Where the empty frame after the last commit starts. It has the first frame's generation, and no length.
fn seal_in(tail: &[u8]) -> Option<usize> {
    tail.chunks(16).position(|header| header[..8] == tail[..8] && header[8..12] == [0; 4]).map(|place| place * 16)
}

/// A server that was killed a moment after its last commit, and its `log.tail` with a bit of that commit flipped.
fn killed_and_damaged() -> (Server, Vec<u8>) {
    let mut server = Server::durable();
    server.run(&["write", "job", "text=first"]).ok();
    server.run(&["write", "job", "text=second"]).ok();
    let path = server.path("data/log.tail");
    wait_until("the commit is sealed", || seal_in(&fs::read(&path).unwrap()).is_some());
    server.kill();
    assert_eq!(server.json(&["check", "--data", "data"])["ok"], true);
    let mut tail = fs::read(path).unwrap();
    let offset = tail.windows(6).position(|bytes| bytes == b"second").unwrap();
    tail[offset] ^= 1;
    (server, tail)
}

#[test]
fn a_killed_server_refuses_to_drop_a_last_commit_that_it_knows_to_have_synced() {
    let (server, tail) = killed_and_damaged();
    server.save("data/log.tail", tail);
    server.run(&["check", "--data", "data"]).refused(3, "log.tail");
    server.run(&["serve", "--listen", "127.0.0.1:0", "--data", "data"]).refused(3, "log.tail");
}

#[test]
fn a_last_commit_that_may_be_torn_fails_a_check_and_is_logged_by_the_start_that_drops_it() {
    let (server, mut tail) = killed_and_damaged();
    let seal = seal_in(&tail).unwrap();
    tail[seal..].fill(0);
    server.save("data/log.tail", tail);

    let check = server.command(&["check", "--data", "data"]).output().unwrap();
    assert_eq!(check.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&check.stdout).contains(r#""ok":false"#));
    assert!(String::from_utf8_lossy(&check.stderr).contains("the last commit"));

    let mut serve = Running::start(&mut server.command(&["serve", "--listen", "127.0.0.1:0", "--data", "data"]));
    let lines = std::io::BufRead::lines(std::io::BufReader::new(serve.stderr.take().unwrap())).map(Result::unwrap);
    let log: String = lines.take_while(|line| !line.contains("tupled://")).collect();
    assert!(log.contains("WARN") && log.contains("log.tail") && log.contains("the last commit"), "{log}");
}
