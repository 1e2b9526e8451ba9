use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::harness::{Running, Server, wait_until};

struct Agent {
    process: Running,
    replies: Lines<BufReader<ChildStdout>>,
    sent: u64,
}

impl Agent {
    fn start(server: &Server) -> Agent {
        Agent::with(server, &[])
    }

    fn with(server: &Server, arguments: &[&str]) -> Agent {
        let mut process = Running::start(server.command(&["mcp"]).args(arguments).stdin(Stdio::piped()));
        let replies = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut agent = Agent { process, replies, sent: 0 };
        let hello = r#"{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}"#;
        agent.send("initialize", hello);
        assert_eq!(agent.reply()["result"]["serverInfo"]["name"], "tupled");
        agent.line(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        agent
    }

    fn line(&mut self, line: &str) {
        writeln!(self.process.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn send(&mut self, method: &str, params: &str) {
        self.sent += 1;
        self.line(&format!(r#"{{"jsonrpc":"2.0","id":{},"method":"{method}","params":{params}}}"#, self.sent));
    }

    fn reply(&mut self) -> Value {
        let mut replies = self.replies.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == self.sent).unwrap()
    }

    fn call(&mut self, tool: &str, arguments: impl std::fmt::Display) -> Result<String, String> {
        self.send("tools/call", &format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#));
        let result = self.reply()["result"].take();
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    fn json(&mut self, tool: &str, arguments: Value) -> Value {
        serde_json::from_str(&self.call(tool, arguments).unwrap()).unwrap()
    }
}

#[test]
fn an_agent_lists_the_tools_then_writes_claims_and_acks_a_task() {
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    agent.send("tools/list", "{}");
    let tools = agent.reply()["result"]["tools"].take();
    let names: Vec<_> = tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    assert_eq!(
        names.join(" "),
        "whoami inbox write read take claim ack renew release fail retry show outcome update delete list count explain query"
    );
    assert_eq!(tools[2]["inputSchema"]["required"], json!(["type", "data"]));
    let id = agent.json("write", json!({"type": "task.review", "data": {"pr": 7}}))["id"].take();
    let task = agent.json("claim", json!({"type": "task", "pattern": r#"{"pr":7}"#, "wait": "1s"}));
    assert_eq!(task["id"], id);
    assert_eq!(agent.json("claim", json!({"type": "task"}))["no_match"], true);
    let acked = agent.json("ack", json!({"claim": task["claim"], "write": [{"type": "done", "data": {"ok": true}}]}));
    assert_eq!(server.json(&["list", "task,done"])["id"], acked["written"][0]["id"]);
}

#[test]
fn numbers_and_key_order_pass_through_exactly() {
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    let data = r#"{"z":123456789012345678901234567890,"a":1.10,"e":1e400}"#;
    agent.call("write", format!(r#"{{"type":"n","data":{data}}}"#)).unwrap();
    let neighbour = agent.call("read", r#"{"type":"n","pattern":{"z":123456789012345678901234567891}}"#).unwrap();
    assert!(neighbour.contains("no_match"));
    assert!(agent.call("take", r#"{"type":"n"}"#).unwrap().contains(data));
}

#[test]
fn errors_say_how_to_mend_the_call() {
    let mut server = Server::in_memory();
    let mut agent = Agent::start(&server);
    let cases = [
        ("write", r#"{"type":"t"}"#, "needs the argument data"),
        ("write", r#"{"type":"t","data":"hello"}"#, "must be a JSON object"),
        ("write", r#"{"type":"t","data":{"a":1,"a":2}}"#, "twice"),
        ("claim", r#"{"type":"t","patern":{}}"#, "did you mean pattern?"),
        ("claim", r#"{"type":"t","wait":5}"#, "write 5s"),
        ("count", "null", "needs the argument type"),
    ];
    for (tool, arguments, words) in cases {
        let message = agent.call(tool, arguments).unwrap_err();
        assert!(message.contains(words), "{message}");
    }
    server.kill();
    assert!(Agent::start(&server).call("count", r#"{"type":"*"}"#).unwrap_err().contains("tupled serve"));
}

#[test]
fn the_configuration_is_out_of_reach() {
    let server = Server::in_memory();
    let id = server.text_of(&["type", "add", "job", "n=1"], "id");
    let mut agent = Agent::start(&server);
    let cases = [
        ("write", json!({"type": "sys.space", "key": "settings", "data": {}})),
        ("take", json!({"type": "job,=sys.type"})),
        ("update", json!({"id": id, "patch": {"pattern": null}})),
        ("delete", json!({"id": id})),
        ("ack", json!({"claim": "c", "write": [{"type": "sys.rule", "data": {}}]})),
    ];
    for (tool, arguments) in cases {
        assert!(agent.call(tool, arguments).unwrap_err().starts_with("NOPERM"), "{tool}");
    }
    agent.send("tools/call", r#"{"name":"drop"}"#);
    assert!(agent.reply()["error"]["message"].as_str().unwrap().contains("the tools are whoami"));
    assert_eq!(server.count(&["sys"]), 1);
}

#[test]
fn replies_are_small_and_long_data_can_be_read_in_parts() {
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    let data = json!({"text": "é".repeat(20_000)});
    let id = agent.json("write", json!({"type": "doc", "data": data}))["id"].take();
    server.fill("doc", 200);
    assert!(agent.call("list", json!({"type": "doc"})).unwrap().len() < 3000);
    assert_eq!(agent.json("list", json!({"type": "doc", "limit": 5000}))["entries"].as_array().unwrap().len(), 50);
    assert_eq!(agent.json("count", json!({"type": "doc", "by": "data.n"}))["groups_left_out"], 151);
    let (mut whole, mut offset) = (String::new(), json!(0));
    while !offset.is_null() {
        let mut part = agent.json("show", json!({"id": id, "offset": offset}));
        whole += part["data_part"].as_str().unwrap();
        offset = part["next_offset"].take();
    }
    assert_eq!(whole, data.to_string());
    assert_eq!(agent.json("take", json!({"type": "doc"}))["data"], data);
}

#[test]
fn a_wait_ends_when_it_is_cancelled_or_the_agent_leaves() {
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    let take = r#"{"name":"take","arguments":{"type":"job","wait":"forever"}}"#;
    agent.send("tools/call", take);
    server.await_waiters(1);
    agent.line(r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}"#);
    server.await_waiters(0);
    server.fill("job", 1);
    assert_eq!(agent.json("take", json!({"type": "job"}))["data"]["n"], 0);
    agent.send("tools/call", take);
    server.await_waiters(1);
    agent.process.stdin = None;
    agent.process.finish().ok();
    server.await_waiters(0);
}

#[test]
fn a_cancellation_that_crosses_its_reply_puts_the_entry_back() {
    let server = Server::in_memory();
    server.fill("job", 2);
    let before = server.list("job");
    let mut agent = Agent::with(&server, &["--name", "ada"]);
    let cancel = |agent: &Agent| json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": agent.sent}});
    for tool in ["take", "claim"] {
        assert_eq!(agent.json(tool, json!({"type": "job"}))["data"]["n"], 0);
        agent.line(&cancel(&agent).to_string());
        wait_until("it is back", || server.list("job") == before);
    }
    let read = json!({"type": "job", "reader": "ada"});
    assert_eq!(agent.json("read", read.clone())["data"]["n"], 0);
    agent.line(&cancel(&agent).to_string());
    agent.process.stdin = None;
    agent.process.finish().ok();
    assert_eq!(Agent::with(&server, &["--name", "ada"]).json("read", read)["data"]["n"], 0);
}

#[test]
fn a_take_whose_host_has_stopped_reading_loses_nothing() {
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    agent.send("tools/call", r#"{"name":"take","arguments":{"type":"job","wait":"30s"}}"#);
    server.await_waiters(1);
    drop(agent.replies);
    server.fill("job", 1);
    agent.process.stdin = None;
    agent.process.finish();
    assert_eq!(server.count(&["job"]), 1);
}

#[test]
fn every_schema_has_one_plain_type_and_write_is_marked_as_replacing() {
    fn check(schema: &Value) {
        assert!(schema["type"].is_string() && schema["anyOf"].is_null(), "{schema}");
        schema["properties"].as_object().into_iter().flat_map(|properties| properties.values()).for_each(check);
        schema.get("items").map(check);
    }
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    agent.send("tools/list", "{}");
    let tools = agent.reply()["result"]["tools"].take();
    tools.as_array().unwrap().iter().for_each(|tool| check(&tool["inputSchema"]));
    assert_eq!((&tools[2]["name"], &tools[2]["annotations"]["destructiveHint"]), (&json!("write"), &json!(true)));
    agent.json("write", json!({"type": "point", "data": [3, 4]}));
}

#[test]
fn arguments_of_every_type_may_come_as_strings() {
    let server = Server::in_memory();
    server.fill("task", 3);
    let mut agent = Agent::start(&server);
    for limit in [json!("2"), json!(2.0)] {
        assert_eq!(agent.json("list", json!({"type": "task", "limit": limit}))["entries"].as_array().unwrap().len(), 2);
    }
    agent.json("write", json!({"type": "task", "data": r#"{"n":9}"#, "priority": "5", "key": 7, "ttl": "null"}));
    let task = agent.json("claim", json!({"type": "task"}));
    assert_eq!((&task["priority"], &task["key"]), (&json!(5), &json!("7")));
    assert_eq!(agent.json("show", json!({"id": task["id"], "offset": "5"}))["data_part"], "9}");
    assert_eq!(agent.json("fail", json!({"claim": task["claim"], "retry": "False"}))["state"], "dead");
    let claim = agent.json("claim", json!({"type": "task"}))["claim"].take();
    agent.json("ack", json!({"claim": claim, "write": json!([{"type": "done", "data": r#"{"ok":1}"#}]).to_string()}));
    assert_eq!(server.json(&["list", "done"])["data"], json!({"ok": 1}));
    assert!(agent.call("list", json!({"type": "task", "limit": "two"})).unwrap_err().contains("whole number"));
}

#[test]
fn empty_arguments_are_not_given_but_a_lone_empty_selector_hands_out_nothing() {
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    for empty in [json!(""), json!(null)] {
        let call = |given: Value, names: &[&str]| {
            names.iter().fold(given, |mut all, name| {
                all[*name] = empty.clone();
                all
            })
        };
        let write =
            call(json!({"type": "task", "data": {}}), &["key", "on_conflict", "priority", "delay", "ttl", "to"]);
        (0..3).for_each(|_| drop(agent.json("write", write.clone())));
        let page = agent.json("list", call(json!({"type": "task"}), &["pattern", "state", "limit", "after"]));
        assert_eq!(page["entries"].as_array().unwrap().len(), 3);
        for (tool, selector) in [("take", "key"), ("take", "id"), ("take", "pattern"), ("claim", "key")] {
            let refusal = agent.call(tool, call(json!({"type": "task"}), &[selector])).unwrap_err();
            assert!(refusal.contains(&format!("{selector} is empty")), "{refusal}");
        }
        assert!(agent.call("delete", call(json!({}), &["id"])).unwrap_err().contains("needs the argument id"));
        assert_eq!(server.count(&["task", "--state", "ready"]), 3);

        agent.json("take", call(json!({"type": "task", "pattern": {}}), &["key"]));
        let last = &page["entries"][2]["id"];
        assert_eq!(&agent.json("take", call(json!({"type": "task", "id": last}), &["key", "pattern"]))["id"], last);
        let task =
            agent.json("claim", call(json!({"type": "task"}), &["pattern", "wait", "lease", "id", "key", "order"]));
        agent.json("ack", call(json!({"claim": task["claim"]}), &["write"]));
        assert_eq!(server.count(&["task"]), 0);
    }
}

#[test]
fn a_pattern_that_holds_an_argument_or_a_comparison_as_text_is_told_the_mend() {
    let server = Server::in_memory();
    server.fill("job", 1);
    let mut agent = Agent::start(&server);
    let cases = [
        ("take", json!({"wait": "2s"}), "the argument wait"),
        ("count", json!({"state": "ready"}), "the argument state"),
        ("list", json!({"size": {"w": ">=.5"}}), r#""w":{"$gte":0.5}"#),
    ];
    for (tool, pattern, words) in cases {
        let refusal = agent.call(tool, json!({"type": "job", "pattern": pattern})).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    assert_eq!(agent.json("count", json!({"type": "job", "pattern": {"w": {"$eq": ">5"}}}))["count"], 0);
}

#[test]
fn a_holder_updates_with_its_claim_and_is_told_when_its_entry_will_run_again() {
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    let write = json!({"type": "task", "key": "k", "data": {}, "on_conflict": "replace"});
    agent.json("write", write.clone());
    let task = agent.json("claim", json!({"type": "task"}));
    agent.json("update", json!({"id": task["id"], "claim": task["claim"], "patch": {"note": 1}}));
    agent.json("write", write);
    let acked = agent.json("ack", json!({"claim": task["claim"], "write": [{"type": "done", "data": {}}]}));
    assert_eq!(acked["again"], true);
}

#[test]
fn an_agent_chains_tasks_and_gets_their_results() {
    let server = Server::in_memory();
    let mut agent = Agent::start(&server);
    let id = agent.json("write", json!({"type": "draft", "data": {}, "record_ttl": "1h"}))["id"].take();
    agent.json("write", json!({"type": "review", "data": {}, "needs": id}));
    assert_eq!(agent.json("outcome", json!({"id": id}))["no_match"], true);
    let claim = agent.json("claim", json!({"type": "draft"}))["claim"].take();
    agent.json("renew", json!({"claim": claim, "progress": "half way"}));
    agent.json("ack", json!({"claim": claim, "result": r#"{"words":9}"#, "write": [{"type": "note", "data": {}}]}));
    let record = agent.json("outcome", json!({"id": id}));
    assert_eq!(json!([record["result"], record["progress"]]), json!([{"words": 9}, "half way"]));
    assert_eq!(agent.json("claim", json!({"type": "review", "wait": "30s"}))["inputs"][0]["result"]["words"], 9);
}

#[test]
fn an_agent_overwrites_no_task_unless_it_says_so() {
    let server = Server::in_memory();
    let (mut ada, mut bo) = (Agent::start(&server), Agent::start(&server));
    let task = |by: &str, on_conflict: &str| json!({"type": "task", "key": "k", "data": {"by": by}, "on_conflict": on_conflict});
    ada.json("write", task("ada", ""));
    assert!(bo.call("write", task("bo", "")).unwrap_err().starts_with("CONFLICT"));
    assert_eq!(bo.json("write", task("bo", "keep"))["kept"], true);
    bo.json("write", json!({"type": "chore", "data": {}, "on_conflict": "error"}));
    let claim = bo.json("claim", json!({"type": "chore"}))["claim"].take();
    assert!(bo.call("ack", json!({"claim": claim, "write": [task("bo", "")]})).unwrap_err().starts_with("CONFLICT"));
    assert_eq!((&server.json(&["list", "task"])["data"]["by"], server.count(&["chore"])), (&json!("ada"), 1));
}

#[test]
fn an_agent_is_told_what_is_in_the_way_and_retries_what_is_dead() {
    let server = Server::in_memory();
    server.run(&["limit", "add", "files", "task", "--by", "data.files", "--running", "1"]).ok();
    let (mut ada, mut bo) = (Agent::with(&server, &["--name", "ada"]), Agent::start(&server));
    let ids = [0, 1].map(|_| ada.json("write", json!({"type": "task", "data": {"files": ["a.rs"]}}))["id"].take());
    let claim = ada.json("claim", json!({"type": "task"}))["claim"].take();
    let told = bo.json("explain", json!({"type": "task", "id": ids[1]}));
    assert!(told["available"] == 0 && told["in_the_way"].to_string().contains("ada"), "{told}");

    bo.json("update", json!({"id": ids[1], "needs": [ids[0]]}));
    ada.json("fail", json!({"claim": claim, "retry": false}));
    assert!(bo.call("retry", json!({"type": "task", "id": ""})).unwrap_err().contains("id is empty"));
    assert_eq!(bo.json("retry", json!({"type": "task", "id": ids[0]}))["count"], 1);
    wait_until("it is blocked again", || server.count(&["task", "--state", "blocked"]) == 1);
}

#[test]
fn an_agent_with_a_new_name_finds_the_claims_of_its_old_one_once_that_has_left() {
    let server = Server::in_memory();
    server.fill("task", 1);
    let (mut old, mut new) = (Agent::start(&server), Agent::start(&server));
    let task = old.json("claim", json!({"type": "task"}));
    let was = json!({"was": old.json("whoami", json!({}))["name"]});
    assert!(new.call("whoami", &was).unwrap_err().contains("still on the board"));
    old.process.stdin = None;
    old.process.finish().ok();
    wait_until("it has left", || server.count(&["agent"]) == 1);
    assert_eq!(new.json("whoami", was)["claims"][0]["claim"], task["claim"]);
}

#[test]
fn an_idle_agent_stays_present_and_a_name_is_an_address() {
    let server = Server::in_memory();
    let mut ada = Agent::with(&server, &["--as", "instance=ada"]);
    let first = server.json(&["read", "agent", "--key", "ada"]);
    assert!(first["expires_at"].is_string());
    wait_until("it is renewed", || server.json(&["read", "agent"])["expires_at"] != first["expires_at"]);
    ada.json("write", json!({"type": "message", "data": {}, "to": "ada"}));
    assert_eq!(ada.json("inbox", json!({}))["to"], json!({"instance": "ada"}));
    server.run(&["mcp", "--name", ""]).refused(2, "is not a name");
}
