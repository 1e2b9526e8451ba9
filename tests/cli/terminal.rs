//! What a person sees, through a pseudo-terminal.

use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

use rustix::fs::OFlags;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::harness::{Running, Server};

const NASTY: &str = "\u{1b}]0;owned\u{7}\u{1b}[2J\u{9b}31m\u{202e}";

fn start(mut command: Command) -> (Running, File) {
    let screen = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    rustix::io::fcntl_setfd(&screen, rustix::io::FdFlags::CLOEXEC).unwrap();
    grantpt(&screen).and_then(|()| unlockpt(&screen)).unwrap();
    let name = ptsname(&screen, Vec::new()).unwrap().into_string().unwrap();
    let terminal =
        OpenOptions::new().read(true).write(true).custom_flags(OFlags::NOCTTY.bits() as i32).open(name).unwrap();
    tcsetwinsize(&terminal, Winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    command
        .env("TERM", "xterm")
        .stdin(terminal.try_clone().unwrap())
        .stdout(terminal.try_clone().unwrap())
        .stderr(terminal);
    (Running::start(&mut command), screen.into())
}

fn screen(command: Command) -> String {
    screen_after_typing(command, "")
}

fn screen_after_typing(command: Command, typed: &str) -> String {
    let (running, mut screen) = start(command);
    screen.write_all(typed.as_bytes()).unwrap();
    let mut shown = Vec::new();
    // Linux reports the other end's closing as an error.
    let _ = screen.read_to_end(&mut shown);
    running.finish();
    let shown = String::from_utf8(shown).unwrap().replace("\r\n", "\n");
    // A spinner comes if the server is slow, and erases its line when it goes.
    shown.split_inclusive('\n').map(|line| line.rsplit("\r\u{1b}[2K").next().unwrap()).collect()
}

fn plain_screen(server: &Server, arguments: &[&str]) -> String {
    let mut command = server.command(arguments);
    command.env("NO_COLOR", "1");
    screen(command)
}

#[test]
fn a_terminal_gets_tables_and_colour_unless_told_otherwise() {
    let server = Server::in_memory();
    let id = server.text_of(&["write", "job.resize", "w=640", "--key", "cat"], "id");
    assert!(screen(server.command(&["list"])).contains("\u{1b}[32mready"));
    let table = plain_screen(&server, &["list"]);
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[0], ["ID", "TYPE", "STATE", "KEY", "AGE", "DATA"]);
    assert_eq!([&rows[1][..4], &rows[1][5..]].concat(), [&id, "job.resize", "ready", "cat", r#"{"w":640}"#]);
    assert_eq!(plain_screen(&server, &["count"]), "1\n");
    assert_eq!(plain_screen(&server, &["count", "--json"]), "{\"count\":1}\n");
    for command in [["backup", "saved"], ["check", "saved"]] {
        assert!(plain_screen(&server, &command).contains("1 space"));
        assert!(plain_screen(&server, &[&command[..], &["--json"]].concat()).contains(r#""ok":true"#));
    }
    assert_eq!(plain_screen(&server, &["take", "other", "--wait", "0"]), "no match\n");
}

#[test]
fn terminal_escapes_are_shown_as_text() {
    let server = Server::in_memory();
    let data = serde_json::json!({NASTY: NASTY, "text": NASTY}).to_string();
    let id = server.text_of(&["write", "job", &data, "--key", NASTY], "id");
    let claim = server.text_of(&["claim", "job"], "claim");
    server.json(&["fail", &claim, "--error", NASTY, "--delay", "0"]);
    server.json(&["rule", "add", NASTY, "noise", &data, "--consume"]);
    let _waiter = server.spawn(&["take", "other", &data, "--key", NASTY]);
    server.await_waiters(1);
    let views: [&[&str]; 11] = [
        &["list"],
        &["list", "--json"],
        &["export"],
        &["show", &id],
        &["write", NASTY, "{}"],
        &["count", "--by", "data.text"],
        &["follow", "--after", "start", "--wait", "0"],
        &["explain", "job", "text=other"],
        &["waiters"],
        &["rule", "list"],
        &["work", "job", "--until-empty", "--", "sh", "-c", "printf %s \"$0\" >&2", NASTY],
    ];
    for arguments in views {
        let shown = plain_screen(&server, arguments);
        assert!(shown.contains("owned"), "{arguments:?} showed {shown:?}");
        assert!(!shown.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{arguments:?} showed {shown:?}");
    }
}

#[test]
fn a_wait_says_what_it_waits_for() {
    let server = Server::in_memory();
    let (take, mut screen) = start(server.command(&["take", "job", "n=1"]));
    let (mut shown, mut chunk) = (Vec::new(), [0; 4096]);
    while !String::from_utf8_lossy(&shown).contains(r#"waiting for job {"n":1}"#) {
        let length = screen.read(&mut chunk).unwrap();
        assert!(length > 0);
        shown.extend(&chunk[..length]);
    }
    server.json(&["write", "job", "n=1"]);
    let _ = screen.read_to_end(&mut shown);
    take.finish().ok();
    let shown = String::from_utf8_lossy(&shown);
    let left = shown.rsplit("\r\u{1b}[2K").next().unwrap();
    assert!(left.starts_with('{'), "the note was not erased: {shown:?}");
}

#[test]
fn purge_and_drop_ask_a_person_first() {
    let server = Server::in_memory();
    let cases: [(&[&str], &str); 2] = [
        (&["purge", "job"], "Remove 3 entries from tupled://"),
        (&["drop", "--space", "main"], "/main, with its 3 entries"),
    ];
    for (command, question) in cases {
        server.fill("job", 3);
        for refusal in ["n\n", "\n", "\u{4}"] {
            let shown = screen_after_typing(server.command(command), refusal);
            assert!(shown.contains(question) && shown.contains("nothing was removed"), "{shown}");
            assert_eq!(server.count(&[]), 3);
        }
        screen_after_typing(server.command(command), "y\n");
        assert_eq!(server.count(&[]), 0);
        server.fill("job", 3);
        assert!(!plain_screen(&server, &[command, &["--yes"]].concat()).contains("[y/N]"));
        assert_eq!(server.count(&[]), 0);
    }
    assert!(!plain_screen(&server, &["purge", "job", "--dry-run"]).contains("[y/N]"));
}

#[test]
fn a_confirmed_purge_spares_what_was_written_after_its_question() {
    let server = Server::in_memory();
    server.fill("job", 3);
    let ((running, mut screen), mut shown) = (start(server.command(&["purge", "job"])), Vec::new());
    while !shown.ends_with(b"[y/N]") {
        assert_eq!((&screen).take(1).read_to_end(&mut shown).unwrap(), 1);
    }
    server.fill("job", 2);
    screen.write_all(b"y\n").unwrap();
    assert_eq!(running.finish().status, Some(0));
    assert_eq!(server.count(&[]), 2);
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_that_asks_the_terminal_fails_its_attempt_at_once() {
    let server = Server::in_memory();
    server.json(&["write", "job", "{}", "--max-attempts", "1"]);
    let work = "exec setsid --ctty tupled work job --until-empty -- sh -c 'read -r answer </dev/tty'";
    let (worker, _screen) = start(server.shell(work));
    assert_eq!(worker.finish().status, Some(3));
    assert!(server.text_of(&["list"], "error").contains("/dev/tty"));
}

#[test]
fn a_terminal_shows_what_is_blocked_held_back_and_done() {
    let server = Server::in_memory();
    let [_, second] = [(); 2].map(|()| server.text_of(&["write", "job", "{}", "--record-ttl", "1h"], "id"));
    server.json(&["write", "sum", "{}", "--needs", &second]);
    server.json(&["ack", &server.text_of(&["claim", "job"], "claim"), "--result", "fine"]);
    server.json(&["pause", "job"]);
    for (command, parts) in [
        (&["stats"][..], &["BLOCKED", "HELD BACK", "records: 1 done", "MEAN RUN"][..]),
        (&["explain", "*"], &["held back by the limit pause:job (paused)", &format!("waits for {second} job ready")]),
        (&["list", "--state", "all"], &["RESULT", "fine", "NEEDS", "blocked"]),
    ] {
        let shown = plain_screen(&server, command);
        assert!(parts.iter().all(|part| shown.contains(part)), "{shown}");
    }
}
