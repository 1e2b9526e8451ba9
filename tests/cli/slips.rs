//! A pattern that would match nothing by a slip is told its mend.

use crate::harness::{Running, Server};

#[test]
fn a_comparison_spelled_as_a_pair_is_told_its_mend() {
    let server = Server::in_memory();
    let cases = [
        ("w=>640", r#"w='{"$gte":640}'"#),
        ("w=<640", r#"w='{"$lte":640}'"#),
        ("w=>=640", r#"w='{"$gte":640}'"#),
        ("w=!=cat", r#"w='{"$ne":"cat"}'"#),
        ("w==640", "write w=640"),
        ("w===640", "write w=640"),
        ("w>=.5", r#"w='{"$gte":0.5}'"#),
        ("w <= 3", r#"w='{"$lte":3}'"#),
        ("w = 3", "between the name and its ="),
        ("w=-.5", "write w=-0.5"),
        (r#"w={"$gte":.5}"#, "is not JSON"),
        ("w=[a,b]", "is not JSON"),
    ];
    for (pair, mend) in cases {
        server.run(&["take", "job", pair, "--wait", "0"]).refused(2, mend);
    }
    for command in [&["export", "job", "w==1"][..], &["work", "job", "w==1", "--until-empty", "--", "true"]] {
        server.run(command).refused(2, "write w=1");
    }
    Running::start(&mut server.shell("tupled count job w=>640")).finish().refused(2, "a > that the shell took");
}

#[test]
fn text_that_looks_like_a_slip_can_be_written_and_matched() {
    let server = Server::in_memory();
    server.json(&["write", "note", "a=>quoted", "b=<urn:x>", "c=", "d=[draft] plan", "e==", "f=007"]);
    assert_eq!(server.count(&["note", r#"a=">quoted""#, "b=<urn:x>", r#"c="""#, "d=[draft] plan", "e==", "f=007"]), 1);
}

#[test]
fn an_option_in_the_patterns_place_is_told_its_mend() {
    let server = Server::in_memory();
    server.run(&["take", "job", "wait=2s", "--wait", "0"]).refused(2, "--wait 2s");
    let doubted = server.run(&["take", "job", "limit=5", "--wait", "0"]);
    assert!(doubted.status == Some(1) && doubted.stderr.contains("--limit 5"), "{doubted:?}");

    let id = server.text_of(&["write", "job", "{}", "--key", "cat"], "id");
    server.json(&["fail", &server.text_of(&["claim", "job"], "claim"), "--retry", "false"]);
    let cases: [(&[&str], &str); 9] = [
        (&["export", "job", "state=dead"], "--state dead"),
        (&["count", "job", "state=dead"], "--state dead"),
        (&["list", "job", r#"{"state":"dead"}"#], "--state dead"),
        (&["count", "job", "by=state"], "--by state"),
        (&["purge", "job", "dry-run=true"], "--dry-run"),
        (&["retry", "job", "key=cat"], "--key cat"),
        (&["retry", "job", &format!("id={id}")], "--id e"),
        (&["list", "job", "limit=5"], "--limit 5"),
        (&["work", "job", "concurrency=4", "--until-empty", "--", "true"], "--concurrency 4"),
    ];
    for (command, mend) in cases {
        server.run(command).refused(2, mend);
    }
}

#[test]
fn a_field_may_have_an_options_name() {
    let server = Server::in_memory();
    assert_eq!(server.count(&["task", "state=ready"]), 0);
    server.json(&["write", "task", "n=1"]);
    for pair in ["state=Ohio", "id=7", "key=other", "state=dead", r#"state={"$eq":"ready"}"#] {
        assert_eq!(server.count(&["task", pair]), 0, "{pair}");
    }
    server.json(&["write", "task", "state=ready", "wait=2s"]);
    assert_eq!(server.count(&["task", "state=ready"]), 1);
    server.json(&["take", "task", "wait=2s"]);
}
