//! Every operation and route, with no token, a wrong one and narrow ones.
//!
//! All that is called `secret`, and all that holds `HIDDEN`, is out of the narrow tokens' reach.

use serde_json::{Value, json};
use tupled_model::access::Right::{self, Admin, Read, Take, Write};
use tupled_model::call::Call;
use tupled_model::operation::{OPERATIONS, Op};

use crate::client::{Peer, assert_contains, encode, parse};
use crate::harness::{Running, TokenFile, bearer, start_with};

struct Scene {
    server: Running,
    admin: String,
    /// May read, write and take `job` in `main`.
    narrow: String,
    /// Each has only the one right, on `job` in `main`.
    only: Vec<(Right, String)>,
    secret: Value,
    secret_claim: Value,
    secret_txn: Value,
    _waiters: [Peer; 2],
    _file: TokenFile,
}

#[derive(Clone, Copy, Debug)]
enum Via {
    Resp,
    Http,
}

impl Scene {
    fn new() -> Scene {
        let file = TokenFile::new();
        let admin = file.add("admin", &[Admin], &[], &[]);
        let narrow = file.add("narrow", &[Read, Write, Take], &["mai?"], &["job"]);
        let only =
            [Read, Write, Take].map(|right| (right, file.add(right.name(), &[right], &["main"], &["job"]))).into();
        let server = start_with(file.config());
        let mut owner = server.login(&admin);
        let secret =
            owner.json(r#"WRITE main secret {"n":1,"text":"HIDDEN"} key shared body HIDDEN record_ttl 1h"#)["id"]
                .clone();
        owner.json(r#"WRITE main secret.held {"text":"HIDDEN"}"#);
        owner.json(r#"WRITE main jobs {"text":"HIDDEN"}"#);
        owner.json(r#"WRITE secret job {"text":"HIDDEN"}"#);
        owner.json(r#"WRITE main sys.type {"pattern":{"text":"HIDDEN"}} key secret.declared"#);
        let secret_claim = owner.json("CLAIM main secret.held {} lease 1h")["claim"].clone();
        let secret_txn = owner.json("BEGIN main lease 1h")["txn"].clone();
        owner.json(&format!(r#"WRITE main secret {{"text":"HIDDEN"}} txn {}"#, secret_txn.as_str().unwrap()));
        let steps = r#"[{"op":"read","type":"job"},{"op":"take","type":"secret","pattern":{"text":"HIDDEN2"}}]"#;
        let waits = [r#"TAKE main secret {"text":"HIDDEN2"}"#.to_owned(), format!("ATOMIC main {steps}")];
        let _waiters = waits.map(|wait| {
            let mut waiter = server.login(&admin);
            waiter.send(&[&format!("{wait} wait forever")]);
            waiter
        });
        server.await_waiters(2);
        Scene { server, admin, narrow, only, secret, secret_claim, secret_txn, _waiters, _file: file }
    }

    /// The result, `null` for no match, or the error's code. Whatever it is, it must show nothing hidden.
    fn run(&self, via: Via, token: Option<&str>, op: Op, space: &str, options: &Value) -> Value {
        let (result, text) = match via {
            Via::Resp => {
                let mut client = self.server.connect();
                token.map(|token| client.ask(&format!("AUTH {token}")));
                let call = Call::from_json(op, space, options.to_string().as_bytes()).unwrap();
                client.send_raw(encode(&call.words().map(|word| str::from_utf8(word).unwrap()).collect::<Vec<_>>()));
                let text = client.reply();
                let code = text.strip_prefix('-').map(|error| json!(error.split(' ').next()));
                (code.unwrap_or_else(|| parse(&text.replace("$-1", "null"))), text)
            }
            Via::Http => {
                let line = format!("POST /v1/spaces/{space}/{}", op.name());
                let response = self.server.http(&line, token.map(bearer).as_deref().as_slice(), &options.to_string());
                let result = match response.status {
                    200 => response.json(),
                    204 => Value::Null,
                    _ => response.json()["error"]["code"].clone(),
                };
                (result, response.text())
            }
        };
        if token != Some(&self.admin) {
            let is_quoting = options.to_string().contains("secret") || space == "secret";
            assert!(!text.contains("HIDDEN") && (is_quoting || !text.contains("secret")), "{op:?} {options}: {text}");
        }
        result
    }

    fn as_narrow(&self, via: Via, op: Op, options: Value) -> Value {
        self.run(via, Some(&self.narrow), op, "main", &options)
    }

    /// Options with which an operation would work for an admin, on entries of the type `job`.
    fn sample(&self, op: Op) -> Value {
        let own = |op, options| self.run(Via::Http, Some(&self.admin), op, "main", &options);
        let id = own(Op::Write, json!({"type": "job", "data": {"n": 2}, "record_ttl": "1h"}))["id"].clone();
        match op {
            Op::Write => json!({"type": "job", "data": {}}),
            Op::Ack | Op::Renew | Op::Release | Op::Fail => {
                json!({"claim": own(Op::Claim, json!({"type": "job"}))["claim"]})
            }
            Op::Show | Op::Outcome | Op::Delete => json!({"id": id}),
            Op::Update => json!({"id": id, "patch": {"n": 3}}),
            Op::Atomic => json!({"steps": [{"op": "write", "type": "job", "data": {}}]}),
            Op::Commit | Op::Abort => json!({"txn": self.secret_txn}),
            Op::Cancel => json!({"request_id": "unknown"}),
            Op::Query => json!({"sparql": "ASK {}"}),
            _ if op.describe().arguments.is_empty() => json!({}),
            _ => json!({"type": "job"}),
        }
    }

    /// All that the narrow tokens must not be able to change.
    fn hidden_state(&self) -> [Value; 3] {
        ["list main secret,jobs,sys {}", "list secret * {}", "waiters main"].map(|command| self.server.inspect(command))
    }
}

#[test]
fn no_operation_runs_without_a_known_token_or_outside_the_tokens_spaces() {
    let scene = Scene::new();
    let before = scene.hidden_state();
    for (operation, via) in OPERATIONS.iter().flat_map(|operation| [(operation, Via::Resp), (operation, Via::Http)]) {
        let (op, options) = (operation.op, scene.sample(operation.op));
        for token in [None, Some("wrong"), Some(&scene.admin[..scene.admin.len() - 1])] {
            assert_eq!(scene.run(via, token, op, "main", &options), "NOAUTH", "{op:?} {via:?}");
        }
        if op.has_space() {
            assert_eq!(scene.run(via, Some(&scene.narrow), op, "secret", &options), "NOPERM", "{op:?} {via:?}");
        }
    }
    assert_eq!(scene.hidden_state(), before);
}

#[test]
fn no_route_but_the_public_ones_answers_without_a_known_token() {
    let scene = Scene::new();
    let document = scene.server.http("GET /openapi.json", &[&bearer(&scene.admin)], "").json();
    let mut lines = vec!["GET /openapi.json".to_owned(), "GET /nowhere".into(), "PUT /v1/spaces".into()];
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.replace("{space}", "main").replace("{id}", scene.secret.as_str().unwrap());
        lines.extend(methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let (before, basic) = (scene.hidden_state(), format!("Authorization: Basic {}", scene.admin));
    for line in &lines {
        for headers in [&[][..], &["Authorization: Bearer wrong"], &[&basic]] {
            let response = scene.server.http(line, headers, "{}");
            match line.as_str() {
                "GET /healthz" | "GET /readyz" => assert_eq!(response.text(), r#"{"ok":true}"#),
                "POST /a/main/{code}" => response.assert_refused(404, "NOTFOUND"),
                _ => response.assert_refused(401, "NOAUTH"),
            }
        }
        let narrow = scene.server.http(line, &[&bearer(&scene.narrow)], "{}");
        assert!(!narrow.text().contains("HIDDEN") && !narrow.text().contains("secret"), "{line}: {}", narrow.text());
        // This server has no links, graphs or importer, so a whole one is asked about their routes.
        if line.contains("/spaces/main/")
            && !["/links", "/sparql", "/graphs", "/import"].iter().any(|route| line.contains(route))
        {
            let elsewhere = scene.server.http(&line.replace("/main/", "/secret/"), &[&bearer(&scene.narrow)], "{}");
            assert!([400, 403].contains(&elsewhere.status), "{line}: {}", elsewhere.text());
        }
    }
    scene.server.http("GET /v1/backup", &[&bearer(&scene.narrow)], "").assert_refused(403, "NOPERM");
    scene.server.inspect("write main job {}");
    let metrics = scene.server.http("GET /metrics", &[&bearer(&scene.narrow)], "").text();
    assert!(metrics.contains(r#"space="main""#) && !metrics.contains("tupled_requests"), "{metrics}");
    assert_eq!(scene.hidden_state(), before);
}

#[test]
fn each_operation_needs_its_own_right() {
    use Op::*;
    let scene = Scene::new();
    for (needed, ops) in [
        (Right::Read, &[Read, Show, Outcome, List, Count, Follow, Explain, Waiters, Stats][..]),
        (Right::Write, &[Write, Update, Atomic]),
        (Right::Take, &[Take, Claim, Ack, Renew, Release, Fail, Delete, Purge, Retry]),
        (Right::Admin, &[Transactions, Drop]),
    ] {
        for (&op, via) in ops.iter().flat_map(|op| [(op, Via::Resp), (op, Via::Http)]) {
            for (right, token) in &scene.only {
                let result = scene.run(via, Some(token), op, "main", &scene.sample(op));
                let is_right = if *right == needed { !result.is_string() } else { result == "NOPERM" };
                assert!(is_right, "{op:?} by {via:?} with only {right:?} gave {result}");
            }
        }
    }
    assert_eq!(scene.as_narrow(Via::Resp, Take, json!({"type": "job", "scope": "all"})), "NOPERM");
}

#[test]
fn a_narrow_token_cannot_touch_another_type_alone_in_atomic_or_in_a_transaction() {
    let scene = Scene::new();
    let (before, id, claim) = (scene.hidden_state(), &scene.secret, &scene.secret_claim);
    let mut attempts = vec![
        (Op::Write, json!({"type": "secret", "data": {}})),
        (Op::Write, json!({"type": "secret", "data": {}, "key": "shared"})),
        (Op::Write, json!({"type": "secret", "data": {}, "key": "shared", "on_conflict": "keep"})),
        (Op::Write, json!({"type": "jobs", "data": {}})),
        (Op::Write, json!({"type": "sys.space", "data": {}, "key": "settings"})),
        (Op::Read, json!({"type": "sys.type"})),
        (Op::Show, json!({"id": id})),
        (Op::Update, json!({"id": id, "patch": {"n": 9}})),
        (Op::Update, json!({"id": id, "patch": {}, "if_version": 7})),
        (Op::Delete, json!({"id": id})),
    ];
    attempts.extend([Op::Ack, Op::Renew, Op::Release, Op::Fail].map(|op| (op, json!({"claim": claim}))));
    let templated = [Op::Read, Op::Take, Op::Claim, Op::List, Op::Count, Op::Purge, Op::Retry, Op::Follow, Op::Explain];
    attempts.extend(templated.map(|op| (op, json!({"type": "secret"}))));

    for (via, (op, options)) in attempts.iter().flat_map(|attempt| [(Via::Resp, attempt), (Via::Http, attempt)]) {
        let assert_refused = |op, options: Value| {
            let result = scene.as_narrow(via, op, options.clone());
            assert!(result == "NOPERM" || result == "NOTFOUND", "{op:?} {options} by {via:?} gave {result}");
        };
        let with = |name: &str, value: Value| {
            let mut options = options.clone();
            options[name] = value;
            options
        };
        assert_refused(*op, options.clone());
        if [Op::Read, Op::Take, Op::Claim, Op::Ack, Op::Write, Op::Update, Op::Delete].contains(op) {
            let steps = json!([{"op": "write", "type": "job.never", "data": {}}, with("op", json!(op.name()))]);
            assert_refused(Op::Atomic, json!({"steps": steps}));
            for mode in ["locking", "optimistic"].into_iter().filter(|_| *op != Op::Claim) {
                let txn = scene.as_narrow(via, Op::Begin, json!({"mode": mode}))["txn"].clone();
                assert_refused(*op, with("txn", txn.clone()));
                assert_refused(Op::Atomic, json!({"steps": steps, "txn": txn}));
                scene.as_narrow(via, Op::Commit, json!({"txn": txn}));
            }
        }
    }
    let absent = json!({"steps": [{"op": "absent", "type": "secret"}]});
    assert_eq!(scene.as_narrow(Via::Resp, Op::Atomic, absent), "NOPERM");
    for (op, mut options) in [(Op::Commit, json!({})), (Op::Abort, json!({})), (Op::Read, json!({"type": "*"}))] {
        options["txn"] = scene.secret_txn.clone();
        assert!(scene.as_narrow(Via::Resp, op, options).is_string(), "{op:?} used another token's transaction");
    }
    assert_eq!((scene.hidden_state(), scene.server.count("job.never")), (before, 0));
}

#[test]
fn wildcards_and_reports_cover_only_what_the_token_may_read() {
    let scene = Scene::new();
    let before = scene.hidden_state();
    for via in [Via::Resp, Via::Http] {
        let run = |op, options| scene.as_narrow(via, op, options);
        run(Op::Purge, json!({"type": "*"}));
        run(Op::Write, json!({"type": "job", "data": {"n": 2}, "key": "shared"}));
        assert_eq!(run(Op::Count, json!({"type": "*", "by": "type"}))["count"], 1);
        assert_eq!(run(Op::Count, json!({"type": "*", "by": "data.text"}))["count"], 1);
        assert_eq!(run(Op::List, json!({"type": "*"}))["entries"].as_array().unwrap().len(), 1);
        assert_eq!(run(Op::Read, json!({"type": "*", "id": scene.secret})), Value::Null);
        assert_eq!(run(Op::Take, json!({"type": "*", "pattern": {"n": 1}})), Value::Null);
        let explained = run(Op::Explain, json!({"type": "*", "pattern": {"text": "other"}}));
        assert_eq!(explained["nearest"].as_array().unwrap().len(), 1);
        assert!(!run(Op::Explain, json!({"type": "job.s"})).to_string().contains("jobs"));
        assert_contains(run(Op::Follow, json!({"type": "*", "after": "start"})).to_string(), "written");
        assert_contains(run(Op::Follow, json!({"type": "*", "current": true})).to_string(), "current");
        assert_eq!(run(Op::Waiters, json!({}))["waiters"], json!([]));
        assert_eq!(run(Op::Stats, json!({}))["entries"], 1);
        let spaces = run(Op::Spaces, json!({}))["spaces"].clone();
        assert_eq!((spaces.as_array().unwrap().len(), &spaces[0]["entries"]), (1, &json!(1)));
        assert_eq!(run(Op::Retry, json!({"type": "*", "state": "claimed"}))["count"], 0);
    }
    assert_eq!(scene.hidden_state(), before);

    let (mut follower, mut taker) = (scene.server.connect(), scene.server.login(&scene.narrow));
    follower.send_request("GET /v1/spaces/main/events?after=start", &[&bearer(&scene.narrow)], "");
    follower.response();
    taker.send(&[r#"TAKE main * {"n":5} wait forever"#]);
    scene.server.await_waiters(4);
    scene.server.inspect(r#"write main secret {"n":5,"text":"HIDDEN"}"#);
    scene.server.inspect(r#"write main job.last {"n":5}"#);
    assert_eq!(parse(&taker.reply())["type"], "job.last");
    assert!(!follower.events_until("job.last").contains("secret"));
}

#[test]
fn writing_shows_nothing_of_what_was_there() {
    let scene = Scene::new();
    let writer = &scene.only[1].1;
    for via in [Via::Resp, Via::Http] {
        let id = scene.server.inspect(r#"write main job {"text":"HIDDEN"} key own"#)["id"].clone();
        let run = |op, options| scene.run(via, Some(writer), op, "main", &options);
        assert_eq!(run(Op::Update, json!({"id": id, "patch": {"n": 1}}))["id"], id);
        assert!(run(Op::Atomic, json!({"steps": [{"op": "update", "id": id, "patch": {}}]})).is_array());
        assert_eq!(
            run(Op::Write, json!({"type": "job", "data": {}, "key": "own", "on_conflict": "keep"}))["kept"],
            true
        );
        assert_eq!(
            run(Op::Write, json!({"type": "job", "data": {}, "key": "own", "on_conflict": "error"})),
            "CONFLICT"
        );
        assert_eq!(run(Op::Write, json!({"type": "job", "data": {}, "key": "own"}))["id"], id);
    }
}

#[test]
fn one_tokens_request_id_means_nothing_to_another() {
    let scene = Scene::new();
    let take = json!({"type": "*", "pattern": {"n": 1}, "request_id": "same"});
    assert_eq!(scene.run(Via::Resp, Some(&scene.admin), Op::Take, "main", &take)["id"], scene.secret);
    assert_eq!(scene.as_narrow(Via::Resp, Op::Take, take), Value::Null);
    scene.as_narrow(Via::Resp, Op::Cancel, json!({"request_id": "same"}));
    assert_eq!(scene.server.count("=secret"), 0);
}
