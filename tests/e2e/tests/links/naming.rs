//! `scope NAME`.

use serde_json::{Value, json};
use tupled::Code;
use tupled_e2e::{Server, eventually};

use crate::rig::{attempt, command, count, entries, line, link, numbers, run, until_count, until_state, url_of};

#[tokio::test]
async fn a_name_covers_that_space_and_no_other() {
    let (server, spaces) = line::<3>().await;
    let ([a, b, c], far) = (&spaces, url_of(&server, "s2"));
    for (n, space) in [a, b, c, c].into_iter().enumerate() {
        run(space, &format!(r#"write job {{"n":{n}}}"#)).await;
    }
    assert_eq!(run(a, "read job {} scope s1").await["data"]["n"], 1);
    assert_eq!(numbers(a, &format!("job {{}} scope {far}")).await, [2, 3]);
    assert_eq!(numbers(a, &format!("job {{}} scope {}", url_of(&server, "s0"))).await, [0]);
    let groups = json!({"count": 1, "groups": [{"value": 1, "count": 1}], "unreachable": []});
    assert_eq!(run(a, "count job {} scope s1 by data.n").await, groups);
    assert_eq!(run(a, &format!("take job {{}} scope {far} min 3")).await, Value::Null);
    let taken = run(a, &format!("take job {{}} scope {far} min 2")).await;
    assert_eq!([&taken[0]["data"]["n"], &taken[1]["data"]["n"]], [2, 3]);
    assert_eq!(run(a, "purge job {} scope s1").await["count"], 1);
    assert_eq!(run(a, "claim job {} scope s1").await, Value::Null);

    let writing = async {
        eventually("the wait", async || run(b, "waiters").await["waiters"] != json!([])).await;
        for (n, space) in [(4, a), (5, c), (6, b)] {
            run(space, &format!(r#"write job {{"n":{n}}}"#)).await;
        }
    };
    assert_eq!(tokio::join!(run(a, "claim job {} scope s1 wait 1m"), writing).0["data"]["n"], 6);
    assert_eq!(numbers(a, "job {} state ready").await, [0, 4]);
}

#[tokio::test]
async fn a_where_is_judged_only_in_the_space_that_is_named() {
    let (_server, [a, b]) = line().await;
    for (space, iri) in [(&a, "urn:here"), (&b, "urn:there")] {
        run(space, &format!("write order <urn:o><urn:price>2. format turtle graph {iri}")).await;
    }
    assert_eq!(run(&a, "take order {} scope s1 where {?o<urn:price>2}").await["graph"], "urn:there");
    assert_eq!(run(&a, "take order {} scope s1 where {?o<urn:price>2}").await, Value::Null);
    run(&a, "write order <urn:o><urn:price>3. format turtle graph urn:sent scope s1").await;
    until_count(&b, "order {} where {?o<urn:price>3}", 1).await;
    let clash = attempt(&a, "write order <urn:o><urn:price>4. format turtle graph urn:here scope s1").await;
    assert_eq!(clash.unwrap_err().code(), Code::Conflict, "this space's own graph must stay");
}

#[tokio::test]
async fn an_unknown_name_lists_the_known_ones_and_a_space_that_is_down_is_named() {
    let (server, [a, _, _]) = line().await;
    let closed = Server::stopped();
    link(&a, "away", &url_of(&closed, "main"), json!({})).await;
    for op in ["read", "take", "claim", "list", "count", "purge", "follow", "write"] {
        let error = attempt(&a, &format!("{op} job {{}} scope offic")).await.unwrap_err();
        let known = format!("away, s1, {}", url_of(&server, "s2"));
        assert!(error.code() == Code::Invalid && error.message().ends_with(&known), "{op}: {error}");
    }
    let alone = attempt(&a.with_name("alone").unwrap(), "count job {} scope s1").await.unwrap_err();
    assert!(alone.message().contains("has no links"), "{alone}");
    assert_eq!(run(&a, "count job {} scope away").await, json!({"count": 0, "unreachable": ["away"]}));
    let complaint = command(&url_of(&server, "s0"), "", &["read", "job", "--scope", "away", "--wait", "0"]).await;
    assert!(complaint.unwrap_err().contains("could not be reached: away"));
}

#[tokio::test]
async fn a_write_to_a_name_is_never_available_here_and_leaves_this_spaces_keys_and_rules_alone() {
    let (server, [a, _, c]) = line().await;
    let scope = format!("scope {}", url_of(&server, "s2"));
    run(&a, r#"write light {"n":0} key hall"#).await;
    run(&a, r#"write sys.rule {"type":"light","consume":true} key swallow"#).await;
    let first = run(&a, &format!(r#"write light {{"n":1}} key hall priority 3 {scope} request_id once"#)).await;
    until_count(&c, "light {}", 1).await;
    assert_eq!(run(&a, &format!(r#"write light {{"n":1}} key hall priority 3 {scope} request_id once"#)).await, first);
    let arrived = run(&c, "read light {} key hall").await;
    assert_eq!([&arrived["origin"], &arrived["priority"], &arrived["version"]], [&first["id"], &json!(3), &json!(1)]);

    for (n, on_conflict) in [(2, "replace"), (3, "keep"), (4, "error")] {
        run(&a, &format!(r#"write light {{"n":{n}}} key hall on_conflict {on_conflict} {scope}"#)).await;
    }
    until_count(&a, "light {} state moving", 0).await;
    assert_eq!((numbers(&a, "light {} state ready").await, numbers(&c, "light {}").await), (vec![0], vec![2]));
    let dead = entries(&a, "light {} state dead").await;
    assert!(dead.len() == 1 && dead[0]["error"].as_str().unwrap().contains("already in use there"), "{dead:?}");
}

#[tokio::test]
async fn a_write_that_cannot_go_is_refused_and_stores_nothing() {
    let (server, [a, _]) = line().await;
    link(&a, "narrow", &url_of(&server, "other"), json!({"share": ["note"]})).await;
    let txn = run(&a, "begin").await["txn"].as_str().unwrap().to_owned();
    let need = run(&a, "write need {}").await["id"].clone();
    for (command, code) in [
        ("write job {} scope all".into(), Code::Invalid),
        (format!("write job {{}} scope s1 txn {txn}"), Code::Invalid),
        (format!("write job {{}} scope s1 needs [{need}]"), Code::Invalid),
        (r#"atomic [{"op":"write","type":"job","data":{},"scope":"s1"}]"#.into(), Code::Invalid),
        (r#"write sys.rule {"type":"job","consume":true} key r scope s1"#.into(), Code::Invalid),
        (r#"write sys.rule {"type":"a","write":[{"type":"job","data":{},"scope":"s1"}]} key r"#.into(), Code::Invalid),
        (String::from("write job {} scope narrow"), Code::NoPerm),
    ] {
        assert_eq!(attempt(&a, &command).await.unwrap_err().code(), code, "{command}");
    }
    assert_eq!(count(&a, "job,sys.rule {} scope all").await, 0);
}

#[tokio::test]
async fn writes_to_a_space_that_is_down_wait_through_a_crash_and_arrive_in_order() {
    let (mut near, mut far, memory) = (Server::durable().await, Server::durable().await, Server::in_memory().await);
    let a = near.connect().await;
    link(&a, "far", &url_of(&far, "main"), json!({})).await;
    link(&a, "memory", &url_of(&memory, "main"), json!({})).await;
    until_state(&near.url(), "memory", "up").await;
    until_state(&near.url(), "far", "up").await;
    assert_eq!(attempt(&a, "write job {} scope memory").await.unwrap_err().code(), Code::Conflict);
    far.kill().await;
    for n in 0..6 {
        let key = if n < 3 { " key status" } else { "" };
        run(&a, &format!(r#"write job {{"n":{n}}} scope far{key}"#)).await;
    }
    assert_eq!((run(&a, "take job {}").await, count(&a, "job {} state moving").await), (Value::Null, 6));
    near.kill().await;
    tokio::join!(near.start(), far.start());
    until_count(&a, "job {}", 0).await;
    assert_eq!(numbers(&far.connect().await, "job {}").await, [2, 3, 4, 5]);
}

#[tokio::test]
async fn a_write_that_is_put_off_stays_moving_until_its_key_is_free() {
    let (server, [a, b]) = line().await;
    let mut third = Server::durable().await;
    link(&b, "third", &url_of(&third, "main"), json!({})).await;
    until_state(&url_of(&server, "s1"), "third", "up").await;
    third.kill().await;
    run(&b, "write order <urn:o><urn:n>1. format turtle graph urn:g scope third").await;
    run(&a, "write order <urn:o><urn:n>2. format turtle graph urn:g scope s1").await;
    run(&b, "write job {}").await;
    assert_eq!(run(&a, "take job {} scope s1 wait 1m").await["type"], "job");
    assert_eq!(count(&a, "order {} state moving").await, 1);
    third.start().await;
    until_count(&b, "order {} state ready where {?o<urn:n>2}", 1).await;
    until_count(&a, "order {}", 0).await;
}
