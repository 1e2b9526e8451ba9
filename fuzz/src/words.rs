//! The small parsers. The first byte chooses one, and what it accepts must read back from its own spelling.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use tupled_model::identity::Identity;
use tupled_model::json::Json;
use tupled_model::json::text::{members, quoted};
use tupled_model::path::Path;
use tupled_model::time::{Now, Span};
use tupled_model::timetable::Timetable;
use tupled_model::token::{ClaimToken, Cursor, Id, TxnToken};
use tupled_model::type_set::TypeSet;
use tupled_net::Address;
use tupled_server::PublicUrl;

use crate::borrowed::cli::pairs;
use crate::borrowed::server::tokens::text::Contents;
use crate::texts::assert_json;

#[path = "../../crates/cli/src/admin/parsers.rs"]
#[allow(dead_code, reason = "clap reads the plain numbers")]
mod flags;
#[path = "../../crates/tupled/src/remote/resp.rs"]
#[allow(dead_code, reason = "only the reading of replies is fuzzed")]
mod replies;

enum Reads {
    Text(fn(&str)),
    Bytes(fn(&[u8])),
}

const TOKEN: &str = concat!(
    "# ours\n",
    r#"{"name":"a","allow":["read"],"types":["job"],"topics":["a/#"],"spaces":["m*"],"sha256":"#,
    r#""0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"} // old"#,
);

/// Each with its samples.
const PARSERS: [(Reads, &[&str]); 10] = [
    (
        Reads::Text(times),
        &["0", "forever", "7d1h30m1.5s250ms", "2026-01-05T10:00:00.000Z", "9999-12-30T10:00:00+01:00"],
    ),
    (Reads::Text(tokens), &["e42", "c1-2-3", "t1-v", "f1-2-3-4"]),
    (Reads::Text(urls), &["tupleds://a:1,[::1],b.c/main/", "https://example.org:8443/queue/"]),
    (
        Reads::Text(names),
        &["job.resize, =point,*", "data.a[0].b", r#"{"app":"a","group":["g",1]}"#, "1.5GiB", "always"],
    ),
    (Reads::Text(timetable), &["30 2 * * *\nEurope/Berlin", "*/5 0-9 * 1,15 JAN MON\nAustralia/Lord_Howe", "@daily"]),
    (Reads::Text(pairs), &["size.w=640\nsize.h={\"$gt\":1}\nfile=cat.png", "w>=.5", "w=>640"]),
    (Reads::Bytes(form), &["type=job&pattern=%7B%22n%22%3A1%7D&a+b=%C3%A9&c"]),
    (Reads::Bytes(reply), &["$2\r\n{}\r\n", "$-1\r\n", "+OK\r\n", "-LIMIT [count] too many\r\n"]),
    (Reads::Bytes(token_file), &[TOKEN]),
    (Reads::Bytes(rdf_encoding), &["<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><a/>", "\u{FEFF}<a> <b> <c> ."]),
];

pub fn run(input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else { return };
    match PARSERS[usize::from(*choice) % PARSERS.len()].0 {
        Reads::Text(read) => str::from_utf8(bytes).into_iter().for_each(read),
        Reads::Bytes(read) => read(bytes),
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let each = (0..).zip(PARSERS).flat_map(|(choice, (_, texts))| texts.iter().map(move |text| (choice, text)));
    let token = [&[1], tupled_link::fuzzing::sample_cursor().as_bytes()].concat();
    each.map(|(choice, text)| [&[choice], text.as_bytes()].concat()).chain([token]).collect()
}

fn reads_back<T: FromStr<Err: Debug> + Display>(text: &str) {
    if let Ok(spelled) = text.parse::<T>().map(|value| value.to_string()) {
        assert_eq!(spelled.parse::<T>().unwrap().to_string(), spelled);
    }
}

fn times(text: &str) {
    if let Ok(span) = text.parse::<Span>() {
        assert_eq!(span.to_string().parse(), Ok(span));
    }
    let now = Now::at(0);
    if let Ok(time) = now.parse_timestamp(text) {
        let mut spelled = Vec::new();
        now.write_timestamp(time, &mut spelled);
        assert_eq!(now.parse_timestamp(str::from_utf8(&spelled).unwrap().trim_matches('"')), Ok(time));
    }
}

fn tokens(text: &str) {
    let id = Id::parse(text);
    assert_eq!(Id::parse(&id.to_string()), id);
    tupled_link::fuzzing::read_cursor(text);
    let spellings = [
        ClaimToken::parse(text).map(ClaimToken::spelled),
        TxnToken::parse(text).map(TxnToken::spelled),
        Cursor::parse(text).map(Cursor::spelled),
    ];
    spellings.into_iter().flatten().for_each(|spelled| assert_eq!(spelled.to_string(), text));
}

fn urls(text: &str) {
    reads_back::<Address>(text);
    reads_back::<PublicUrl>(text);
}

fn names(text: &str) {
    if let Some(path) = Path::parse("data", text) {
        assert_eq!(Path::parse("data", &path.to_string()).unwrap().steps(), path.steps());
    }
    if let Ok(Some(identity)) = Identity::parse(text) {
        assert_json(identity.text().as_bytes());
    }
    _ = (TypeSet::parse(text), Path::of_field(text), flags::size(text), flags::sync(text));
}

fn timetable(text: &str) {
    /// Some hours before Europe's clocks go back in 2026.
    const START: u64 = 1_792_879_200_000;
    let (line, zone) = text.split_once('\n').unwrap_or((text, "UTC"));
    let data = members([("cron", quoted(line)), ("zone", quoted(zone))]);
    let Ok(timetable) = Timetable::parse(Json::new(&data)) else { return };
    let Some(first) = timetable.after(START) else { return };
    assert!(first > START);
    assert_eq!(timetable.after(first - 1), Some(first));
    assert!(timetable.after(first).is_none_or(|second| second > first));
}

fn pairs(text: &str) {
    let words = Vec::from_iter(text.lines().map(String::from));
    words.iter().for_each(|word| _ = pairs::check_test(word));
    pairs::object(&words).into_iter().for_each(|object| assert_json(object.as_bytes()));
}

fn form(bytes: &[u8]) {
    tupled_server::form_pairs(bytes).for_each(drop);
}

/// A reply is read only once it is whole, whatever follows it.
fn reply(bytes: &[u8]) {
    if let Ok(Some((reply, length))) = replies::read_reply(bytes) {
        assert_eq!(replies::read_reply(&bytes[..length - 1]), Ok(None));
        assert_eq!(replies::read_reply(&bytes[..length]), Ok(Some((reply, length))));
    }
}

/// Removing one token from a sound file leaves just the others.
fn token_file(bytes: &[u8]) {
    let contents = Contents::parse(bytes);
    let names = |contents: &Contents| Vec::from_iter(contents.tokens.iter().map(|token| token.access.name.clone()));
    for (position, token) in contents.tokens.iter().enumerate().filter(|_| contents.fault.is_none()) {
        let (rest, mut others) = (Contents::parse(contents.without(token).as_bytes()), names(&contents));
        others.remove(position);
        assert_eq!((names(&rest), rest.fault), (others, None));
    }
}

fn rdf_encoding(bytes: &[u8]) {
    _ = tupled_rdf::decode(bytes);
}
