use serde_json::{Value, json};

use crate::formats::gzipped;
use crate::harness::Server;

const DATA: [&str; 3] =
    [r#"{"z":1.0,"a":"é😀 \u00e9\"]}\\","n":18446744073709551615}"#, r#"{"id":7,"in":{"x":[-0.0,1E3]}}"#, r#"["p",1]"#];

/// The data of each entry, as it is spelled.
pub fn stored(server: &Server) -> Vec<String> {
    let data = |line: &str| line.split_once(r#""data":"#).unwrap().1.rsplit_once(r#","state":"#).unwrap().0.to_owned();
    server.run(&["list"]).ok().lines().map(data).collect()
}

fn numbered(lines: std::ops::Range<usize>) -> String {
    lines.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

#[test]
fn a_file_gives_the_same_entries_however_it_was_saved() {
    let server = Server::in_memory();
    let lines = DATA.join("\n") + "\n";
    let spread = DATA.map(|data| data.replace(",\"", " ,\r\n\t\""));
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let variants: [(&str, Vec<u8>); 15] = [
        ("clean", lines.clone().into()),
        ("no last newline", lines.trim_end().into()),
        ("byte-order mark", format!("\u{FEFF}{lines}").into()),
        ("files joined", DATA.map(|data| format!("\u{FEFF}{data}\n")).concat().into()),
        ("CRLF", lines.replace('\n', "\r\n").into()),
        ("blank lines", format!("\n \n{}", lines.replace('\n', "  \n\n")).into()),
        ("UTF-16", utf16(&format!("\u{FEFF}{lines}"), u16::to_le_bytes)),
        ("UTF-16, big-endian", utf16(&format!("\u{FEFF}{lines}"), u16::to_be_bytes)),
        ("gzip", gzipped(&lines)),
        ("gzip of UTF-16", gzipped(utf16(&format!("\u{FEFF}{lines}"), u16::to_le_bytes))),
        ("gzips joined", DATA.map(|data| gzipped(format!("{data}\n"))).concat()),
        ("pages", format!("[{}][]\n[{},{}]", DATA[0], DATA[1], DATA[2]).into()),
        ("pretty-printed", spread.join("\n").into()),
        ("array", format!("[{}]", DATA.join(",")).into()),
        ("pretty-printed array", format!("\u{FEFF}[\n{}\n]\n", spread.join(",\n")).into()),
    ];
    for (name, bytes) in variants {
        server.save("input", &bytes);
        assert_eq!(server.json(&["import", "input", "--type", "t"]), json!({"count": 3}), "{name}");
        server.feed(&["import", "-", "--type", "t"], &bytes).ok();
        assert_eq!(stored(&server), [DATA, DATA].concat(), "{name}");
        server.json(&["purge", "t"]);
    }
}

#[test]
fn tuples_may_be_lines_or_elements() {
    let server = Server::in_memory();
    for (name, text, count) in
        [("a", "[1]\n[2]", 2), ("b", "[[3],[4]]", 2), ("c.jsonl", "[5]", 1), ("d", "[]", 0), ("e", "", 0)]
    {
        server.save(name, text);
        assert_eq!(server.json(&["import", name, "--type", "t"])["count"], count, "{text}");
    }
    assert_eq!(stored(&server), ["[1]", "[2]", "[3]", "[4]", "[5]"]);
}

#[test]
fn a_bad_file_is_refused_with_its_line_before_anything_is_written() {
    let server = Server::with(&["--memory", "--max-entry", "4096", "--max-nesting", "16"]);
    let late = |line: &[u8]| [numbered(0..2100).as_bytes(), line, b"\n{}\n"].concat();
    let cases: [(Vec<u8>, i32, &str); 20] = [
        (late(r#"{"é":-Infinity}"#.as_bytes()), 2, "no NaN or Infinity"),
        (late(b"{\"a\":1,\n}"), 2, "line 2102, column 1: a comma cannot come last"),
        (late(br#"{"a":tru}"#), 2, "line 2101, column 6"),
        (late(br#"{"a":"open}"#), 2, "line 2101, column 12"),
        (late(br#"{"a":1"#), 2, "starts on line 2101"),
        (late(br#"{"a":1,"a":2}"#), 2, "line 2101"),
        (late(br#"{"a":"\ud800"}"#), 2, "surrogate"),
        (late(b"{\"a\":\"\xE9\"}"), 2, "line 2101 is not UTF-8"),
        (late(b"42"), 2, "line 2101, column 1"),
        (late(format!(r#"{{"a":"{}"}}"#, "x".repeat(5000)).as_bytes()), 3, "line 2101"),
        (late(("[".repeat(20) + &"]".repeat(20)).as_bytes()), 3, "line 2101"),
        (b"cat\ndog\n".into(), 2, "--format csv"),
        (b"{\0}\0".into(), 2, "UTF-16 with no byte-order mark"),
        (gzipped(numbered(0..30_000))[..50_000].into(), 2, "gzip is damaged or cut short"),
        (b"{},\n{}".into(), 2, "no commas"),
        (b"[{},\n{},\n]".into(), 2, "line 3, column 1: the array ends with a comma"),
        (b"[{},\n{}".into(), 2, "cut short"),
        (b"[{},\n{}]\n{}".into(), 2, "more after the array"),
        (b"[1,2]".into(), 2, "must be an object or an array"),
        (b"\x1F\x8B\x08\x00".into(), 2, "gzip"),
    ];
    for (bytes, status, words) in cases {
        server.save("input", bytes);
        server.run(&["import", "input", "--type", "t"]).refused(status, words);
        assert_eq!(server.count(&[]), 0, "{words}");
    }
    server.save("input", late(br#"{"n":"x"}"#));
    server.run(&["import", "input"]).refused(2, "--type");
    server
        .run(&["import", "input", "--type", "t", "--key-field", "n"])
        .refused(2, "line 2102: the entry has no field n");
    server.run(&["import", "missing", "--type", "t"]).refused(2, "cannot read missing");
    server.json(&["type", "add", "t", r#"n={"$type":"integer"}"#]);
    server.run(&["import", "input", "--type", "t"]).refused(2, "line 2101");
    assert_eq!(server.count(&[]), 0);
}

#[test]
fn a_fault_has_its_own_line_and_column_after_many_sound_lines() {
    let server = Server::with(&["--memory", "--max-nesting", "4"]);
    let faults =
        [("{\"é\":1} ?", "line 20001, column 9"), ("[[[[[]]]]]", "line 20001"), ("[1,]", "line 20001, column 4")];
    for (end, (last, place)) in ["\n", "\r\n"].into_iter().flat_map(|end| faults.map(|fault| (end, fault))) {
        let file = format!("{}{last}\n{}", numbered(0..20_000), numbered(0..9)).replace('\n', end);
        server.feed(&["import", "-", "--type", "job"], file).refused(if last.starts_with("[[") { 3 } else { 2 }, place);
    }
    assert_eq!(server.count(&[]), 0);
}

#[test]
fn keys_and_write_options_apply_to_every_entry() {
    let server = Server::in_memory();
    server.save("users", "{\"user\":{\"id\":7}}\n{\"user\":{\"id\":\"ada\"}}\n");
    let import = ["import", "users", "--type", "user", "--key-field", "user.id", "--ttl", "1h", "--priority", "-2"];
    server.json(&import);
    assert_eq!(server.json(&[&import[..], &["--on-conflict", "keep"]].concat()), json!({"count": 0, "kept": 2}));
    server.run(&[&import[..], &["--on-conflict", "error"]].concat()).refused(3, "line 1");
    let users = server.list("user");
    assert_eq!(users.iter().map(|user| &user["key"]).collect::<Vec<_>>(), ["7", "ada"]);
    assert!(users.iter().all(|user| user["priority"] == -2 && user["expires_at"].is_string()));
}

#[test]
fn an_import_that_the_server_stops_says_how_far_it_got() {
    let server = Server::in_memory();
    server.json(&["settings", "max_entries=1500"]);
    let ended = server.feed(&["import", "-", "--type", "t"], numbered(0..2000));
    let written = server.count(&["t"]);
    assert!(ended.stderr.contains(&format!("line {}", written + 1)), "{ended:?}");
    ended.refused(3, &format!("only the first {written} of 2,000"));
}

#[test]
fn an_export_reads_back_whole() {
    let server = Server::in_memory();
    server.json(&["rule", "add", "echo", "job", "--write", r#"{"type":"log","data":{}}"#]);
    server.json(&["settings", "max_attempts=5"]);
    server.json(&["write", "job", DATA[0], "--key", "k", "--priority", "3", "--ttl", "1h", "--as", "app=a"]);
    let claim = server.text_of(&["claim", "job"], "claim");
    server.json(&["fail", &claim, "--error", "no", "--retry", "false"]);
    server.json(&["write", "job", DATA[2], "--delay", "1h", "--lane", "l", "--to", "app=b"]);
    server.fill("bulk", 1500);
    let exported = server.run(&["export"]).ok();
    assert_eq!(server.feed(&["import", "-", "--space", "copy"], &exported).json()["count"], 1506);
    let copied = server.run(&["export", "--space", "copy"]).ok();
    assert!(copied.contains(DATA[0]));
    let without_ids = |text: &str| -> Vec<Value> {
        let mut entries: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        entries.iter_mut().for_each(|entry| entry["id"] = Value::Null);
        entries
    };
    let (exported, copied) = (without_ids(&exported), without_ids(&copied));
    assert_eq!(exported.len(), copied.len());
    exported.iter().zip(&copied).for_each(|(original, copy)| assert_eq!(original, copy));
}

#[test]
fn entries_that_are_older_than_the_configuration_are_imported_as_they_were() {
    let server = Server::in_memory();
    server.json(&["settings", "max_attempts=3"]);
    server.json(&["type", "add", "job", "{}"]);
    server.fill("job", 1500);
    server.json(&["settings", "default_ttl=1h", "max_entries=10"]);
    server.json(&["type", "add", "job", "missing=1"]);
    server.json(&["settings", "default_ttl=1h", "--space", "copy"]);
    let exported = server.run(&["export"]).ok();
    assert_eq!(server.feed(&["import", "-", "--space", "copy"], &exported).json()["count"], 1502);
    assert!(!server.run(&["export", "--space", "copy"]).ok().contains("expires_at"));
}

#[test]
fn a_bad_key_late_in_a_file_stops_all_of_it() {
    let server = Server::in_memory();
    let file = numbered(10_000..11_500) + "{\"n\":\"\"}\n";
    server.feed(&["import", "-", "--type", "job", "--key-field", "n"], file).refused(2, "line 1501");
    assert_eq!(server.count(&[]), 0);
}
