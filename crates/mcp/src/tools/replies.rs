//! Replies that are small enough for a model's context.

use tupled_model::json::Json;
use tupled_model::json::text::{elements, members, plain, quoted};
use tupled_model::operation::Op;

const DATA_OF_ONE: usize = 16_000;
const DATA_IN_A_LIST: usize = 400;
const MOST_GROUPS: usize = 50;

pub fn no_match(wait: Option<&str>, doubt: Option<String>) -> String {
    let hint = match (doubt, wait) {
        (Some(doubt), _) => doubt,
        (None, Some(wait)) => {
            format!("nothing matched within {wait}; call again to wait longer, or use list to look around")
        }
        (None, None) => "nothing matches now; give wait to wait for an entry, or use list to look around".to_owned(),
    };
    members([("no_match", "true"), ("hint", &quoted(&hint))])
}

/// What `take` returns is never cut, as there is no other copy.
pub fn shorten(op: Op, reply: Json<'_>, offset: usize) -> String {
    match op {
        Op::Read | Op::Claim | Op::Show | Op::Outcome | Op::Update => entry(reply, offset, DATA_OF_ONE),
        Op::List => {
            let entries = elements(reply, "entries").into_iter().map(|each| entry(each, 0, DATA_IN_A_LIST));
            members([("entries", array(entries).as_str()), ("next", reply.field("next").map_or("null", Json::text))])
        }
        Op::Count if reply.field("groups").is_some() => groups(reply),
        Op::Query if reply.text().len() > DATA_OF_ONE => {
            let hint = quoted("the result is cut short; ask for less, with LIMIT and OFFSET");
            members([("result_part", cut(reply, DATA_OF_ONE)), ("hint", hint)])
        }
        Op::Explain => members(reply.members().map(|(name, value)| (plain(name), cut(value, DATA_OF_ONE / 4)))),
        Op::Atomic => {
            let acked = reply.elements().take(1).flat_map(Json::members);
            let written = array(reply.elements().skip(1).map(|each| each.text().to_owned()));
            let acked = acked.map(|(name, value)| (plain(name), value.text().to_owned()));
            members(acked.chain([("written".to_owned(), written)]))
        }
        _ => reply.text().to_owned(),
    }
}

/// Entries that share the room of one.
pub fn several(entries: &[Json<'_>]) -> String {
    let room = (DATA_OF_ONE / entries.len().max(1)).max(DATA_IN_A_LIST);
    array(entries.iter().map(|each| entry(*each, 0, room)))
}

fn entry(entry: Json<'_>, offset: usize, room: usize) -> String {
    let mut shown = Vec::new();
    for (name, value) in entry.members().map(|(name, value)| (plain(name), value)) {
        let text = value.text();
        if name == "data" && (offset > 0 || text.len() > room) {
            let (start, end) =
                (text.floor_char_boundary(offset), text.floor_char_boundary(offset.saturating_add(room)));
            shown.push(("data_part".to_owned(), quoted(&text[start..end])));
            shown.push(("data_bytes".to_owned(), text.len().to_string()));
            if end < text.len() {
                shown.push(("next_offset".to_owned(), end.to_string()));
                shown.push(("hint".to_owned(), quoted("the data is cut short; show gives more")));
            }
        } else if name == "inputs" && text.len() > room {
            // Their ids lead to the rest.
            let hint = "the inputs are too long to give together; outcome gives the result of each id in needs";
            shown.push(("inputs_left_out".to_owned(), quoted(hint)));
        } else {
            shown.push((name, cut(value, room)));
        }
    }
    members(shown)
}

fn groups(reply: Json<'_>) -> String {
    let all = elements(reply, "groups");
    let group =
        |group: &Json<'_>| members(group.members().map(|(name, value)| (plain(name), cut(value, DATA_IN_A_LIST))));
    let mut shown = vec![("count", reply.field("count").map_or("0", Json::text).to_owned())];
    shown.push(("groups", array(all.iter().take(MOST_GROUPS).map(group))));
    shown.extend((all.len() > MOST_GROUPS).then(|| ("groups_left_out", (all.len() - MOST_GROUPS).to_string())));
    members(shown)
}

fn cut(value: Json<'_>, room: usize) -> String {
    if value.text().len() <= room {
        return value.text().to_owned();
    }
    let text = plain(value);
    quoted(&format!("{}…", &text[..text.floor_char_boundary(room)]))
}

fn array(values: impl Iterator<Item = String>) -> String {
    format!("[{}]", values.collect::<Vec<_>>().join(","))
}
