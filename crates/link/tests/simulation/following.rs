//! Followers of a whole SuperSpace, while its links are cut, its spaces restart and its entries move.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde_json::{Value, json};
use tupled_hub::Config;
use tupled_model::access::Access;
use tupled_model::limits::Limits;

use crate::world::{World, eventually, name};

const SPACES: usize = 5;
const STEPS: u64 = 160;

/// At the first space.
#[derive(Default)]
struct Follower {
    options: &'static str,
    cursor: Option<String>,
    events: Vec<Value>,
}

impl Follower {
    /// Takes up to `most` of a page's events, as one that stops part-way would. Says whether it has caught up with all.
    async fn poll(&mut self, world: &World, limit: usize, most: usize) -> bool {
        let after = self.cursor.as_ref().map(|cursor| format!(" after {cursor}")).unwrap_or_default();
        let page =
            world.run(0, &format!("follow * {{}} scope all cursors true limit {limit}{}{after}", self.options)).await;
        let events = page["events"].as_array().unwrap();
        assert!(events.len() <= limit);
        let last = if most < events.len() { &events[most - 1] } else { &page };
        self.cursor = last["cursor"].as_str().map(String::from);
        self.events.extend(events.iter().take(most).cloned());
        events.is_empty() && page["unreachable"] == json!([])
    }

    fn copy(&self) -> Vec<String> {
        let mut copy = BTreeMap::<_, BTreeMap<_, _>>::new();
        for event in &self.events {
            let (space, entry) = (copy.entry(event["space"].as_str().unwrap()).or_default(), &event["entry"]);
            match event["event"].as_str().unwrap() {
                "synced" => {}
                "gap" => space.clear(),
                "taken" | "acked" | "deleted" | "expired" | "moved" => _ = space.remove(entry["id"].as_str().unwrap()),
                _ => _ = space.insert(entry["id"].as_str().unwrap(), entry),
            }
        }
        sorted(copy.into_values().flat_map(BTreeMap::into_values))
    }

    fn count(&self, kind: &str) -> usize {
        self.events.iter().filter(|event| event["event"] == kind).count()
    }
}

fn gist(entry: &Value) -> String {
    json!(["id", "type", "data", "key", "state", "version", "origin"].map(|member| &entry[member])).to_string()
}

fn sorted<'a>(entries: impl IntoIterator<Item = &'a Value>) -> Vec<String> {
    let mut gists = Vec::from_iter(entries.into_iter().map(gist));
    gists.sort_unstable();
    gists
}

/// A ring of four, and one more that hangs on it.
async fn ring(history: usize, share: Value) -> World {
    let config = Config { limits: Limits { history, ..Limits::default() }, ..Config::default() };
    let mut world = World::new(SPACES, config, true, None);
    for (from, to) in [(0, 1), (1, 2), (2, 3), (4, 2)] {
        world.link(from, to, json!({}), Access::full()).await;
    }
    world.link(3, 0, json!({"share": share}), Access::full()).await;
    world.until_whole().await;
    world
}

/// One random piece of work or fault. Gives the data of a parcel that was sent.
async fn stumble(world: &World, random: &mut fastrand::Rng, n: u64) -> Option<u64> {
    let (node, other, wire) = (random.usize(..SPACES), random.usize(..SPACES), random.usize(..world.wires.len()));
    let kind = if random.bool() { "coin" } else { "note" };
    let command = match random.u8(..100) {
        0..25 => format!("write {kind} [{n}]"),
        25..40 => format!("write {kind} [{n}] key k{}", random.u8(..4)),
        40..55 => format!("write parcel [{n}] scope {}", name(other)),
        55..70 => format!("claim {kind} {{}} scope {} lease 1h", name(other)),
        70..78 => format!("claim {kind} {{}} scope all order random lease 1h"),
        78..84 => format!("take {kind} {{}} scope all"),
        roll @ 84..97 => {
            world.wires[wire].send_replace(roll >= 88);
            return None;
        }
        _ => {
            world.restart(node);
            return None;
        }
    };
    let reply = world.attempt(node, &command).await.ok()?;
    if let Some(claim) = reply["claim"].as_str() {
        world.run(node, &format!("{} {claim}", if random.u8(..5) == 0 { "ack" } else { "release" })).await;
    }
    command.starts_with("write parcel").then_some(n)
}

/// Gives the follower, once it has caught up with a world that has healed.
async fn storm(world: &World, seed: u64, mut follower: Follower) -> Follower {
    let (mut random, mut sent) = (fastrand::Rng::with_seed(seed), Vec::new());
    for n in 0..STEPS {
        sent.extend(stumble(world, &mut random, n).await);
        // It also sleeps through long stretches, so that short histories run out.
        if n % 80 < 50 && random.u8(..3) == 0 {
            follower.poll(world, random.usize(1..20), random.usize(1..25)).await;
        }
    }
    world.wires.iter().for_each(|wire| _ = wire.send_replace(true));
    world.until_whole().await;
    for node in 0..SPACES {
        eventually("entries to settle", async || world.run(node, "count * {} state moving").await["count"] == 0).await;
    }
    let parcels = join_all((0..SPACES).map(|node| world.list(node, "parcel {}"))).await.concat();
    let mut arrived = Vec::from_iter(parcels.iter().map(|parcel| parcel["data"][0].as_u64().unwrap()));
    arrived.sort_unstable();
    assert_eq!(arrived, sent, "seed {seed}: a written entry was lost or doubled");
    eventually("the follower to catch up", async || follower.poll(world, 50, 50).await).await;
    follower
}

/// `TUPLED_SEEDS` asks for a longer run.
fn seeds() -> Vec<u64> {
    Vec::from_iter(0..std::env::var("TUPLED_SEEDS").map_or(6, |count| count.parse().unwrap()))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_copy_built_from_follow_equals_the_list_after_cuts_restarts_and_moves() {
    let (mut gaps, mut moves) = (0, 0);
    for seeds in seeds().chunks(6) {
        let runs = seeds.iter().map(async |&seed| {
            let share = if seed % 3 == 1 { json!(["coin"]) } else { json!(["*"]) };
            let world = ring(if seed % 3 == 2 { 2000 } else { 1 << 20 }, share).await;
            let follower = storm(&world, seed, Follower { options: " current true", ..Follower::default() }).await;
            assert_eq!(follower.copy(), sorted(&world.list(0, "* {} scope all").await), "seed {seed}");
            assert!(follower.count("synced") > 0, "seed {seed}");
            (follower.count("gap"), follower.count("moved"))
        });
        (gaps, moves) = join_all(runs).await.into_iter().fold((gaps, moves), |sum, run| (sum.0 + run.0, sum.1 + run.1));
    }
    println!("{gaps} gaps, {moves} moves");
    assert!(gaps > 0 && moves > 20, "too little happened: {gaps} gaps, {moves} moves");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_follower_has_each_spaces_events_once_and_in_order_even_if_it_was_away_at_the_start() {
    for seeds in seeds().chunks(6) {
        join_all(seeds.iter().map(async |&seed| {
            let (world, mut follower) = (ring(1 << 20, json!(["*"])).await, Follower::default());
            world.wires[3].send_replace(false);
            assert!(!follower.poll(&world, 10, 10).await, "the last space is out of reach");
            world.run(4, "write coin [0]").await;
            let follower = storm(&world, seed, follower).await;
            let story = |event: &Value| format!("{} {}", event["event"], gist(&event["entry"]));
            for node in 0..SPACES {
                let own = world.run(node, "follow * {} after start").await;
                let space = [String::from("local"), "n1".into()].get(node).cloned().unwrap_or(name(node));
                let heard = follower.events.iter().filter(|event| event["space"] == space).map(story);
                let told = own["events"].as_array().unwrap().iter().map(story);
                assert_eq!(Vec::from_iter(heard), Vec::from_iter(told), "seed {seed}, {space}");
            }
        }))
        .await;
    }
}
