//! Makes the random requests that the engine and the model are both sent.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::model::tokens;

pub struct Generator {
    pub random: Rng,
    /// Whether it uses records, flows, limits and cancel.
    pub has_jobs: bool,
    pub has_rules: bool,
    pub has_tokens: bool,
    /// Whether it gives requests ids of their own, and then repeats and cancels them.
    pub has_repeats: bool,
    /// Those with such ids.
    pub repeatable: Vec<Value>,
    pub ids: Vec<String>,
    pub claims: Vec<String>,
    pub txns: Vec<String>,
    pub last_request_id: u32,
}

impl Generator {
    fn pick(&mut self, choices: Value) -> Value {
        self.random.choice(choices.as_array().unwrap()).unwrap().clone()
    }

    fn sometimes(&mut self, one_in: u32, choices: Value) -> Value {
        if self.random.u32(..one_in) == 0 { self.pick(choices) } else { Value::Null }
    }

    /// Nothing in a transaction depends on time, since the model has no notion of a staged entry that is due.
    pub fn write(&mut self, timed: bool) -> Value {
        let times = if timed { json!(["1000ms", "3000ms", "20000ms"]) } else { json!([null]) };
        let (key, ttl) = (self.sometimes(6, json!(["k1", "k2", "k3", "k4"])), self.sometimes(8, times.clone()));
        let mut write = json!({
            "op": "write",
            "type": self.pick(json!(["a", "a", "a", "a.x", "b"])),
            "data": { "a": self.random.u32(..60), "b": self.random.u32(..100), "c": self.random.u32(..2) },
            "priority": self.sometimes(5, json!([-1, 1, 2])),
            "key": key,
            "on_conflict": if key.is_null() { Value::Null } else { self.sometimes(3, json!(["keep"])) },
            "lane": self.sometimes(5, json!(["l1", "l2", "l3"])),
            "to": self.sometimes(8, json!([{ "app": "p" }, { "app": "q" }])),
            "ttl": ttl,
            "delay": self.sometimes(8, if ttl.is_null() { times } else { json!([(ttl != "1000ms").then_some("1000ms")]) }),
            "max_attempts": self.pick(json!([1, 2, 5])),
        });
        if self.has_jobs {
            write["data"]["g"] = self.pick(json!([1, 2, 3, [1, 2], [3, 4], null]));
            write["record_ttl"] = self.pick(json!([null, "3000ms", "60000ms", "60000ms", "60000ms"]));
            write["time_limit"] = self.sometimes(6, json!(["2000ms"]));
            if !write["on_conflict"].is_null() {
                write["on_conflict"] = self.pick(json!(["keep", "once"]));
            }
            if write["lane"].is_null() && self.random.u32(..3) == 0 {
                (write["needs"], write["on_failure"]) = (self.needs(), self.sometimes(3, json!(["run"])));
            }
        }
        write
    }

    fn recent_id(&mut self, among: usize) -> String {
        self.ids[self.ids.len() - 1 - self.random.usize(..self.ids.len().min(among))].clone()
    }

    fn needs(&mut self) -> Value {
        (0..self.random.usize(1..3).min(self.ids.len())).map(|_| self.recent_id(25)).collect()
    }

    fn limit(&mut self) -> Value {
        let key = self.pick(json!(["x", "y"]));
        if self.random.u32(..4) == 0 {
            return json!({ "op": "purge", "type": "sys.limit", "pattern": {}, "key": key });
        }
        let by = self.pick(json!([null, "type", "data.a", "data.c", "data.g", "data.g"]));
        let own = json!([[{ "value": 1, "running": 5 }], [{ "value": 1, "paused": true }]]);
        let (fair, overrides) =
            if by.is_null() { Default::default() } else { (self.sometimes(2, json!([true])), self.sometimes(4, own)) };
        let data = json!({
            "type": self.pick(json!(["a", "*"])),
            "pattern": self.pick(json!([{}, {}, { "c": 1 }])),
            "by": by,
            "running": self.pick(json!([null, 1, 2, 4])),
            "rate": self.sometimes(3, json!(["2/3000ms", "6/3000ms"])),
            "paused": self.sometimes(10, json!([true])),
            "fair": fair,
            "overrides": overrides,
        });
        json!({ "op": "write", "type": "sys.limit", "key": key, "data": data })
    }

    fn job_request(&mut self) -> Value {
        match self.random.u32(..20) {
            0 => self.limit(),
            1 | 2 => json!({ "op": "outcome", "id": self.recent_id(30), "wait": self.sometimes(2, json!(["8500ms"])) }),
            3 => json!({ "op": "update", "id": self.recent_id(30), "patch": { "a": 1 }, "needs": self.needs() }),
            4 => json!({ "op": "cancel", "request_id": format!("~slot.{}", self.last_request_id) }),
            5..11 if !self.claims.is_empty() => {
                let claim =
                    self.claims.swap_remove(self.claims.len() - 1 - self.random.usize(..self.claims.len().min(4)));
                match self.random.u32(..5) {
                    0 => json!({ "op": "release", "claim": claim, "needs": self.needs() }),
                    _ => json!({ "op": "ack", "claim": claim, "result": self.random.u32(..100) }),
                }
            }
            choice => {
                let mut fetch = self.fetch(json!(["take", "claim", "claim", "claim"]));
                fetch["pattern"] = self.pick(json!([{}, {}, { "c": 1 }]));
                if choice < 16 {
                    self.last_request_id += 1;
                    fetch["request_id"] = format!("~slot.{}", self.last_request_id).into();
                } else {
                    fetch["wait"] = "8500ms".into();
                }
                fetch
            }
        }
    }

    fn template(&mut self, op: Value) -> Value {
        let (a, c) = (self.random.u32(..70), self.random.u32(..2));
        let patterns = json!([{}, { "a": a }, { "a": a }, { "c": c, "a": a }, { "b": { "$gte": 98 } }, { "c": c, "b": { "$gte": 95 } }, { "a": { "$in": [a, 3, 65] } }]);
        let mut template = json!({ "op": op, "type": self.pick(json!(["a", "a", "=a", "a.x,b", "*"])), "pattern": self.pick(patterns) });
        if self.random.u32(..15) == 0 {
            template["key"] = self.pick(json!(["k1", "k2"]));
        }
        template
    }

    fn fetch(&mut self, verbs: Value) -> Value {
        let op = self.pick(verbs);
        let mut request = self.template(op);
        request["order"] = self.sometimes(4, json!(["newest", "data.b", "-data.b"]));
        request["limit"] = self.sometimes(4, json!([2, 5]));
        if !request["limit"].is_null() {
            request["min"] = self.sometimes(2, json!([2]));
        }
        if request["op"] == "claim" {
            request["lease"] = self.pick(json!(["1000ms", "6000ms"]));
        }
        request["as"] = self.sometimes(3, json!([{ "app": "p" }, { "app": "q" }]));
        request
    }

    fn by_id(&mut self) -> Value {
        let id = self.recent_id(80);
        match self.random.u32(..4) {
            0 => json!({ "op": "delete", "id": id }),
            _ => {
                json!({ "op": "update", "id": id, "patch": { "a": self.random.u32(..70), "b": self.random.u32(90..100) }, "priority": self.sometimes(3, json!([0, 3])) })
            }
        }
    }

    /// Rules lead from `a` to `b` and from `b` to `c`, so none loops.
    fn rule(&mut self) -> Value {
        let key = self.pick(json!(["p", "q", "r"]));
        if self.random.u32(..4) == 0 {
            return json!({ "op": "purge", "type": "sys.rule", "pattern": {}, "key": key });
        }
        let (from, to) = self.random.choice([("a", "b"), ("=a", "b"), ("b", "c")]).unwrap();
        let mut output = json!({ "type": to, "data": "$", "max_attempts": 2 });
        if self.random.u32(..3) == 0 {
            output["key"] = self.pick(json!(["k1", "k2"]));
        }
        let mut data =
            json!({ "type": from, "pattern": { "a": { "$gte": self.random.u32(30..55) } }, "write": [output] });
        match self.random.u32(..3) {
            0 => (data["on"], data["pattern"]) = (json!(["acked"]), json!({})),
            1 => data["consume"] = true.into(),
            _ => {}
        }
        json!({ "op": "write", "type": "sys.rule", "key": key, "data": data })
    }

    fn repeat_or_cancel(&mut self) -> Value {
        let count = self.repeatable.len();
        let mut request = self.repeatable[count - 1 - self.random.usize(..count.min(5))].clone();
        match self.random.u32(..10) {
            0 => json!({ "op": "cancel", "request_id": format!("r{count}"), "token": request["token"] }),
            1..4 => json!({ "op": "cancel", "request_id": request["request_id"], "token": request["token"] }),
            4 if !request["type"].is_null() => {
                request["type"] = "a.other".into();
                request
            }
            _ => request,
        }
    }

    pub fn request(&mut self) -> Value {
        let mut request = match self.random.u32(..100) {
            0..2 if self.has_rules => return self.rule(),
            2..14 if !self.repeatable.is_empty() => return self.repeat_or_cancel(),
            14..19 if !self.claims.is_empty() => {
                let claim = self.claims[self.claims.len() - 1 - self.random.usize(..self.claims.len().min(3))].clone();
                json!({ "op": "renew", "claim": claim, "lease": self.pick(json!(["1000ms", "9000ms"])) })
            }
            _ => self.plain_request(),
        };
        let op = request["op"].as_str().unwrap().to_owned();
        let is_alone = ["txn", "reader", "request_id"].iter().all(|name| request[name].is_null());
        if !is_alone || op == "atomic" || op == "begin" || request["type"] == "sys.limit" {
            return request;
        }
        // The model does not have the narrower lanes of a token that is bound to types.
        if self.has_tokens && request["lane"].is_null() {
            request["token"] = self.sometimes(3, tokens());
        }
        let changes = ["write", "take", "claim", "update", "delete", "ack", "release", "fail"];
        if self.has_repeats && changes.contains(&op.as_str()) && self.random.u32(..3) == 0 {
            request["request_id"] = format!("r{}", self.repeatable.len()).into();
            self.repeatable.push(request.clone());
        }
        request
    }

    fn plain_request(&mut self) -> Value {
        // Half a second keeps a wait's end apart from every other deadline.
        let wait = self.sometimes(2, json!(["1500ms", "8500ms"]));
        let with = |mut request: Value, name: &str, value: Value| {
            request[name] = value;
            request
        };
        match self.random.u32(..100) {
            _ if self.has_jobs && self.random.u32(..4) == 0 => self.job_request(),
            0..32 => self.write(true),
            32..57 => with(self.fetch(json!(["read", "take", "claim"])), "wait", wait),
            57..60 => {
                let (name, pattern) =
                    [("r1", json!({ "c": 1 })), ("r2", json!({ "b": { "$gte": 90 } }))][self.random.usize(..2)].clone();
                json!({ "op": "read", "type": "a", "pattern": pattern, "reader": name, "limit": self.sometimes(2, json!([40])), "wait": wait })
            }
            60..68 if !self.claims.is_empty() => {
                let claim =
                    self.claims.swap_remove(self.claims.len() - 1 - self.random.usize(..self.claims.len().min(4)));
                json!({ "op": self.pick(json!(["ack", "fail", "release"])), "claim": claim })
            }
            60..75 => self.by_id(),
            75..81 => {
                let last = if self.random.bool() { self.write(false) } else { self.template("absent".into()) };
                json!({ "op": "atomic", "steps": [self.fetch(json!(["take", "claim"])), self.fetch(json!(["read", "take"])), last], "wait": wait })
            }
            81..86 => {
                let op = self.pick(json!(["count", "list", "retry", "purge"]));
                let state = if op == "count" || op == "list" {
                    json!([null, "ready", "dead", "blocked", "done", "all"])
                } else {
                    json!(["dead", "delayed", "claimed"])
                };
                let limit = (op == "list").then_some(30);
                with(with(self.template(op), "state", self.pick(state)), "limit", json!(limit))
                    .as_object()
                    .unwrap()
                    .iter()
                    .filter(|(_, value)| !value.is_null())
                    .map(|(name, value)| (name.clone(), value.clone()))
                    .collect()
            }
            _ if self.txns.len() < 2 => {
                json!({ "op": "begin", "lease": "forever", "mode": self.pick(json!(["locking", "optimistic"])) })
            }
            86..90 => {
                json!({ "op": self.pick(json!(["commit", "commit", "abort"])), "txn": self.txns.remove(self.random.usize(..2)) })
            }
            choice => {
                let step = if choice < 94 {
                    self.write(false)
                } else if choice < 98 {
                    self.fetch(json!(["read", "take", "take"]))
                } else {
                    self.by_id()
                };
                with(step, "txn", self.txns[self.random.usize(..2)].clone().into())
            }
        }
    }
}
