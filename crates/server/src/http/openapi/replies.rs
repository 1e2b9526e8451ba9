//! Schemas of what comes back.

use serde_json::{Value, json};
use tupled_model::error::{Code, Exceeded};
use tupled_model::event::EventKind;
use tupled_model::operation::Op;
use tupled_model::state::State;

use super::shapes::{count, json_content, list, named, object, text, time};

pub(super) const REFUSALS: [(&str, &str, &str); 14] = [
    ("400", "Invalid", "`INVALID`: bad input"),
    ("401", "NoAuth", "`NOAUTH`: no token, or an unknown one"),
    ("403", "NoPerm", "`NOPERM`: the token, origin or host is not allowed"),
    ("404", "NotFound", "`NOTFOUND`"),
    ("408", "TooSlow", "`LIMIT`: the request arrived too slowly"),
    ("409", "Conflict", "`CONFLICT`"),
    ("410", "Gone", "`LOST`: the claim or transaction has ended. `TOOOLD`: the cursor is older than the history"),
    ("412", "Stale", "`CONFLICT`: `If-Match` or `If-None-Match` does not hold"),
    ("413", "TooLarge", "`LIMIT`: something is too large"),
    ("415", "Unsupported", "`INVALID`: the body's type, charset or encoding is not accepted"),
    ("429", "TooMany", "`LIMIT`: there are too many of something"),
    ("503", "TryAgain", "`TRYAGAIN`: nothing was applied"),
    ("504", "InDoubt", "`INDOUBT`: it may have been applied; repeat it with the same request id"),
    ("507", "Full", "`LIMIT`: the space, memory or disk is full"),
];

pub(super) fn refusals() -> Value {
    let response = |description| json!({"description": description, "content": json_content(named("Error"))});
    REFUSALS.iter().map(|&(_, name, description)| (name, response(description))).collect()
}

pub(super) fn result_of(op: Op) -> Value {
    let one_or_many = |schema: &str| json!({"oneOf": [named(schema), list(named(schema))]});
    match op {
        Op::Write => named("Written"),
        Op::Read | Op::Take => one_or_many("Entry"),
        Op::Claim => one_or_many("ClaimedEntry"),
        Op::Show | Op::Outcome | Op::Update => named("Entry"),
        Op::Ack | Op::Release | Op::Delete | Op::Commit | Op::Abort | Op::Cancel | Op::Drop => named("Ok"),
        Op::Renew => object(json!({"lease_until?": time()})),
        Op::Fail => object(json!({"state": named("State")})),
        Op::List => object(json!({
            "entries": list(json!({"allOf": [named("Entry"), object(json!({"claim?": text(), "fence?": count()}))]})),
            "next": {"type": ["string", "null"]}, "unreachable?": list(text()),
        })),
        Op::Count | Op::Purge | Op::Retry => named("Count"),
        Op::Follow => object(json!({"events": list(named("Event")), "cursor": text(), "unreachable?": list(text())})),
        Op::Atomic => list(
            json!({"anyOf": [named("Entry"), list(named("Entry")), named("Written"), named("Ok"), result_of(Op::Fail)]}),
        ),
        Op::Begin => object(json!({"txn": text()})),
        Op::Explain => named("Explanation"),
        Op::Waiters => object(json!({"waiters": list(named("Waiter"))})),
        Op::Transactions => object(json!({"transactions": list(object(json!({
            "txn": text(), "mode": text(), "token?": text(), "entries": count(), "since": time(), "lease_until": time(),
        })))})),
        Op::Stats => named("Stats"),
        Op::Spaces => {
            object(json!({"spaces": list(object(json!({"name": text(), "entries": count(), "bytes": count()})))}))
        }
        Op::Query => json!({"anyOf": [
            object(json!({"head": {"type": "object"}, "unreachable?": list(text())})),
            object(json!({"rdf": text(), "unreachable?": list(text())})),
        ]}),
        _ => json!({}),
    }
}

pub(super) fn schemas() -> Value {
    let flag = json!({"type": "boolean"});
    let counts = json!({"type": "object", "additionalProperties": count()});
    let events: Vec<_> = EventKind::ALL.map(EventKind::name).into_iter().chain(["current", "synced", "gap"]).collect();
    json!({
        "Error": object(json!({"error": object(json!({
            "code": {"enum": Code::ALL.map(Code::name)}, "exceeded?": {"enum": Exceeded::ALL.map(Exceeded::name)},
            "message": text(),
        }))})),
        "Ok": object(json!({"ok": {"const": true}, "again?": flag})),
        "State": {"type": "string", "enum": State::ALL.map(State::name)},
        "Identity": object(json!({
            "instance?": text(), "app?": text(), "device?": text(), "person?": text(),
            "group?": {"type": ["string", "array"], "items": text()},
        })),
        "Entry": entry(),
        "Input": object(json!({
            "id": text(), "state": named("State"), "type?": text(), "result?": {}, "error?": text(), "too_large?": flag,
            "withheld?": flag,
        })),
        "Backoff": object(json!({
            "first?": {"type": ["string", "integer"]}, "max?": {"type": ["string", "integer"]},
            "factor?": {"type": "number", "minimum": 1, "maximum": 1000}, "jitter?": {"type": "number", "minimum": 0, "maximum": 1},
        })),
        "Obstacle": object(json!({
            "id": text(), "obstacle": {"enum": ["needs", "lane", "limit"]}, "lane?": text(), "limit?": text(),
            "reason?": {"enum": ["paused", "running", "rate"]}, "time_left?": text(),
            "waits_for": list(object(json!({
                "id": text(), "type": text(), "state": named("State"), "holder?": named("Identity"), "time_left?": text(),
            }))),
        })),
        "Histogram": object(json!({
            "count": count(), "sum_ms": count(), "buckets": list(object(json!({"up_to_ms": count(), "count": count()}))),
        })),
        "ClaimedEntry": {"allOf": [named("Entry"), object(json!({"claim": text(), "fence": count()}))]},
        "Written": {"anyOf": [
            object(json!({"id": text(), "version": count(), "kept?": flag, "state?": named("State"), "consumed?": flag, "graph?": text()})),
            object(json!({"consumed": {"const": true}})),
            object(json!({"expired": {"const": true}})),
        ]},
        "Count": object(json!({
            "count": count(), "groups?": list(object(json!({"value?": {}, "count": count()}))), "unreachable?": list(text()),
        })),
        "Event": object(json!({
            "event": {"type": "string", "enum": events}, "at": time(),
            "entry?": named("Entry"), "matches?": flag, "cursor?": text(), "space?": text(), "unreachable?": list(text()),
        })),
        "Explanation": object(json!({
            "matches": count(), "available": count(), "blocked": counts, "examined": count(),
            "in_the_way": list(named("Obstacle")),
            "nearest": list(object(json!({"id": text(), "type": text(), "reasons": list(text())}))),
            "search": list(object(json!({"type": text(), "method": {"enum": ["index", "scan"]}, "field?": text()}))),
            "similar_types?": list(text()),
        })),
        "Waiter": object(json!({
            "op": text(), "since": time(), "until?": time(), "type?": text(), "pattern?": {}, "id?": text(), "key?": text(),
            "where?": text(), "as?": named("Identity"), "reader?": text(), "min?": count(),
            "steps?": list(object(json!({"op": text(), "type?": text(), "pattern?": {}}))),
        })),
        "Stats": stats(&counts),
        "Caller": object(json!({
            "auth": flag, "name?": text(), "rights": list(json!({"enum": ["read", "write", "take", "remote", "admin"]})),
            "spaces": list(text()), "types": list(text()), "graphs": list(text()), "version": text(),
            "topics?": list(text()), "mqtt?": text(),
            "public_url?": text(),
        })),
    })
}

fn stats(counts: &Value) -> Value {
    let of_type = object(json!({
        "type": text(), "entries": count(), "states": counts, "oldest_ready_at?": time(), "indexes?": list(text()),
        "held_back?": count(),
    }));
    object(json!({
        "space": text(), "now": time(), "entries": count(), "bytes": count(), "states": counts,
        "waiters?": count(), "followers?": count(), "transactions?": count(), "history_bytes?": count(), "events?": counts,
        "held_back?": count(), "records?": counts, "records_shed?": count(),
        "limits?": list(object(json!({"name": text(), "running": count(), "handed_out": count()}))),
        "type_count?": count(), "events_by_type?": list(object(json!({"type": text(), "events": counts}))),
        "timings?": list(object(json!({"type": text(), "waiting": named("Histogram"), "running": named("Histogram")}))),
        "types": list(of_type),
    }))
}

fn entry() -> Value {
    let mut entry = object(json!({
        "id": text(), "type": text(), "data": {"type": ["object", "array"]}, "state": named("State"),
        "version": count(), "written_at": time(),
        "key?": text(), "priority?": {"type": "integer"}, "lane?": text(),
        "ready_at?": time(), "expires_at?": time(), "attempts?": count(), "max_attempts?": count(), "error?": text(),
        "from?": named("Identity"), "to?": named("Identity"), "holder?": named("Identity"), "lease_until?": time(),
        "origin?": text(), "space?": text(), "graph?": text(), "rdf?": text(),
    }));
    let of_jobs = json!({
        "record_ttl": text(), "time_limit": text(), "backoff": named("Backoff"), "meta": {"type": "object"},
        "on_conflict": {"const": "once"}, "needs": list(text()), "on_failure": {"const": "run"},
        "content_type": text(), "body": {"type": "string", "contentEncoding": "base64"}, "body_size": count(),
        "started_at": time(), "finished_at": time(), "delay": text(), "default_ttl": text(), "progress": {}, "result": {},
        "moved_to": text(),
        "errors": list(object(json!({"at": time(), "error?": text()}))),
        "inputs": list(named("Input")), "outstanding": list(text()),
    });
    for (name, schema) in of_jobs.as_object().into_iter().flatten() {
        entry["properties"][name] = schema.clone();
    }
    entry
}
