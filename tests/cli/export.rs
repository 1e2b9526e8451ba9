use serde_json::json;

use crate::harness::{Running, Server};
use crate::import::stored;

#[test]
fn a_table_has_a_column_for_every_field_and_no_cell_that_would_run() {
    let server = Server::in_memory();
    server.json(&["write", "job", r#"{"name":"=1+1","size":{"w":-3,"h":1.50},"tags":["a","b"]}"#, "--key", "@k"]);
    server.json(&["write", "job", r#"{"name":"a, \"b\"\nc","+new":true,"size":{"w":null}}"#]);
    let table = "entry.key,name,size.w,size.h,tags,'+new\n'@k,'=1+1,-3,1.50,\"[\"\"a\"\",\"\"b\"\"]\",\n\
        ,\"a, \"\"b\"\"\nc\",,,,true\n";
    assert_eq!(server.run(&["export", "--format", "csv", "--with", "key"]).ok(), table);
    server.json(&["write", "point", "[1,2]"]);
    assert_eq!(server.run(&["export", "point", "--format", "tsv"]).ok(), "column1\tcolumn2\n1\t2\n");
    assert!(server.run(&["export", "--format", "csv"]).ok().starts_with("entry.type,name,"));
    server.json(&["write", "clash", r#"{"a.b":1,"a":{"b":2}}"#]);
    server.run(&["export", "clash", "--format", "csv"]).refused(2, "two fields");
}

#[test]
fn texts_come_back_from_a_table_as_they_were() {
    let server = Server::in_memory();
    let texts = ["=A1", "-2+3", "+x", "@y", "\t=1", "  =1", "'=z", "'tis", " padded ", "\"q\"", "a;b", "\r\n", "é"];
    let data: Vec<_> = texts.iter().zip(0..).map(|(text, n)| json!({"n": n, "text": text}).to_string()).collect();
    for format in ["csv", "tsv"] {
        server.feed(&["import", "-", "--type", "t"], data.join("\n")).ok();
        let table = server.run(&["export", "t", "--format", format]).ok();
        server.json(&["purge", "t"]);
        server.feed(&["import", "-", "--type", "t"], table).ok();
        assert_eq!(stored(&server), data);
        server.json(&["purge", "t"]);
    }
}

#[test]
fn an_export_that_could_not_hold_the_configuration_is_refused() {
    let mut server = Server::in_memory();
    let tokens = server.path("tokens").display().to_string();
    let token = |name, rights| server.run(&["token", "add", name, "--file", &tokens, "--allow", rights]).ok();
    let (admin, reader) = (token("admin", "admin"), token("reader", "read"));
    server.kill();
    let guarded = Server::with(&["--memory", "--auth", &tokens]);
    let run = |token: &str, words: &[&str]| Running::start(guarded.command(words).env("TUPLED_TOKEN", token.trim()));
    run(&admin, &["write", "job", "n=1"]).finish().ok();
    run(&admin, &["settings", "max_attempts=2"]).finish().ok();
    run(&reader, &["export"]).finish().refused(5, "tupled export '*'");
    assert_eq!(run(&reader, &["export", "*"]).finish().lines().len(), 1);
    assert_eq!(run(&reader, &["export", "--format", "csv"]).finish().ok(), "n\n1\n");
    assert_eq!(run(&admin, &["export"]).finish().lines().len(), 2);
}

#[test]
fn a_whole_entry_may_have_what_the_server_shows_and_nothing_else() {
    let server = Server::in_memory();
    for (extra, words) in [(r#""ttl":"1h""#, r#"no member "ttl""#), (r#""graph":"urn:g""#, "both")] {
        let file = format!("{{\"type\":\"job\",\"data\":{{}}}}\n{{\"type\":\"job\",\"data\":{{}},{extra}}}");
        server.feed(&["import", "-"], file).refused(2, words);
    }
    assert_eq!(server.count(&[]), 0);
    server.json(&["write", "job", "{}", "--key", "k", "--lane", "l", "--ttl", "1h", "--max-attempts", "3"]);
    let claimed = server.run(&["claim", "job", "--as", "app=a"]).ok();
    server.feed(&["import", "-", "--space", "a"], claimed).ok();
    server.feed(&["import", "-", "--space", "b"], server.run(&["export"]).ok()).ok();
}
