//! How `import` tells what a file holds.

use std::io::Write;

use flate2::write::GzEncoder;
use serde_json::json;

use crate::harness::Server;
use crate::import::stored;

const TRIPLE: &str = "<urn:zoo:ant> <urn:zoo:name> \"Zoë\" .\n";

pub fn gzipped(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn rdf_is_known_by_its_content_in_a_file_of_any_name_or_on_standard_input() {
    let server = Server::in_memory();
    let turtle = "# Animals\n@prefix z: <urn:zoo:> .\nz:ant z:name \"Zoë\" .";
    let xml = r#"<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:z="urn:zoo:">
        <rdf:Description rdf:about="urn:zoo:ant" z:name="Zoë"/></rdf:RDF>"#;
    let declared = format!(r#"<?xml version="1.0" encoding="ISO-8859-1"?>{xml}"#);
    let cases: [(&str, Vec<u8>); 8] = [
        ("zoo.owl", turtle.into()),
        ("zoo.rdf", turtle.replace("@prefix z: <urn:zoo:> .", "PREFIX z: <urn:zoo:>").into()),
        ("zoo.ttl", xml.into()),
        ("zoo.xml", declared.chars().map(|c| c as u8).collect()),
        ("zoo.nt.GZ", gzipped(TRIPLE)),
        ("zoo.nt", TRIPLE.replace(" .", " <urn:zoo> .").into()),
        ("zoo.json", r#"{"@context":{"name":"urn:zoo:name"},"@id":"urn:zoo:ant","name":"Zoë"}"#.into()),
        ("zoo", format!("GRAPH <urn:zoo> {{ {TRIPLE} }}").into()),
    ];
    for (name, bytes) in cases {
        server.save(name, &bytes);
        for from in [name, "-"] {
            server.feed(&["import", from], if from == "-" { &bytes[..] } else { b"" }).ok();
            assert_eq!(server.json(&["take", "graph", "--wait", "0"])["rdf"], TRIPLE, "{name} as {from}");
        }
    }
}

#[test]
fn turtle_that_starts_with_a_relative_iri_is_not_taken_for_xml() {
    let server = Server::in_memory();
    server.save("zoo.ttl", b"<ant> <eats> <leaf>.\n");
    server.run(&["import", "zoo.ttl", "--graph", "http://zoo.example/"]).ok();
    assert!(server.text_of(&["read", "graph"], "rdf").starts_with("<http://zoo.example/ant> "));
}

#[test]
fn a_format_that_is_given_is_not_second_guessed() {
    let server = Server::in_memory();
    let import = |format, text: &str| server.feed(&["import", "-", "--type", "t", "--format", format], text);
    import("csv", "url\nhttp://a/?b=1,2\nhttp://c/\n").ok();
    import("tsv", "a,b\tc\n1,x\t2\n").ok();
    import("jsonl", r#"[{"n":1}]"#).ok();
    import("turtle", "{}").refused(2, "line 1");
    import("json", "a,b\n1,2\n").refused(2, "--format csv");
    let expected = [r#"{"url":"http://a/?b=1,2"}"#, r#"{"url":"http://c/"}"#, r#"{"a,b":"1,x","c":2}"#, r#"[{"n":1}]"#];
    assert_eq!(stored(&server), expected);
}

#[test]
fn pages_end_to_end_give_an_entry_for_each_element() {
    let server = Server::in_memory();
    for text in [r#"[{"n":1},{"n":2}][{"n":3}]"#, "[]\n[{\"n\":1}]\n[{\"n\":2},{\"n\":3}]\n[]\n"] {
        server.save("pages.json", text);
        server.json(&["import", "pages.json", "--type", "t"]);
        assert_eq!(stored(&server), [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#]);
        server.json(&["purge", "t"]);
    }
    server.save("pages.jsonl", "[{},{}]\n[{}]\n");
    server.run(&["import", "pages.jsonl", "--type", "t"]).refused(2, "--format json for");
    assert_eq!(server.json(&["import", "pages.jsonl", "--type", "t", "--format", "json"])["count"], 3);
    assert_eq!(server.feed(&["import", "-", "--type", "t"], "[{},1]\n[{},2]\n").json()["count"], 2);
}

#[test]
fn a_record_that_replaces_another_is_reported() {
    let server = Server::in_memory();
    let ended = server.feed(&["import", "-", "--type", "t", "--key-field", "k"], "{\"k\":1}\n{\"k\":2}\n{\"k\":1}\n");
    assert!(ended.stderr.contains("1 of the records replaced") && ended.stderr.contains("line 3"), "{ended:?}");
    assert_eq!(server.count(&["t"]), 2);

    let whole = |version| json!({"type": "u", "data": {}, "key": "k", "version": version}).to_string();
    assert_eq!(server.feed(&["import", "-", "--space", "a"], whole(4)).stderr, "");
    assert!(server.feed(&["import", "-", "--space", "b"], whole(4) + &whole(5)).stderr.contains("replaced"));
}
