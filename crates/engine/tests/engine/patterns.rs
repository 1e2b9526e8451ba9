//! What each kind of pattern matches, by scanning and through an index alike.

use tupled_model::limits::Limits;
use tupled_model::pattern::Pattern;
use tupled_model::pattern::expression::Compiling;

use crate::rig::Rig;

/// A pattern for a field, values that match it, and values that do not. An empty value is a missing field.
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("{}", &["1", "null", "[]"], &[""]),
    ("null", &["null"], &["", "0", "false"]),
    ("1", &["1", "1.0", "10e-1"], &["\"1\"", "true", "[1]"]),
    ("0", &["-0.0", "0"], &["1e-400"]),
    ("9007199254740993", &["9007199254740993"], &["9007199254740992", "9007199254740994"]),
    ("18446744073709551615", &["18446744073709551615"], &["18446744073709551614", "1.8446744073709552e19"]),
    ("1e400", &["10e399"], &["1e401"]),
    (r#""é\u0000""#, &[r#""\u00e9\u0000""#], &[r#""é""#]),
    ("[]", &["[]"], &["{}", "[1]"]),
    (r#"["p",{},{"x":1}]"#, &[r#"["p",null,{"y":2,"x":1}]"#], &[r#"["p",1]"#, r#"["p",1,{"x":1},4]"#, r#"{"0":"p"}"#]),
    (r#"{"$eq":{"a":1,"b":[2]}}"#, &[r#"{"b":[2.0],"a":1}"#], &[r#"{"a":1,"b":[2],"c":3}"#]),
    (r#"{"$eq":{}}"#, &["{}"], &[r#"{"a":1}"#, "[]"]),
    (r#"{"$ne":1}"#, &["2", "null"], &["1.0", ""]),
    (r#"{"$in":[1,"a",[2]]}"#, &["1.0", "\"a\"", "[2]"], &["2", ""]),
    (r#"{"$nin":[1]}"#, &["2"], &["1", ""]),
    (r#"{"$gte":8,"$lt":24}"#, &["8", "23.99"], &["24", "\"9\"", "null"]),
    (r#"{"$gt":"\uffff"}"#, &["\"😀\""], &["\"z\"", "1"]),
    (r#"{"$exists":false}"#, &[""], &["null"]),
    (r#"{"$type":"integer"}"#, &["1.0", "1e2", "0"], &["1.5", "\"1\"", "1e-1"]),
    (r#"{"$prefix":"a\"b"}"#, &[r#""a\"bc""#], &[r#""ab""#, "1"]),
    (r#"{"$regex":"b+c$"}"#, &["\"abbc\""], &["\"bcd\"", "[\"bc\"]"]),
    (r#"{"$contains":{"n":{"$gt":1}}}"#, &[r#"[1,{"n":2}]"#], &[r#"{"n":2}"#, "[]"]),
    (r#"{"$subset":["a","b"]}"#, &["[]", r#"["b","b"]"#], &[r#"["a","c"]"#, "\"a\""]),
    (r#"{"$or":[1,{"$exists":false}]}"#, &["1", ""], &["2"]),
    (r#"{"$and":[{"$gt":1},{"$lt":3}]}"#, &["2"], &["3", ""]),
    (r#"{"$not":{"$gt":5}}"#, &["5", "", "\"9\""], &["6"]),
    (r#"{"$$ref":1}"#, &[r#"{"$ref":1}"#, r#"{"\u0024ref":1}"#], &[r#"{"$$ref":1}"#]),
    (r#"{"a":{"$exists":false}}"#, &["{}"], &["", "[]"]),
];

fn wrapped(value: &str) -> String {
    if value.is_empty() { r#"{"g":"}\\"}"#.into() } else { format!(r#"{{"g":"}}\\","f":{value}}}"#) }
}

#[test]
fn each_pattern_matches_what_it_should_and_nothing_else() {
    for (text, matching, others) in CASES {
        let pattern = Pattern::parse(&format!(r#"{{"f":{text}}}"#), &Limits::default(), Compiling::Allowed).unwrap();
        for value in matching.iter().chain(*others) {
            assert_eq!(pattern.matches(&wrapped(value)), matching.contains(value), "{text} against {value}");
        }
    }
}

#[test]
fn an_index_finds_what_a_scan_finds_and_data_comes_back_as_written() {
    for (text, matching, others) in CASES {
        let mut rig = Rig::new(Limits::default());
        for value in others.iter().cycle().take(100).chain(*matching) {
            rig.run(&format!("write t {}", wrapped(value)));
        }
        rig.restart("1s".parse().unwrap(), false);
        let pattern = format!(r#"{{"f":{text}}}"#);
        for value in *matching {
            let taken = rig.words(&["take", "t", &pattern]).1.unwrap().unwrap().expect(text);
            assert!(taken.contains(&format!(r#""data":{},"#, wrapped(value))), "{text} took {taken}");
        }
        assert_eq!(rig.words(&["take", "t", &pattern]).1, Some(Ok(None)), "{text}");
    }
}

#[test]
fn a_pattern_with_many_fields_matches_as_one_with_few_does() {
    let padding: String = (0..40).map(|n| format!(r#""p{n}":{n},"#)).collect();
    for (text, matching, others) in CASES {
        let pattern =
            Pattern::parse(&format!(r#"{{{padding}"f":{text}}}"#), &Limits::default(), Compiling::Allowed).unwrap();
        for value in matching.iter().chain(*others) {
            let data = wrapped(value).replacen('{', &format!("{{{}", padding.replace('p', "\\u0070")), 1);
            assert_eq!(pattern.matches(&data), matching.contains(value), "{text} against {value}");
        }
    }
}
