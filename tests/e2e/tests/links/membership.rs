use serde_json::json;
use tupled::Code;
use tupled_e2e::{Direction, Proxy, Server, eventually};

use crate::rig::*;

#[tokio::test]
async fn a_space_that_leaves_hands_over_everything_and_its_neighbours_close_the_gap() {
    let (server, [a, b, c]) = line().await;
    for rest in [r#"{"n":1} lane l"#, r#"{"n":2} delay 1h"#, r#"{"n":3}"#] {
        run(&b, &format!("write job {rest}")).await;
    }
    let claim = run(&b, r#"claim job {"n":3}"#).await;
    run(&b, &format!("fail {} retry false error broken", claim["claim"].as_str().unwrap())).await;

    let left = command(&url_of(&server, "s1"), "", &["link", "leave", "--to", "s2"]).await.unwrap();
    assert_eq!(left, json!({"moved": 3, "relinked": [url_of(&server, "s0")], "stranded": []}));
    assert_eq!(
        Vec::from_iter(entries(&c, "job {}").await.iter().map(|job| &job["state"])),
        ["ready", "delayed", "dead"]
    );
    assert_eq!(count(&b, "*,sys {}").await, 0);
    let whole = json!({"count": 3, "unreachable": []});
    eventually("the gap to close", async || run(&a, "count job {} scope all").await == whole).await;
    eventually("the leaver to be forgotten", async || run(&c, "count job {} scope all").await == whole).await;
}

#[tokio::test]
async fn a_leave_stops_at_an_entry_that_the_heir_refuses() {
    let (server, [a, b]) = line().await;
    link(&a, "s1", &url_of(&server, "s1"), json!({"forward": [{"type": "order"}]})).await;
    run(&a, r#"write job {"n":1} key k"#).await;
    run(&b, r#"write job {"n":2} key k"#).await;
    let complaint = command(&url_of(&server, "s0"), "", &["link", "leave", "--to", "s1"]).await.unwrap_err();
    assert!(complaint.contains("already in use"), "{complaint}");
    assert_eq!(numbers(&a, "job {} state ready scope all").await, [1, 2]);
}

#[tokio::test]
async fn an_entry_on_its_way_to_a_lost_space_waits_through_a_crash_until_it_is_resolved() {
    for (fate, left) in [("--reclaim", 1), ("--discard", 0)] {
        let (mut here, mut there) = (Server::durable().await, Server::in_memory().await);
        let (a, proxy) = (here.connect().await, Proxy::to(there.address()).await);
        link(&a, "b", &proxy.url(), json!({"forward": [{"type": "order"}], "allow_memory": true})).await;
        until_state(&here.url(), "b", "up").await;
        assert!(
            command(&here.url(), "", &["link", "resolve", "b", fate]).await.unwrap_err().contains("can be reached")
        );
        proxy.partition(Direction::Requests);
        let id = run(&a, r#"write order {"n":1}"#).await["id"].as_str().unwrap().to_owned();
        until_count(&a, "order {} state moving", 1).await;
        there.kill().await;
        proxy.refuse();
        here.restart().await;
        assert_eq!(run(&a, "take order {}").await, json!(null));
        let hasty =
            tupled::Space::builder(here.url()).timeout(std::time::Duration::from_secs(1)).connect().await.unwrap();
        assert_eq!(attempt(&hasty, &format!("delete {id}")).await.unwrap_err().code(), Code::TryAgain);

        assert_eq!(command(&here.url(), "", &["link", "resolve", "b", fate]).await.unwrap(), json!({"count": 1}));
        assert_eq!((count(&a, "order {} state ready").await, count(&a, "order {}").await), (left, left));
    }
}

#[tokio::test]
async fn links_stay_paused_after_a_restore_until_they_are_confirmed() {
    let (mut old, mut new, there) = (Server::durable().await, Server::stopped(), Server::in_memory().await);
    link(&old.connect().await, "b", &there.url(), json!({"forward": [{"type": "order"}], "allow_memory": true})).await;
    let folder = tempfile::tempdir().unwrap();
    let backup = folder.path().join("backup").to_str().unwrap().to_owned();
    command(&old.url(), "", &["backup", &backup]).await.unwrap();
    old.kill().await;
    command("", "", &["restore", &backup, "--data", new.data().to_str().unwrap()]).await.unwrap();

    new.start().await;
    let a = new.connect().await;
    run(&a, r#"write order {"n":1}"#).await;
    new.restart().await;
    assert!(until_state(&new.url(), "b", "paused").await.contains("link confirm"));
    assert_eq!(count(&a, "order {} state ready").await, 1);
    command(&new.url(), "", &["link", "confirm"]).await.unwrap();
    until_count(&there.connect().await, "order {}", 1).await;
}

#[tokio::test]
async fn a_removed_link_and_a_dropped_space_are_not_missed() {
    let (server, [a, b, _c]) = line().await;
    command(&url_of(&server, "s1"), "", &["link", "remove", "s2"]).await.unwrap();
    run(&a, "drop").await;
    for name in ["s1", "s2"] {
        eventually("it to be alone", async || report(&url_of(&server, name)).await["links"] == json!([])).await;
    }
    assert_eq!(run(&b, "count * {} scope all").await["unreachable"], json!([]));
}
