//! An entry or a record, as the model keeps it.

use serde_json::{Value, json};

#[derive(Clone, Debug, Default)]
pub struct Item {
    pub id: u64,
    /// The write's options, and the entry's current data, priority and needs.
    pub spec: Value,
    pub state: &'static str,
    pub version: u64,
    pub place: Option<u64>,
    pub turn: Option<u64>,
    pub lane_place: u64,
    pub ready_at: u64,
    pub expires_at: Option<u64>,
    pub attempts: u64,
    /// Its token and its end.
    pub claim: Option<(u64, u64)>,
    pub overtime_at: Option<u64>,
    /// If it was replaced during its claim, the lane that it was claimed in.
    pub again: Option<Value>,
    pub locked_by: Option<u64>,
    /// What it counts under while it is held, and what it did when its data last changed.
    pub gates: (Vec<String>, Option<Vec<String>>),
    pub held_delay: u64,
    pub died_of_need: bool,
    /// The needs whose inputs it has held since its take was cancelled.
    pub carried: Vec<u64>,
    pub result: Value,
    pub kept_until: u64,
    /// Its record was there for nobody at some time, so the space has let go of it.
    pub is_dropped: bool,
}

pub fn token(value: &Value) -> u64 {
    value.as_str().unwrap()[1..].parse().unwrap()
}

pub fn millis(value: &Value) -> Option<u64> {
    value.as_str().map(|text| text.trim_end_matches("ms").parse().unwrap())
}

fn fits(pattern: &Value, value: &Value) -> bool {
    let Some(tests) = pattern.as_object() else { return pattern == value };
    tests.iter().all(|(name, test)| match name.as_str() {
        "$gte" => value.as_i64().is_some_and(|number| Some(number) >= test.as_i64()),
        "$in" => test.as_array().unwrap().contains(value),
        _ => value.get(name).is_some_and(|field| fits(test, field)),
    })
}

impl Item {
    pub fn matches(&self, request: &Value) -> bool {
        let own = self.spec["type"].as_str().unwrap();
        let typed = |choice: &str| {
            let family = own == choice || own.starts_with(&format!("{choice}."));
            choice == "*" || choice.strip_prefix('=').map_or(family, |exact| own == exact)
        };
        let state = &request["state"];
        (if state.is_null() { !self.is_record() } else { state == "all" || state == self.state })
            && request["type"].as_str().unwrap().split(',').any(typed)
            && fits(&request["pattern"], &self.spec["data"])
            && (request["key"].is_null() || request["key"] == self.spec["key"])
    }

    pub fn held(&self) -> bool {
        self.claim.is_some() || self.locked_by.is_some()
    }

    pub fn is_record(&self) -> bool {
        matches!(self.state, "done" | "taken" | "deleted" | "expired")
    }

    pub fn is_pending(&self) -> bool {
        !self.is_record() && self.state != "dead"
    }

    /// Whether no caller can find it.
    pub fn is_over(&self, now: u64) -> bool {
        if self.is_record() {
            self.kept_until <= now
        } else {
            !self.held() && self.expires_at.is_some_and(|time| time <= now)
        }
    }

    pub fn shares_key(&self, spec: &Value) -> bool {
        !spec["key"].is_null() && (&self.spec["key"], &self.spec["type"]) == (&spec["key"], &spec["type"])
    }

    pub fn needs(&self) -> impl Iterator<Item = u64> {
        self.spec["needs"].as_array().into_iter().flatten().map(token)
    }

    pub fn into_record(self, state: &'static str, now: u64) -> Item {
        let kept_until = millis(&self.spec["record_ttl"]).map_or(0, |ttl| now + ttl);
        Item { state, kept_until, claim: None, locked_by: None, again: None, ..self }
    }

    pub fn show(&self) -> Value {
        let (id, attempts) = (format!("#{}", self.id), (self.attempts > 0).then_some(self.attempts));
        json!({ "id": id, "data": self.spec["data"], "state": self.state, "version": self.version, "attempts": attempts, "result": self.result })
    }
}
