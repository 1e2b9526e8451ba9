//! Durations, timestamps and ids that are accepted read back from their own spelling.

use tupled_model::time::{Now, Span};
use tupled_model::token::Id;

pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    if let Ok(span) = text.parse::<Span>() {
        assert_eq!(span.to_string().parse(), Ok(span));
    }
    let now = Now::at(0);
    if let Ok(time) = now.parse_timestamp(text) {
        let mut spelled = Vec::new();
        now.write_timestamp(time, &mut spelled);
        assert_eq!(now.parse_timestamp(str::from_utf8(&spelled).unwrap().trim_matches('"')), Ok(time));
    }
    let id = Id::parse(text);
    assert_eq!(Id::parse(&id.to_string()), id);
}

pub fn samples() -> Vec<Vec<u8>> {
    crate::text::bytes([
        "0",
        "forever",
        "7d1h30m1.5s250ms",
        "2026-01-05T10:00:00.000Z",
        "9999-12-30T10:00:00+01:00",
        "e42",
    ])
}
