//! Entries that are written for another space, when they cannot go at once.

use std::sync::Arc;

use serde_json::{Value, json};
use tupled_hub::Config;
use tupled_model::access::{Access, Right};

use crate::world::World;

async fn pair() -> World {
    let mut world = World::new(2, Config::default(), true, None);
    world.link(0, 1, json!({}), Access::full()).await;
    world.until_whole().await;
    world
}

#[tokio::test]
async fn retry_sends_a_refused_write_again_and_never_makes_it_available_here() {
    let world = pair().await;
    for key in ["free", "used"] {
        world.run(1, &format!("write job [0] key {key}")).await;
    }
    world.run(0, "write job [1] key used").await;
    for key in ["free", "used"] {
        world.run(0, &format!("write job [2] key {key} lane L on_conflict error scope n1")).await;
    }
    for restarts in [false, false, true] {
        world.until_count(0, "job {} state dead", 2).await;
        if restarts {
            world.run(1, "purge job {}").await;
            world.wires[0].send_replace(false);
            world.restart(0);
        }
        assert_eq!(world.run(0, "retry job {}").await["count"], 2);
        assert_eq!(world.run(0, "take job [2]").await, Value::Null);
    }
    world.restart(0);
    world.wires[0].send_replace(true);
    world.until_count(0, "job {}", 1).await;
    let gist = |entry: &Value| json!([entry["data"], entry["key"], entry["lane"], entry["state"]]);
    let arrived = Value::from_iter(world.list(1, "job {}").await.iter().map(gist));
    assert_eq!(arrived, json!([[[2], "free", "L", "ready"], [[2], "used", "L", "ready"]]));
    assert_eq!(world.run(0, "read job {} key used").await["data"], json!([1]));
}

#[tokio::test]
async fn a_write_that_waits_for_its_link_does_not_hold_up_a_lane_here() {
    let world = pair().await;
    world.wires[0].send_replace(false);
    world.restart(0);
    world.run(0, "write job [1] lane L scope n1").await;
    world.run(0, "write job [2] lane L").await;
    assert_eq!(world.run(0, "take job {}").await["data"], json!([2]));
    world.wires[0].send_replace(true);
    world.until_count(1, "job {}", 1).await;
    assert_eq!(world.run(1, "take job {}").await["lane"], "L");
}

/// Sends each write, and gives the errors of those that died.
async fn send(world: &World, token: &Arc<Access>, writes: &[&str]) -> Vec<String> {
    for write in writes {
        world.node(0).attempt_as(token, &format!("write {write} scope n1")).await.unwrap();
    }
    world.until_count(0, "* {} state moving", 0).await;
    let dead = world.list(0, "* {} state dead").await;
    dead.iter().map(|entry| entry["error"].as_str().unwrap().into()).collect()
}

/// A pair, and a caller's token. Either that or the link's is the narrow one.
async fn narrowed(narrow: &Access, is_the_links: bool) -> (World, Arc<Access>) {
    let (narrow, full) = (Arc::new(narrow.clone()), Access::full().clone());
    let (links, callers) = if is_the_links { (narrow, full) } else { (full, narrow) };
    let mut world = World::new(2, Config::default(), false, None);
    world.link(0, 1, json!({}), &links).await;
    world.until_whole().await;
    (world, callers)
}

#[tokio::test]
async fn a_write_replaces_no_entry_there_that_its_token_or_the_links_may_not_change() {
    let rights = vec![Right::Write, Right::Take, Right::Remote];
    let narrow = Access { rights, topics: vec!["lab/#".into()], ..Access::default() };
    for is_the_links in [false, true] {
        let (world, token) = narrowed(&narrow, is_the_links).await;
        for room in ["lab", "vault"] {
            world.run(1, &format!(r#"write mqtt.message {{"topic":"{room}/old"}} key {room}"#)).await;
        }
        let writes = [r#"mqtt.message {"topic":"lab/new"} key lab"#, r#"mqtt.message {"topic":"lab/new"} key vault"#];
        for _ in 0..2 {
            let errors = send(&world, &token, &writes).await;
            assert!(errors.iter().all(|error| error.contains("may not change")) && !errors.is_empty(), "{errors:?}");
            world.run(0, "retry * {}").await;
        }
        let topics = world.list(1, "* {}").await.into_iter().map(|entry| entry["data"]["topic"].clone());
        assert_eq!(Value::from_iter(topics), json!(["lab/new", "vault/old"]));
    }
}

#[tokio::test]
async fn a_write_ends_no_entry_there_sooner_unless_its_token_and_the_links_may_take() {
    let narrow = Access { rights: vec![Right::Write, Right::Remote], ..Access::default() };
    for is_the_links in [false, true] {
        let (world, token) = narrowed(&narrow, is_the_links).await;
        world.run(0, r#"write sys.space {"default_ttl":"1h"} key settings"#).await;
        for write in ["key asked", "key default", "key longer ttl 10m"] {
            world.run(1, &format!("write job [0] {write}")).await;
        }
        let writes = ["job [1] key asked ttl 1h", "job [1] key default", "job [1] key longer ttl 1h"];
        let errors = send(&world, &token, &writes).await;
        assert!(errors.len() == 1 && errors[0].contains("take permission"), "{errors:?}");
        let gist = |entry: &Value| json!([entry["data"][0], entry["expires_at"].is_string()]);
        let there = Value::from_iter(world.list(1, "job {}").await.iter().map(gist));
        assert_eq!(there, json!([[0, false], [1, false], [1, true]]));
    }
    let world = pair().await;
    world.run(1, "write job [0] key k").await;
    assert_eq!(send(&world, Access::full(), &["job [1] key k ttl 1h"]).await, [""; 0]);
}
