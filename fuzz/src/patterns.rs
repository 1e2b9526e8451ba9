//! The input is a pattern, a line break, and data. Checking agrees with serde_json, and matching with logic.

use serde::de::IgnoredAny;
use serde_json::Value;
use tupled_model::json;
use tupled_model::limits::Limits;
use tupled_model::pattern::Pattern;
use tupled_model::pattern::expression::Compiling;

pub fn run(input: &[u8]) {
    let Some((pattern, data)) = str::from_utf8(input).ok().and_then(|text| text.split_once('\n')) else { return };
    let parse = |text: &str| Pattern::parse(text, &Limits::default(), Compiling::Allowed);
    let parsed = parse(pattern);
    let Ok(compact) = json::check(data, Limits::default().nesting) else { return };
    serde_json::from_str::<IgnoredAny>(data).expect("what passes is JSON");
    // serde_json has no value for a number such as 1e400.
    if let Ok(value) = serde_json::from_str::<Value>(data) {
        assert_eq!(serde_json::from_str::<Value>(&compact).unwrap(), value);
    }
    if let Ok(same) = parse(&format!(r#"{{"$eq":{data}}}"#)) {
        assert!(same.matches(&compact));
    }
    if let (Ok(pattern), Ok(opposite)) = (parsed, parse(&format!(r#"{{"$not":{pattern}}}"#))) {
        assert_ne!(pattern.matches(&compact), opposite.matches(&compact));
        assert_eq!(parse(pattern.text()).unwrap().matches(&compact), pattern.matches(&compact));
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    let data =
        r#"{"n": 1.50e1, "big": 18446744073709551615, "s": "a\u00e9\ud83d\ude00", "l": [1, "x", null], "$r": {}}"#;
    [
        r#"{"n":{"$gte":8,"$lt":1e400,"$type":"integer"},"big":{"$ne":18446744073709551614,"$gt":-0.0}}"#,
        r#"{"s":{"$prefix":"a","$regex":"^a.+$","$lte":"b"},"gone":{"$exists":false},"$$r":{}}"#,
        r#"{"l":{"$contains":{"$in":[1,2]},"$subset":[1,"x",null,true]}}"#,
        r#"{"$or":[{"l":[{},"x",null]},{"$and":[{"$not":{"n":{"$nin":[15]}}},{"$eq":{"a":[]}}]}]}"#,
    ]
    .map(|pattern| format!("{pattern}\n{data}").into())
    .into()
}
