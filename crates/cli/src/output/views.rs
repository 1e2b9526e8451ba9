//! How each kind of result looks on a terminal.

use console::style;
use indicatif::HumanBytes;
use jiff::Timestamp;
use tupled_model::json::Json;
use tupled_model::json::text::{elements, field, plain};
use tupled_model::operation::Op;
use tupled_model::time::Span;

pub use super::pretty::{or_else, pretty};
use super::table::{Table, colour_of};
use super::terminal::visible;

const STATES: [&str; 6] = ["ready", "blocked", "delayed", "claimed", "dead", "moving"];

pub fn result(op: Op, reply: Json<'_>) -> String {
    match op {
        Op::Count => count(reply),
        Op::Spaces => spaces(reply),
        Op::Stats => stats(reply),
        Op::Waiters => waiters(reply),
        Op::Explain => explanation(reply),
        Op::Query => super::sparql::result(reply),
        _ => pretty(reply),
    }
}

pub fn entry_table() -> Table {
    Table::new(&[
        "id", "type", "state", "key", "lane", "priority", "attempts", "age", "needs", "body", "progress", "error",
        "result", "data",
    ])
}

pub fn entry_row(entry: Json<'_>) -> Vec<String> {
    let mut row = cells(entry, &["id", "type", "state", "key", "lane", "priority", "attempts"]);
    let needs: Vec<_> = elements(entry, "needs").into_iter().take(20).map(plain).collect();
    row.extend([age(&field(entry, "written_at"), Timestamp::now()), needs.join(","), size(entry, "body_size")]);
    row.extend(cells(entry, &["progress", "error", "result"]));
    row.push(content(entry));
    row
}

fn content(entry: Json<'_>) -> String {
    field(entry, if entry.field("graph").is_some() { "graph" } else { "data" })
}

pub fn event(event: Json<'_>) -> String {
    let (at, kind) = (field(event, "at"), field(event, "event"));
    let time = visible(at.split_once('T').map_or("", |(_, time)| time));
    let mut line = format!("{:13}  {:8}", style(time).dim(), colour_of(&kind).apply_to(visible(&kind)));
    if let Some(space) = event.field("space") {
        line += &format!("  {}", style(visible(&plain(space))).bold());
    }
    if let Some(entry) = event.field("entry") {
        let mut words = vec![field(entry, "id"), field(entry, "type")];
        let wanted: &[_] = match &*kind {
            "released" | "dead" => &["key", "error"],
            "progress" => &["key", "progress"],
            "acked" => &["key", "result"],
            _ => &["key"],
        };
        words.extend(wanted.iter().filter_map(|name| Some(format!("{name}={}", entry.field(name)?.text()))));
        words.extend(event.field("matches").map(|_| "(no longer matches)".to_owned()));
        words.push(content(entry));
        line += &format!("  {}", visible(&words.join("  ")));
    }
    line + "\n"
}

fn cells(object: Json<'_>, names: &[&str]) -> Vec<String> {
    names.iter().map(|name| field(object, name)).collect()
}

fn count(reply: Json<'_>) -> String {
    let groups = elements(reply, "groups");
    if groups.is_empty() {
        return format!("{}\n", visible(&field(reply, "count")));
    }
    let row = |group| vec![field(group, "count"), Json::field(group, "value").map_or("(missing)".into(), plain)];
    let table = Table::new(&["count", "value"]).render(groups.into_iter().map(row));
    format!("{table}{}\n", style(format!("{} in all", visible(&field(reply, "count")))).dim())
}

fn spaces(reply: Json<'_>) -> String {
    let row = |space| vec![field(space, "name"), field(space, "entries"), size(space, "bytes")];
    or_else(
        Table::new(&["space", "entries", "size"]).render(elements(reply, "spaces").into_iter().map(row)),
        "no spaces",
    )
}

fn stats(reply: Json<'_>) -> String {
    let now = field(reply, "now").parse().unwrap_or_else(|_| Timestamp::now());
    let mut figures = cells(reply, &["space", "entries", "waiters", "followers", "transactions"]);
    figures.extend([size(reply, "bytes"), size(reply, "history_bytes")]);
    let headings = ["space", "entries", "waiters", "followers", "transactions", "size", "history"];
    let summary = Table::new(&headings).render([figures]);
    let types = elements(reply, "types").into_iter().map(|of_type| {
        let mut row = cells(of_type, &["type", "entries"]);
        let mut states = cells(of_type.field("states").unwrap_or(Json::new("{}")), &STATES);
        states.push(field(of_type, "held_back"));
        row.extend(states.into_iter().map(|count| if count == "0" { String::new() } else { count }));
        let indexes: Vec<_> = elements(of_type, "indexes").into_iter().map(plain).collect();
        row.extend([age(&field(of_type, "oldest_ready_at"), now), indexes.join(", ")]);
        row
    });
    let types = Table::new(&[&["type", "entries"][..], &STATES, &["held back", "oldest ready", "indexes"]].concat())
        .render(types);
    let events = labelled("events", reply.field("events"));
    let shed = reply.field("records_shed").map(plain).filter(|count| count != "0");
    let shed = shed.map(|count| line("records shed for memory", &count)).unwrap_or_default();
    let totals = labelled("records", reply.field("records")) + &shed + &events;
    [summary, types, timings(reply), totals].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn timings(stats: Json<'_>) -> String {
    let mean = |histogram: Option<Json<'_>>| {
        let figure = |name| histogram?.field(name)?.integer::<u64>();
        Some(Span(figure("sum_ms")?.checked_div(figure("count")?)?).to_string())
    };
    let row = |of_type: Json<'_>| {
        let [waiting, running] = ["waiting", "running"].map(|name| mean(of_type.field(name)).unwrap_or_default());
        vec![field(of_type, "type"), waiting, running]
    };
    Table::new(&["type", "mean wait", "mean run"]).render(elements(stats, "timings").into_iter().map(row))
}

/// A line such as `blocked: 2 delayed, 1 dead` from an object of counts, or nothing if all are zero.
fn labelled(label: &str, counts: Option<Json<'_>>) -> String {
    let counts = counts.into_iter().flat_map(Json::members).filter(|(_, count)| count.text() != "0");
    let counts: Vec<_> = counts.map(|(name, count)| format!("{} {}", count.text(), plain(name))).collect();
    if counts.is_empty() { String::new() } else { line(label, &counts.join(", ")) }
}

fn line(label: &str, text: &str) -> String {
    format!("{} {}\n", style(format!("{}:", visible(label))).bold(), visible(text))
}

fn waiters(reply: Json<'_>) -> String {
    let row = |waiter| {
        let mut row = vec![age(&field(waiter, "since"), Timestamp::now())];
        row.extend(cells(waiter, &["op", "type", "id", "key", "reader", "min", "as"]));
        row.push(field(waiter, "pattern") + &field(waiter, "steps"));
        row
    };
    let mut table = Table::new(&["waited", "op", "type", "id", "key", "reader", "min", "as", "pattern"]);
    or_else(table.render(elements(reply, "waiters").into_iter().map(row)), "nobody is waiting")
}

fn explanation(reply: Json<'_>) -> String {
    let mut out = line("matches", &field(reply, "matches")) + &line("available", &field(reply, "available"));
    out += &labelled("blocked", reply.field("blocked"));
    out.extend(elements(reply, "in_the_way").into_iter().map(|held| line(&field(held, "id"), &obstacle(held))));
    out += &line("examined", &field(reply, "examined"));
    for search in elements(reply, "search") {
        out += &line("search", cells(search, &["type", "method", "field"]).join(" ").trim_end());
    }
    let similar: Vec<_> = elements(reply, "similar_types").into_iter().map(plain).collect();
    if !similar.is_empty() {
        out += &line("similar types", &similar.join(", "));
    }
    for near in elements(reply, "nearest") {
        let reasons: Vec<_> = elements(near, "reasons").into_iter().map(plain).collect();
        out += &line(&cells(near, &["id", "type"]).join(" "), &reasons.join("; "));
    }
    out
}

/// Such as `the limit tenants (running); waits for e7 job claimed, 28s left`.
fn obstacle(held: Json<'_>) -> String {
    let time_left =
        |of: Json<'_>| of.field("time_left").map(|left| format!(", {} left", plain(left))).unwrap_or_default();
    let cause = match (field(held, "obstacle").as_str(), held.field("limit").map(plain)) {
        ("limit", Some(name)) => format!("the limit {name} ({}{})", field(held, "reason"), time_left(held)),
        ("limit", None) => format!("a limit ({}{})", field(held, "reason"), time_left(held)),
        ("lane", _) => format!("the lane {}", field(held, "lane")),
        _ => "its needs".to_owned(),
    };
    elements(held, "waits_for").into_iter().fold(format!("held back by {cause}"), |text, other| {
        let holder = other.field("holder").map(|holder| format!(" by {}", holder.text())).unwrap_or_default();
        format!("{text}; waits for {}{holder}{}", cells(other, &["id", "type", "state"]).join(" "), time_left(other))
    })
}

fn size(object: Json<'_>, name: &str) -> String {
    object.field(name).and_then(Json::integer).map(|bytes| HumanBytes(bytes).to_string()).unwrap_or_default()
}

fn age(timestamp: &str, now: Timestamp) -> String {
    match timestamp.parse().map(|then| now.duration_since(then).as_secs().max(0)) {
        Err(_) => String::new(),
        Ok(seconds @ ..120) => format!("{seconds}s"),
        Ok(seconds @ ..7200) => format!("{}m", seconds / 60),
        Ok(seconds @ ..172_800) => format!("{}h", seconds / 3600),
        Ok(seconds) => format!("{}d", seconds / 86_400),
    }
}
