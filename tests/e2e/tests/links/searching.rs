use serde_json::{Value, json};
use tupled::Code;
use tupled_e2e::{Server, soon, until_waiters};

use crate::rig::*;

fn start(space: &tupled::Space, command: &'static str) -> tokio::task::JoinHandle<Value> {
    let space = space.clone();
    tokio::spawn(async move { run(&space, command).await })
}

#[tokio::test]
async fn a_read_copies_and_a_take_moves_with_all_that_the_entry_had() {
    let (_server, [a, b, c]) = line().await;
    let written = run(&c, r#"write job {"n":1.0} key k priority 7 ttl 1h max_attempts 3 as {"app":"x"}"#).await;
    assert_eq!(run(&a, "take job {}").await, Value::Null);
    let mut copy = run(&a, "read job {} scope all").await;
    assert_eq!((&copy["id"], count(&c, "job {}").await), (&written["id"], 1));

    let by_id = attempt(&a, &format!("take job {{}} scope all id {}", written["id"].as_str().unwrap())).await;
    assert_eq!(by_id.unwrap_err().code(), Code::Invalid);
    let claim = run(&a, "claim job {} scope all").await;
    run(&a, &format!("release {}", claim["claim"].as_str().unwrap())).await;
    until_count(&c, "job {}", 0).await;
    let moved = run(&b, "take job {} scope all").await;
    assert_ne!(moved["id"], written["id"]);
    (copy["id"], copy["origin"]) = (moved["id"].clone(), written["id"].clone());
    assert_eq!(moved, copy);
    let events = run(&c, "follow job {} after start").await;
    assert_eq!(
        Vec::from_iter(events["events"].as_array().unwrap().iter().map(|event| &event["event"])),
        ["written", "moved"]
    );
}

#[tokio::test]
async fn a_wait_covers_every_space_and_sends_nothing_while_it_lasts() {
    let (server, [a, _b, c]) = line().await;
    let taking = start(&a, "take job {} scope all wait 1m");
    until_waiters(&c, 1).await;
    let sent = async || report(&url_of(&server, "s0")).await["links"][0]["sent"]["messages"].as_u64().unwrap();
    let before = sent().await;
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    assert_eq!(sent().await, before);
    run(&c, r#"write job {"n":1}"#).await;
    assert_eq!(taking.await.unwrap()["data"]["n"], 1);

    let cancelled = start(&a, "take job {} scope all wait 1m request_id r");
    until_waiters(&c, 1).await;
    run(&a, "cancel r").await;
    assert_eq!(cancelled.await.unwrap(), Value::Null);
    until_waiters(&c, 0).await;
}

#[tokio::test]
async fn a_repeated_take_goes_straight_to_where_the_last_was_found() {
    let (server, [a, b, _c, _d]) = line().await;
    for n in 0..20 {
        run(&b, &format!(r#"write job {{"n":{n}}}"#)).await;
    }
    run(&a, "take job {} scope all").await;
    for n in 1..20 {
        assert_eq!(run(&a, "take job {} scope all").await["data"]["n"], n);
    }
    let beyond = report(&url_of(&server, "s2")).await["links"][0]["sent"]["messages"].as_u64().unwrap();
    assert!(beyond < 15, "{beyond} messages went past the space that had the entries");
}

#[tokio::test]
async fn an_entry_that_arrives_is_kept_for_the_caller_it_came_for() {
    let (_server, [a, b]) = line().await;
    let _longer_wait = start(&a, "take job {} wait 1m");
    until_waiters(&a, 1).await;
    run(&b, r#"write job {"n":1}"#).await;
    assert_eq!(run(&a, "take job {} scope all").await["data"]["n"], 1);
}

#[tokio::test]
async fn sites_that_fight_over_one_entry_all_make_progress() {
    let (_server, spaces) = line::<3>().await;
    run(&spaces[0], r#"write counter {"n":0} key only"#).await;
    let add = async |space: &tupled::Space| {
        for _ in 0..20 {
            let txn = run(space, "begin lease 2m").await["txn"].as_str().unwrap().to_owned();
            let n = run(space, &format!("take counter {{}} scope all wait 1m txn {txn}")).await["data"]["n"]
                .as_u64()
                .unwrap();
            run(space, &format!(r#"write counter {{"n":{}}} key only txn {txn}"#, n + 1)).await;
            run(space, &format!("commit {txn}")).await;
        }
    };
    soon("the counting", futures_util::future::join_all(spaces.iter().map(add))).await;
    assert_eq!(run(&spaces[0], "take counter {} scope all wait 1m").await["data"]["n"], 60);
}

#[tokio::test]
async fn an_abort_leaves_a_moved_entry_here_and_free_for_the_next() {
    let (_server, [a, b]) = line().await;
    run(&b, r#"write job {"n":1}"#).await;
    let txn = run(&a, "begin").await["txn"].as_str().unwrap().to_owned();
    run(&a, &format!("take job {{}} scope all txn {txn}")).await;
    run(&a, &format!("abort {txn}")).await;
    assert_eq!(count(&a, "job {} state ready").await, 1);
    for barred in [format!("read job {{}} scope all txn {txn}"), "read job {} scope all reader r".into()] {
        assert_eq!(attempt(&a, &barred).await.unwrap_err().code(), Code::Invalid);
    }
}

#[tokio::test]
async fn a_search_passes_over_lanes_and_what_this_space_refuses() {
    let (_server, [a, b]) = line().await;
    run(&a, r#"write sys.type {"pattern":{"n":{"$gt":0}}} key job"#).await;
    run(&a, r#"write job {"n":9} key taken delay 1h"#).await;
    for rest in
        [r#"{"n":1} lane l"#, r#"{"n":0}"#, r#"{"n":2} key taken"#, r#"{"n":3} to {"app":"other"}"#, r#"{"n":4}"#]
    {
        run(&b, &format!("write job {rest}")).await;
    }
    assert_eq!(run(&a, "take job {} scope all").await["data"]["n"], 4);
    assert_eq!(run(&a, "take job {} scope all wait 200ms").await, Value::Null);
    until_count(&b, "job {} state moving", 0).await;
    assert_eq!(numbers(&b, "job {} state ready").await, [1, 0, 2, 3]);
}

#[tokio::test]
async fn min_gathers_from_several_spaces_and_moves_nothing_until_there_is_enough() {
    let (_server, [a, b, c]) = line().await;
    run(&a, r#"write job {"n":1}"#).await;
    run(&b, r#"write job {"n":2}"#).await;
    assert_eq!(run(&a, "read job {} scope all min 2").await.as_array().unwrap().len(), 2);
    let taking = start(&a, "take job {} scope all min 3 wait 1m");
    until_waiters(&c, 1).await;
    assert_eq!(count(&b, "job {} state ready").await, 1);
    run(&c, r#"write job {"n":3}"#).await;
    assert_eq!(taking.await.unwrap().as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn min_does_not_count_on_entries_that_a_lane_holds_up_here() {
    let (_server, [a, b]) = line().await;
    for n in 0..3 {
        run(&a, &format!("write job [{n}] lane busy")).await;
    }
    run(&a, "claim job {}").await;
    for n in 3..5 {
        run(&b, &format!("write job [{n}]")).await;
    }
    let taken = run(&a, "take job {} scope all min 2 limit 2").await;
    assert_eq!((&taken[0]["data"], &taken[1]["data"]), (&json!([3]), &json!([4])));
}

#[tokio::test]
async fn list_count_and_purge_cover_every_space_and_name_those_out_of_reach() {
    let (_server, spaces) = line::<3>().await;
    for n in 0..10 {
        run(&spaces[n % 3], &format!(r#"write job {{"n":{n},"odd":{}}}"#, n % 2)).await;
    }
    let a = &spaces[0];
    let (mut seen, mut after) = (Vec::new(), String::new());
    loop {
        let page = run(a, &format!("list job {{}} scope all limit 2{after}")).await;
        seen.extend(page["entries"].as_array().unwrap().iter().map(|entry| entry["data"]["n"].as_u64().unwrap()));
        let Some(next) = page["next"].as_str() else { break };
        after = format!(" after {next}");
    }
    seen.sort_unstable();
    assert_eq!(seen, Vec::from_iter(0..10));
    let groups = json!([{"value": 0, "count": 5}, {"value": 1, "count": 5}]);
    assert_eq!(
        run(a, "count job {} scope all by data.odd").await,
        json!({"count": 10, "groups": groups, "unreachable": []})
    );
    assert_eq!(count(a, "sys {} scope all").await, 1, "configuration never crosses");

    let away = tupled_e2e::Server::stopped();
    link(a, "away", &away.url(), json!({})).await;
    assert_eq!(run(a, r#"purge job {"odd":1} scope all"#).await, json!({"count": 5, "unreachable": ["away"]}));
    let typed = a.count("job").scope(tupled::Scope::All).await.unwrap();
    assert_eq!((typed.count, json!(typed.unreachable)), (5, json!(["away"])));
}

#[tokio::test]
async fn a_graph_is_found_by_where_and_moves_and_mirrors_whole() {
    let (server, [a, b]) = line().await;
    for n in [1, 2] {
        run(&b, &format!("write order <urn:o>\t<urn:price>\t{n}\t. format turtle graph urn:g{n}")).await;
    }
    link(&a, "s1", &url_of(&server, "s1"), json!({"mirror": {"into": "copy"}})).await;
    let taken = run(&a, "take order {} scope all wait 1m where {?o\t<urn:price>\t2}").await;
    assert_eq!(taken["graph"], "urn:g2");
    assert!(taken["rdf"].as_str().unwrap().contains(r#""2""#));
    let copy = a.with_name("copy").unwrap();
    assert_eq!(run(&copy, "read order {} wait 1m where {?o\t<urn:price>\t1}").await["graph"], "urn:g1");
}

#[tokio::test]
async fn a_repeated_take_of_a_graph_moves_no_second_one() {
    let (_server, [a, b]) = line().await;
    for n in [1, 2] {
        run(&b, &format!("write order <urn:o>\t<urn:price>\t{n}\t. format turtle")).await;
    }
    let take = "take order {} scope all format turtle where {?s\t?p\t?o} request_id once";
    assert_eq!(run(&a, take).await, run(&a, take).await);
    assert_eq!((count(&a, "order {}").await, count(&b, "order {} state ready").await), (0, 1));
}

#[tokio::test]
async fn a_space_that_is_reached_but_cannot_search_gives_its_error_in_place_of_no_match() {
    let (here, there) = (Server::in_memory().await, Server::with_flags(&["--memory", "--max-pattern", "1KiB"]).await);
    let (a, long) = (here.connect().await, "x".repeat(2000));
    link(&a, "strict", &there.url(), json!({})).await;
    until_reaching(&here.url(), 1).await;
    let pattern = format!(r#"{{"s":"{long}"}}"#);
    for search in [
        format!("read job {pattern} scope all"),
        format!("take job {pattern} scope all wait 50ms"),
        format!("claim job {{}} scope all where {{?s<urn:{long}>1}}"),
    ] {
        let error = attempt(&a, &search).await.unwrap_err();
        assert!(error.code() == Code::Limit && error.message().contains("the linked space strict"), "{error}");
    }
    run(&a, &format!("write job {pattern}")).await;
    assert_eq!(run(&a, &format!("take job {pattern} scope all")).await["data"]["s"], long);
}

#[tokio::test]
async fn an_embedded_space_without_rdf_is_out_of_reach_of_where() {
    // These tests have the feature rdf, so this puts together what the library does without it.
    let (server, laptop) = (Server::in_memory().await, tupled_hub::Hub::in_memory(Default::default()));
    let runtime = tokio::runtime::Handle::current();
    let options = tupled_link::Options { runtime, may_dial: true, server_url: None, has_rdf: false };
    laptop.attach(vec![tupled_link::Links::start(&laptop, options)]);
    let data = json!({"url": server.url()}).to_string();
    let words = ["main", "sys.link", &data, "key", "office"].map(str::as_bytes);
    let write = tupled::Call::from_words(tupled::Op::Write, words).unwrap();
    laptop.call(write, tupled_model::access::Access::full()).await.unwrap();
    until_reaching(&server.url(), 1).await;
    let office = server.connect().await;
    assert_eq!(run(&office, "take order {} scope all where {?s?p?o}").await, Value::Null);
    let counted = run(&office, "count order {} scope all where {?s?p?o}").await;
    assert_eq!(counted["unreachable"].as_array().unwrap().len(), 1);
    assert_eq!(run(&office, "query ASK{?s?p?o} scope all").await["unreachable"], counted["unreachable"]);
}

#[tokio::test]
async fn a_list_shows_another_spaces_entries_just_as_that_space_does() {
    let (_server, [a, b]) = line().await;
    run(&b, r#"write job {"n":1} lane l ttl 1h as {"app":"x"}"#).await;
    run(&b, r#"write job {"n":2} key k delay 1h priority -3 to {"app":"y"}"#).await;
    run(&b, "write job [3]").await;
    run(&b, r#"claim job {} as {"app":"y"}"#).await;
    let mut there = entries(&b, "job {}").await;
    there.iter_mut().for_each(|entry| entry["space"] = json!("s1"));
    assert_eq!(entries(&a, "job {} scope all").await, there);
}

#[tokio::test]
async fn a_purge_that_is_repeated_after_a_restart_gives_its_first_count() {
    let mut server = Server::durable().await;
    let (here, url) = (server.connect().await, url_of(&server, "main"));
    let there = here.with_name("there").unwrap();
    link(&here, "there", &url_of(&server, "there"), json!({})).await;
    for space in [&here, &there, &there] {
        run(space, "write job {}").await;
    }
    let purge = "purge job {} scope all request_id once";
    assert_eq!(run(&here, purge).await, json!({"count": 3, "unreachable": []}));
    server.restart().await;
    until_reaching(&url, 1).await;
    assert_eq!(run(&server.connect().await, purge).await, json!({"count": 3, "unreachable": []}));
}
