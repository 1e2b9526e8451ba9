//! Entries that are written for another space, when they cannot go at once.

use serde_json::{Value, json};
use tupled_hub::Config;
use tupled_model::access::Access;

use crate::world::{World, eventually};

async fn pair() -> World {
    let mut world = World::new(2, Config::default(), true, None);
    world.link(0, 1, json!({}), Access::full()).await;
    world.until_whole().await;
    world
}

async fn until_count(world: &World, node: usize, template: &str, count: usize) {
    eventually(template, async || world.run(node, &format!("count {template}")).await["count"] == count).await;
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
        until_count(&world, 0, "job {} state dead", 2).await;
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
    until_count(&world, 0, "job {}", 1).await;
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
    until_count(&world, 1, "job {}", 1).await;
    assert_eq!(world.run(1, "take job {}").await["lane"], "L");
}
