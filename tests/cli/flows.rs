//! Jobs through `export` and `import`.

use serde_json::{Value, json};
use tupled_model::token::Id;

use crate::harness::{Server, wait_until};

/// Runs a command in the space that is imported into.
fn copy(server: &Server, words: &[&str]) -> Value {
    server.json(&[words, &["--space", "copy"]].concat())
}

fn finish(server: &Server, space: &str, types: &str, result: &str) {
    let claim = server.text_of(&["claim", types, "--space", space], "claim");
    server.json(&["ack", &claim, "--result", result, "--space", space]);
}

#[test]
fn a_flow_goes_on_in_the_copy_whatever_the_order_and_distance_of_its_needs() {
    let server = Server::in_memory();
    let write = |words: &[&str]| server.text_of(&[&["write"], words, &["--record-ttl", "1h"]].concat(), "id");
    server.save("in", [0, 255]);
    let (done, early) = (write(&["done", "{}", "--key", "k"]), write(&["early", "{}"]));
    finish(&server, "main", "done", "1");
    let report = write(&["report", "{}", "--body", "@in", "--meta", "trace=7", "--time-limit", "1m"]);
    write(&["last", "{}", "--needs", &report]);
    server.fill("filler", 1100);
    let late = write(&["late", "{}"]);
    server.json(&["update", &report, "--needs", &format!("{late},{done},{early}")]);
    write(&["done", "{}", "--key", "k"]);
    server.json(&["limit", "add", "one", "report", "--running", "1"]);
    server.json(&["schedule", "add", "leap", "job", "--cron", "0 0 29 2 *"]);

    server.save("all.jsonl", server.run(&["export"]).ok());
    copy(&server, &["write", "other", "{}"]);
    assert_eq!(copy(&server, &["import", "all.jsonl"])["count"], 1108);
    assert_eq!(copy(&server, &["count", "*", "--state", "blocked"])["count"], 2);
    assert_eq!(copy(&server, &["limit", "list"])["data"]["running"], 1);
    assert_eq!(copy(&server, &["schedule", "list"])["key"], "leap");
    let record = copy(&server, &["list", "done", "--state", "done"]);
    assert_eq!((&record["result"], &copy(&server, &["list", "done"])["key"]), (&json!(1), &json!("k")));

    finish(&server, "copy", "late", "3");
    finish(&server, "copy", "early", "2");
    let report = copy(&server, &["claim", "report"]);
    let results: Vec<_> = report["inputs"].as_array().unwrap().iter().map(|input| &input["result"]).collect();
    assert_eq!((json!(results), &report["needs"][1]), (json!([3, 1, 2]), &record["id"]));
    assert_eq!(json!([report["body"], report["meta"], report["time_limit"]]), json!(["AP8=", {"trace": 7}, "1m"]));
    copy(&server, &["ack", report["claim"].as_str().unwrap()]);
    copy(&server, &["claim", "last", "--wait", "60s"]);
}

#[test]
fn a_finished_need_is_never_mistaken_for_a_live_one_that_got_its_id() {
    let server = Server::in_memory();
    let Id(last) = Id::parse(&server.text_of(&["write", "marker", "{}"], "id"));
    let id = |n| Id(last + n).to_string();
    let finished: Vec<_> = (1..9).map(|n| json!({"id": id(n), "state": "done", "result": n})).collect();
    let whole = json!({"type": "whole", "data": {}, "needs": Vec::from_iter((1..=9).map(id)), "inputs": finished});
    server.feed(&["import", "-"], format!("{}\n{whole}", json!({"id": id(9), "type": "part", "data": {}}))).ok();
    assert!(Id::parse(&server.text_of(&["list", "part"], "id")) < Id(last + 9), "it has the id of a finished need");
    assert_eq!(server.json(&["list", "whole"])["state"], "blocked");
    finish(&server, "main", "part", "9");
    let inputs = server.json(&["claim", "whole"])["inputs"].clone();
    assert!(inputs.as_array().unwrap().iter().map(|input| input["result"].as_u64().unwrap()).eq(1..=9), "{inputs}");
}

#[test]
fn a_flow_that_cannot_be_rebuilt_is_refused_before_anything_is_written() {
    let server = Server::in_memory();
    let entry =
        |id: &str, needs: &[&str]| format!("{}\n", json!({"id": id, "type": "job", "data": {}, "needs": needs}));
    for (rest, words) in [
        (entry("e2", &["e9"]), "line 2: it needs e9, which is not in the file"),
        (entry("e2", &["e3"]) + &entry("e3", &["e2"]), "line 2: its needs lead into a cycle"),
        (entry("e1", &[]) + &entry("e3", &["e1"]), "line 3: it needs e1, and several"),
        (entry("e2", &["first"]), "line 2: needs must be a list of ids"),
    ] {
        server.feed(&["import", "-"], entry("e1", &[]) + &rest).refused(2, words);
    }
    assert_eq!(server.count(&["job"]), 0);
}

#[test]
fn the_dependant_of_an_entry_that_has_expired_in_the_file_dies() {
    let server = Server::in_memory();
    let times = r#""written_at":"2001-01-01T00:00:00Z","expires_at":"2001-01-02T00:00:00Z""#;
    let file =
        format!(r#"{{"id":"e1","type":"part","data":{{}},{times}}} {{"type":"whole","data":{{}},"needs":["e1"]}}"#);
    assert_eq!(server.feed(&["import", "-"], file).json(), json!({"count": 1, "expired": 1}));
    wait_until("it dies", || server.count(&["whole", "--state", "dead"]) == 1);
}

#[test]
fn an_import_of_plain_data_takes_the_options_of_a_job() {
    let server = Server::in_memory();
    let first = server.text_of(&["write", "first", "{}", "--record-ttl", "1h"], "id");
    server.feed(&["import", "-", "--type", "job", "--needs", &first, "--record-ttl", "1h", "--meta", "a=1"], "{}").ok();
    let job = server.json(&["list", "job"]);
    assert_eq!(json!([job["state"], job["record_ttl"], job["meta"]]), json!(["blocked", "1h", {"a": 1}]));
}
