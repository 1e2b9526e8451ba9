//! `import` of CSV and TSV.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::formats::gzipped;
use crate::harness::{Ended, Server};
use crate::import::stored;

fn import(server: &Server, file: impl AsRef<[u8]>, options: &[&str]) -> Ended {
    server.save("table.csv", file);
    server.run(&[&["import", "table.csv", "--type", "t"], options].concat())
}

/// The data of the entries, and what was said on standard error.
#[track_caller]
fn imported(server: &Server, file: impl AsRef<[u8]>, options: &[&str]) -> (String, String) {
    let ended = import(server, file, options);
    let said = ended.stderr.clone();
    ended.ok();
    let data = stored(server).join(" ");
    server.json(&["purge", "t"]);
    (data, said)
}

#[test]
fn a_table_gives_the_same_entries_however_it_was_saved() {
    let server = Server::in_memory();
    let clean = "zip,town,size,paid\n01067,\"Ré, île\",1.5,true\n10115,\"\"\"B\"\"\",-12,false\n20095,,,\n";
    let expected = concat!(
        r#"{"zip":"01067","town":"Ré, île","size":1.5,"paid":true} "#,
        r#"{"zip":"10115","town":"\"B\"","size":-12,"paid":false} {"zip":"20095","town":null,"size":null,"paid":null}"#
    );
    let with = |separator: &str| clean.replace(',', separator).replace(&format!("Ré{separator}"), "Ré,");
    let (header, rows) = clean.split_once('\n').unwrap();
    let utf16 = format!("\u{FEFF}{}", with("\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [(&str, Vec<u8>); 18] = [
        ("clean", clean.into()),
        ("no last newline", clean.trim_end().into()),
        ("Windows", format!("\u{FEFF}{}", clean.replace('\n', "\r\n")).into()),
        ("old Mac", clean.replace('\n', "\r").into()),
        ("semicolons", with(";").into()),
        ("decimal commas", with(";").replace("1.5", "1,5").into()),
        ("tabs", with("\t").into()),
        ("bars", with("|").into()),
        ("UTF-16", utf16),
        ("gzip", gzipped(clean)),
        ("spaces", with(" , ").into()),
        ("capitals", clean.replace("true", "TRUE").replace("false", "False").into()),
        ("separator named", format!("sep=:\n{}", with(":")).into()),
        ("title", format!("Towns; by size\n{clean}").into()),
        ("details", format!("Towns,,,\nBy,Ann,,\n,,,\n{clean}").into()),
        ("empty rows", format!("\n{header}\n\n  \n{rows},,,\n,,,\n").into()),
        ("empty column", clean.replace('\n', ",\n").into()),
        ("files joined", clean.replace("20095", &format!("\u{FEFF}{header}\n20095")).into()),
    ];
    for (name, bytes) in variants {
        assert_eq!(imported(&server, bytes, &[]).0, expected, "{name}");
    }
    server.feed(&["import", "-", "--type", "t", "--key-field", "zip"], gzipped(with(";"))).ok();
    assert_eq!(stored(&server).join(" "), expected);
    assert_eq!(server.count(&["t", "--key", "01067"]), 1);
}

#[test]
fn a_column_is_numbers_only_if_every_filled_cell_is_one() {
    let server = Server::in_memory();
    // The separator, the cells, the options, what they become, and what is said.
    let cases: [(char, &str, &[&str], &str, &str); 18] = [
        (',', "1 -2.50 .5 1E-3 12345678901234567890", &[], "1 -2.50 0.5 1E-3 12345678901234567890", ""),
        (',', "1 2 007", &[], r#""1" "2" "007""#, r#""007" on line 4 is not a number"#),
        (',', "1234567 a1b2c3d", &[], r#""1234567" "a1b2c3d""#, r#""a1b2c3d" on line 3"#),
        (',', "+4930123 12e4567", &[], r#""+4930123" "12e4567""#, ""),
        (',', "x y 3", &[], r#""x" "y" "3""#, ""),
        (',', "$5 6%", &[], r#""$5" "6%""#, r#""$5" on line 2"#),
        (',', "true 1", &[], r#""true" "1""#, "stays text"),
        (',', "1.10 2", &["--text", "v"], r#""1.10" "2""#, ""),
        (',', "1.234", &[], "1.234", ""),
        (',', "1,234 0.5", &[], "1234 0.5", ""),
        (',', "1,5 2", &[], r#""1,5" "2""#, "--decimal comma"),
        (',', "1,234", &["--decimal", "point"], "1234", ""),
        (';', "1,234", &["--decimal", "comma"], "1.234", ""),
        (';', "1,234 0,5", &[], "1.234 0.5", ""),
        (';', "1.234 1.000,5 2\u{A0}000", &[], "1234 1000.5 2000", ""),
        (';', "1,5 2.5", &[], r#""1,5" "2.5""#, "another decimal mark"),
        (';', "192.168.100.200", &[], r#""192.168.100.200""#, ""),
        (';', "1,234", &["--text", "v"], r#""1,234""#, ""),
    ];
    for (separator, cells, options, values, words) in cases {
        let rows: String = cells.split(' ').map(|cell| format!("a{separator}\"{cell}\"\n")).collect();
        let (data, said) = imported(&server, format!("k{separator}v\n{rows}"), options);
        assert_eq!(data.replace(r#"{"k":"a","v":"#, "").replace('}', ""), values, "{cells}");
        assert!(said.contains(words) && said.is_empty() == words.is_empty(), "{cells}: {said}");
    }
    assert_eq!(imported(&server, "a;b\n1,234;0,5\n", &[]).0, r#"{"a":1.234,"b":0.5}"#);
    let late = format!("k,v\n{}a,x\n", "a,1\n".repeat(2500));
    assert!(imported(&server, late, &[]).0.starts_with(r#"{"k":"a","v":"1"}"#));
}

#[test]
fn the_header_is_found_or_can_be_named() {
    let server = Server::in_memory();
    for (file, options, data) in [
        (",n\n0,5\n", &[][..], r#"{"column1":0,"n":5}"#),
        ("prompt\nHi, you\nBye\n", &[], r#"{"prompt":"Hi, you"} {"prompt":"Bye"}"#),
        ("street\n1 Elm, Ely\n2 Oak, Ayr\n", &[], r#"{"street":"1 Elm, Ely"} {"street":"2 Oak, Ayr"}"#),
        ("tags\na;b\nc;d\n", &["--header-line", "1"], r#"{"tags":"a;b"} {"tags":"c;d"}"#),
        ("book\tn\n\"Emma\" by Austen\t1\n", &[], r#"{"book":"\"Emma\" by Austen","n":1}"#),
        ("By,Ann\n2025,2026\n1,2\n", &["--header-line", "2"], r#"{"2025":1,"2026":2}"#),
        ("Jobs, March 2026\nname,n\na,1\n", &[], r#"{"name":"a","n":1}"#),
        ("a,b\n", &[], ""),
        ("", &[], ""),
    ] {
        assert_eq!(imported(&server, file, options).0, data, "{file}");
    }
    assert!(imported(&server, "cat.png,640\ndog.png,800\n", &[]).1.contains("taken as the header"));
    assert!(imported(&server, "a,b\nx,1\nTotal,1\n", &[]).1.contains("totals"));
}

#[test]
fn a_table_that_is_unsound_or_ambiguous_is_refused_with_its_cause() {
    let server = Server::in_memory();
    let late = |end: &[u8]| [b"a,b\r\n", "\"x\r\ny\",1\r\n\r\n".repeat(700).as_bytes(), end].concat();
    let cases: [(Vec<u8>, &str); 12] = [
        (late(b"x,\"open\r\nx,1\r\n"), "line 2102: a cell opens with a quote"),
        (late(b"\"5 inch,1\r\nx,\"y\"\r\n"), "line 2102: a cell opens with a quote"),
        (late(b"x,1,5\r\n"), "line 2102 has 3 cells"),
        (late(b"x"), "line 2102 has 1 cell"),
        (late(b"\xE9,1"), "line 2102 is not UTF-8"),
        (late(b"x,\"1,234\""), r#"line 2102: "1,234" in the column "b" is ambiguous"#),
        (b"a;b\nx;1.234\n".into(), "--decimal comma for 1234"),
        (b"a,b\n1,5,2,5\n3,5,4,5\n".into(), "line 2 has 4 cells"),
        (b"a,a\n1,2\n".into(), r#"two columns called "a""#),
        (b"1,2\n3,4\n".into(), "add a header"),
        (b"```csv\na,b\n1,2\n```\n".into(), "code fence"),
        (b"PK\x03\x04".into(), "save the sheet as CSV"),
    ];
    for (bytes, words) in cases {
        import(&server, bytes, &[]).refused(2, words);
    }
    import(&server, "a,b\n1,2\n", &["--text", "c"]).refused(2, "there are a, b");
    server.run(&["import", "table.csv"]).refused(2, "--type");
    assert_eq!(server.count(&[]), 0);
}

fn flatten(prefix: &str, value: Value, flat: &mut Map<String, Value>) {
    match value {
        Value::Object(members) => {
            members.into_iter().for_each(|(name, v)| flatten(&format!("{prefix}{name}."), v, flat))
        }
        Value::Array(elements) => (0..).zip(elements).for_each(|(at, v)| flatten(&format!("{prefix}{at}."), v, flat)),
        value => _ = flat.insert(prefix.trim_end_matches('.').into(), value),
    }
}

/// Runs the records as jobs from JSON Lines, and from a table as a German spreadsheet saves it, gzipped.
fn assert_same_results(records: Vec<Value>) {
    let flat = records.into_iter().map(|record| {
        let mut flat = Map::new();
        flatten("", record, &mut flat);
        flat
    });
    let records: Vec<_> = flat.collect();
    let mut style = csv::WriterBuilder::new();
    let mut table = style.delimiter(b';').terminator(csv::Terminator::CRLF).from_writer(Vec::from("\u{FEFF}"));
    table.write_record(records[0].keys()).unwrap();
    for record in &records {
        let cells = records[0].keys().map(|name| match &record[name] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            other => other.to_string().replace('.', ",").to_uppercase(),
        });
        table.write_record(cells).unwrap();
    }
    let server = Server::in_memory();
    server.save("jobs.csv.gz", gzipped(table.into_inner().unwrap()));
    server.save("jobs.jsonl", records.iter().map(|record| format!("{}\n", json!(record))).collect::<String>());
    let [from_json, from_table] = ["jobs.jsonl", "jobs.csv.gz"].map(|file| {
        server.json(&["import", file, "--type", "job", "--key-field", "id"]);
        server.run(&["work", "job", "--result", "done", "--concurrency", "4", "--until-empty", "--", "cat"]).ok();
        let results = server.list("done");
        server.json(&["purge", "done"]);
        assert_eq!(results.len(), records.len());
        BTreeSet::from_iter(results.iter().map(|result| result["data"]["output"].to_string()))
    });
    assert_eq!(from_json.len(), records.len());
    assert_eq!(from_json.symmetric_difference(&from_table).next(), None);
}

#[test]
fn jobs_from_a_gzipped_table_have_the_same_results_as_from_json() {
    let mut random = fastrand::Rng::with_seed(26);
    let records = (0..120).map(|n| {
        json!({
            "id": format!("s{n}"),
            "code": if n == 117 { "00c4".into() } else { random.u32(1..).to_string() },
            "site": {"name": format!("{n} km from \"Añasco\"; west,\nor so"), "checked": random.bool()},
            "at": [f64::from(random.i32(-180_000..180_000)) / 1000.0, f64::from(random.u8(..)) / 4.0],
            "felt": (n % 7 == 3).then(|| random.u64(..)),
        })
    });
    assert_same_results(records.collect());
}

#[test]
fn real_earthquakes_from_a_gzipped_table_have_the_same_results_as_from_json() {
    let Some(folder) = std::env::var_os("TUPLED_SAMPLE_DATA") else {
        return eprintln!("skipped: set TUPLED_SAMPLE_DATA to a folder that holds earthquakes.jsonl");
    };
    let lines = std::fs::read_to_string(std::path::Path::new(&folder).join("earthquakes.jsonl")).unwrap();
    let records: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(records.len(), 1707);
    assert_same_results(records);
}
