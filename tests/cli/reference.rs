//! Keeps docs/reference.md true. With `UPDATE_DOCS=1`, rewrites the part that comes from the operation table.

use std::collections::BTreeSet;
use std::fmt::Write;

use tupled_model::call::{Call, synopsis};
use tupled_model::error::Code;
use tupled_model::operation::{OPERATIONS, Op, Operation};
use tupled_model::parameter::{Kind, Param};

use crate::harness::{Running, Server};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
const START: &str = "<!-- Generated from the operation table: UPDATE_DOCS=1 cargo test -p tupled-cli reference -->\n";
const END: &str = "<!-- End of the generated part. -->\n";

fn page() -> String {
    std::fs::read_to_string(PATH).unwrap()
}

fn shell_word(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_plain { word.to_owned() } else { format!("'{word}'") }
}

/// The first example in the operation's help.
fn command_example(operation: &Operation) -> String {
    let help = std::process::Command::new(crate::harness::PROGRAM).args([operation.name, "--help"]).output().unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    help.split_once("Examples:\n").unwrap().1.lines().next().unwrap().trim().to_owned()
}

fn resp_words(operation: &Operation) -> impl Iterator<Item = &str> {
    operation.op.has_space().then_some("main").into_iter().chain(operation.example.iter().copied())
}

fn errors(op: Op) -> &'static str {
    match op {
        Op::Write => {
            "`CONFLICT` if the key is in use and `on_conflict` is `error`; `NOTFOUND` for an unknown need; `LOST` if `txn` has ended"
        }
        Op::Read => {
            "*no match*; `CONFLICT` if the `reader` is bound to another template; `NOPERM` if it is another token's; `LOST` if `txn` has ended"
        }
        Op::Take => "*no match*; `LOST` if `txn` has ended",
        Op::Claim | Op::Query => "*no match*",
        Op::Ack | Op::Release | Op::Fail => "`LOST` if the claim has ended",
        Op::Renew => "`LOST` if the claim or transaction has ended",
        Op::Show => "`NOTFOUND`",
        Op::Outcome => "*no match* while it is still to be done; `NOTFOUND`; `INVALID` if it has no `record_ttl`",
        Op::Update => {
            "`NOTFOUND`; `CONFLICT` if `if_version` differs, or if it patches a claimed entry without `claim`; `LOST` if `claim` or `txn` has ended"
        }
        Op::Delete => {
            "`NOTFOUND`; `CONFLICT` if `if_version` is given and differs, or the entry is claimed; `LOST` if `txn` has ended"
        }
        Op::Purge | Op::Retry => "`TOOOLD` if `unchanged_since` is older than the history kept",
        Op::Follow => "`TOOOLD` if the cursor is older than the history kept",
        Op::Atomic => "*no match*; the error of the first step that has one",
        Op::Commit => "`CONFLICT` if someone else got to an entry that it used; `LOST` if it has ended",
        Op::Abort => "`LOST` if it has ended",
        _ => "only the [general ones](#errors)",
    }
}

fn section(operation: &Operation) -> String {
    let Operation { name, summary, result, op, .. } = operation;
    let options: Vec<_> = operation.options().map(|param| format!("`{}`", param.name())).collect();
    let result = match (result.find('{'), result.rfind('}')) {
        (Some(start), Some(end)) => format!("{}`{}`{}", &result[..start], &result[start..=end], &result[end + 1..]),
        _ => result.to_string(),
    };
    let resp = resp_words(operation).fold(name.to_uppercase(), |line, word| line + " " + &shell_word(word));
    format!(
        "\n### {name}\n\n{summary}.\n\n- **Synopsis:** `{}`\n- **Options:** {}\n- **Result:** {result}\n\
         - **Errors:** {}\n\n```text\n{resp}\n{}\n```\n",
        synopsis(*op).replace("  ", " "),
        options.join(" "),
        errors(*op),
        command_example(operation),
    )
}

fn generated() -> String {
    let mut text = String::from("\n| Operation | What it does |\n|---|---|\n");
    for Operation { name, summary, .. } in OPERATIONS {
        writeln!(text, "| [`{name}`](#{name}) | {summary} |").unwrap();
    }
    text.extend(OPERATIONS.iter().map(section));
    text += "\n## Arguments and options\n\n| Name | Value | Meaning |\n|---|---|---|\n";
    let params = OPERATIONS.iter().flat_map(|operation| operation.arguments.iter().copied().chain(operation.options()));
    for (name, param) in params.map(|param| (param.name(), param)).collect::<BTreeSet<(_, Param)>>() {
        let kind = match param.kind() {
            Kind::Text => "text".to_owned(),
            Kind::Bytes => "bytes".to_owned(),
            Kind::Json => "JSON".to_owned(),
            Kind::Duration => "duration".to_owned(),
            Kind::Integer => "integer".to_owned(),
            Kind::Boolean => "`true` `false`".to_owned(),
            Kind::Choice(choices) => format!("`{}`", choices.join("` `")),
        };
        writeln!(text, "| `{name}` | {kind} | {} |", param.help()).unwrap();
    }
    text + "\n"
}

#[test]
fn the_reference_is_not_stale() {
    let page = page();
    let fresh = [page.split_once(START).unwrap().0, START, &generated(), END, page.split_once(END).unwrap().1].concat();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PATH, fresh).unwrap();
    }
    assert!(page == fresh, "docs/reference.md is stale; run UPDATE_DOCS=1 cargo test -p tupled-cli reference");
    for code in Code::ALL {
        assert!(page.contains(&format!("| `{code}` |")), "the table of errors lacks {code}");
    }
}

/// Gives each placeholder a real value, in a space that has what the examples look for.
fn stage(server: &Server, op: Op) -> impl Fn(&str) -> String {
    server.json(&["drop", "--space", "main"]);
    server.json(&["write", "job", "w=1"]);
    let claim = server.text_of(&["claim", "job"], "claim");
    let id = server.text_of(&["write", "job", "w=640", "--record-ttl", "1h"], "id");
    if op == Op::Outcome {
        server.json(&["ack", &server.text_of(&["claim", "job"], "claim")]);
    }
    let txn = server.text_of(&["begin"], "txn");
    move |word| match word {
        "CLAIM" => claim.clone(),
        "ID" => id.clone(),
        "TXN" => txn.clone(),
        _ => word.to_owned(),
    }
}

#[tokio::test]
async fn every_operations_examples_run() {
    let server = Server::in_memory();
    let space = tupled::Space::connect(server.url()).await.unwrap();
    for operation in OPERATIONS {
        let words: Vec<_> = resp_words(operation).map(str::to_owned).collect();
        let real = stage(&server, operation.op);
        let words: Vec<_> = words.iter().map(|word| real(word)).collect();
        let call = Call::from_words(operation.op, words.iter().map(String::as_bytes)).unwrap();
        let reply = space.request(call.into_owned()).await;
        assert!(matches!(reply, Ok(Some(_))), "{}: {reply:?}", operation.name);
        let real = stage(&server, operation.op);
        let command: Vec<_> = command_example(operation).split(' ').map(real).collect();
        let ending = if operation.op == Op::Follow { " --limit 1" } else { "" };
        Running::start(&mut server.shell(&(command.join(" ") + ending))).finish().ok();
    }
}

#[test]
fn every_pattern_matches_what_the_reference_says_and_not_the_other() {
    let (server, page) = (Server::in_memory(), page());
    let table = page.split_once("| Pattern | Matches | Does not match | Rule |\n|---|---|---|---|\n").unwrap().1;
    for row in table.lines().take_while(|line| !line.is_empty()) {
        let cells: Vec<_> = row.split('|').skip(1).take(3).map(|cell| cell.trim().trim_matches('`')).collect();
        server.feed(&["import", "-", "--type", "sample"], format!("[{},{}]", cells[1], cells[2])).ok();
        let matched = server.json(&["list", "sample", cells[0]]);
        assert_eq!(matched["data"], serde_json::from_str::<serde_json::Value>(cells[1]).unwrap(), "{row}");
        server.json(&["purge", "sample"]);
    }
}

#[test]
fn every_flag_in_the_table_of_limits_exists() {
    let (help, page) = (Server::in_memory().run(&["serve", "--help"]).ok(), page());
    let flags: Vec<_> =
        page.split_once("## Limits").unwrap().1.split('`').filter(|code| code.starts_with("--")).collect();
    assert!(flags.len() >= 7);
    for flag in flags {
        assert!(help.contains(flag), "serve has no {flag}");
    }
}
