//! A space that two routes lead to, each of which shares something that the other does not.

use std::sync::Arc;

use serde_json::{Value, json};
use tupled_hub::Config;
use tupled_model::access::{Access, Right};

use crate::world::{World, eventually, name};

const FAR: usize = 3;
/// The last is shared by neither route.
const TYPES: [&str; 4] = ["job.big", "note", "job", "pay"];

/// The far space has entries numbered up to 24, of each type in turn.
async fn diamond() -> World {
    let mut world = World::new(4, Config::default(), false, None);
    for (from, to, share) in [(0, 1, "*"), (0, 2, "*"), (1, FAR, "job.big,note"), (2, FAR, "job")] {
        world.link(from, to, json!({"share": Vec::from_iter(share.split(','))}), Access::full()).await;
    }
    world.until_whole().await;
    stock(&world, 0..24).await;
    world.until_count(0, "* {} scope all", 18).await;
    world
}

async fn stock(world: &World, numbers: std::ops::Range<usize>) {
    for n in numbers {
        world.run(FAR, &format!("write {} [{n}]", TYPES[n % 4])).await;
    }
}

fn shared(numbers: impl Iterator<Item = u64>) -> Vec<u64> {
    numbers.filter(|n| n % 4 != 3).collect()
}

fn numbers<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Vec<u64> {
    entries.into_iter().filter_map(|entry| entry["data"][0].as_u64()).collect()
}

#[tokio::test]
async fn a_list_a_count_and_a_purge_cover_what_either_route_shares_once() {
    let world = diamond().await;
    for limit in [1, 5, 100] {
        let list = async |order| world.list(0, &format!("* {{}} scope all limit {limit} order {order}")).await;
        assert_eq!(numbers(&list("oldest").await), shared(0..24), "limit {limit}");
        assert_eq!(numbers(&list("newest").await), shared((0..24).rev()), "limit {limit}");
    }
    for _ in 0..2 {
        assert_eq!(world.run(0, "purge * {} scope all request_id once").await, json!({"count": 18, "unreachable": []}));
    }
    assert_eq!(world.run(FAR, "count * {}").await["count"], 6);
}

#[tokio::test]
async fn entries_are_taken_and_sent_by_whichever_route_shares_them() {
    let world = diamond().await;
    let mut taken = numbers(world.run(0, "take * {} scope all min 18 limit 30 wait 1m").await.as_array().unwrap());
    taken.sort_unstable();
    assert_eq!(taken, shared(0..24));

    let writes =
        shared(0..24).into_iter().map(|n| format!("write {} [{n}] scope {}", TYPES[n as usize % 4], name(FAR)));
    for write in writes {
        world.run(0, &write).await;
    }
    world.until_count(0, "* {} state moving", 0).await;
    assert_eq!(numbers(&world.list(FAR, "job,note {}").await), shared(0..24));
}

#[tokio::test]
async fn a_follower_gets_what_either_route_shares_once_and_in_order() {
    let world = diamond().await;
    let (mut events, mut options) = (Vec::<Value>::new(), String::from("current true"));
    for (total, written) in [(18, 24..48), (36, 48..48)] {
        while numbers(events.iter().map(|event| &event["entry"])).len() < total {
            let page = world.run(0, &format!("follow * {{}} scope all limit 2 cursors true wait 1m {options}")).await;
            options = format!("after {}", page["events"][0]["cursor"].as_str().unwrap());
            events.push(page["events"][0].clone());
        }
        stock(&world, written).await;
    }
    assert_eq!(numbers(events.iter().map(|event| &event["entry"])), shared(0..48));
    assert!(events.iter().all(|event| event["event"] != "gap"));
}

#[tokio::test]
async fn a_space_is_named_while_the_only_route_for_some_of_the_types_is_down() {
    let world = diamond().await;
    world.wires[2].send_replace(false);
    let partial = json!({"count": 12, "unreachable": [name(FAR)]});
    eventually("the cut to show", async || world.run(0, "count * {} scope all").await == partial).await;
    assert_eq!(world.run(0, "count job {} scope all").await, json!({"count": 12, "unreachable": []}));
}

#[tokio::test]
async fn routes_that_differ_in_topics_list_everything_once_and_a_count_names_the_space() {
    let mut world = World::new(3, Config::default(), false, None);
    world.link(0, 1, json!({}), Access::full()).await;
    for (from, filter) in [(0, "lab/#"), (1, "+/door")] {
        let token =
            Access { rights: vec![Right::Read, Right::Remote], topics: vec![filter.into()], ..Access::default() };
        world.link(from, 2, json!({}), &Arc::new(token)).await;
    }
    world.until_whole().await;
    for topic in ["lab/door", "lab/fan", "hall/door", "hall/fan"] {
        world.run(2, &format!(r#"write mqtt.message {{"topic":"{topic}"}}"#)).await;
    }
    eventually("both routes", async || world.list(0, "* {} scope all").await.len() == 3).await;
    assert_eq!(world.run(0, "count * {} scope all").await, json!({"count": 2, "unreachable": ["n2"]}));
}
