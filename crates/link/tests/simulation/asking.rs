//! Questions for many spaces: what they cost, and what they may see.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tupled_hub::{Answering, Config, Hub, Inquiry, Layer, Next, Replying, Survey};
use tupled_model::access::{Access, Right};
use tupled_model::call::Call;
use tupled_model::error::Code;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::request::{Request, Scope};

use crate::world::{World, eventually, name};

async fn line(size: usize, inner: Option<Arc<dyn Layer>>) -> World {
    let mut world = World::new(size, Config::default(), false, inner);
    for node in 1..size {
        world.link(node - 1, node, json!({}), Access::full()).await;
    }
    world.until_whole().await;
    world
}

async fn cost<T>(world: &World, work: impl Future<Output = T>) -> (u64, T) {
    let before = world.messages().await;
    let outcome = work.await;
    (world.messages().await - before, outcome)
}

#[tokio::test]
async fn asking_everywhere_along_a_line_takes_messages_in_proportion_to_the_spaces() {
    let (world, links) = (line(32, None).await, 31);
    let one_by_one = async {
        for node in 1..32 {
            world.run(0, &format!("count job {{}} scope {}", name(node))).await;
        }
    };
    assert_eq!(cost(&world, one_by_one).await.0, 992);
    for is_stocked in [false, true] {
        for op in ["count", "list", "follow", "read", "take", "purge"] {
            let (messages, reply) = cost(&world, world.run(0, &format!("{op} job {{}} scope all"))).await;
            println!(
                "{op}, {} a match in each space: {messages} messages",
                if is_stocked { "with" } else { "without" }
            );
            assert!(messages <= 5 * links, "{op} took {messages} messages");
            match op {
                "count" => assert_eq!(reply, json!({"count": 31 * u64::from(is_stocked), "unreachable": []})),
                "list" => assert_eq!(reply["entries"].as_array().unwrap().len(), 31 * usize::from(is_stocked)),
                "read" | "take" => assert_eq!(reply.is_object(), is_stocked),
                _ => assert_eq!(reply["unreachable"], json!([])),
            }
        }
        for node in (1..32).filter(|_| !is_stocked) {
            world.run(node, "write job {}").await;
        }
    }
    let writing = async {
        eventually("a question to wait", async || world.run(31, "waiters").await["waiters"] != json!([])).await;
        world.run(31, "write late {}").await
    };
    let (messages, (found, _)) =
        cost(&world, async { tokio::join!(world.run(0, "read late {} scope all wait 1m"), writing) }).await;
    println!("a wait that the last space ends: {messages} messages");
    assert!(found["type"] == "late" && messages <= 7 * links, "{found} took {messages} messages");
}

#[tokio::test]
async fn pages_of_any_length_list_each_entry_of_many_spaces_once() {
    let (world, mut random) = (line(5, None).await, fastrand::Rng::with_seed(1));
    for n in 0..40 {
        world.run(random.usize(..5), &format!("write job [{n}]")).await;
    }
    for (limit, order) in [(1, "oldest"), (3, "newest"), (7, "oldest"), (13, "newest"), (100, "oldest")] {
        let mut numbers = Vec::from_iter(
            world
                .list(2, &format!("job {{}} scope all limit {limit} order {order}"))
                .await
                .iter()
                .map(|entry| entry["data"][0].as_u64().unwrap()),
        );
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..40), "limit {limit}");
    }
}

#[tokio::test]
async fn each_entry_of_a_list_names_its_space_as_a_follower_does() {
    let world = line(3, None).await;
    for node in [0, 1, 1, 2] {
        world.run(node, &format!("write job [{node}]")).await;
    }
    let names = ["local".into(), "n1".into(), name(2)];
    for (options, count) in [("scope all", 4), ("scope all limit 1", 4), ("scope n1", 2)] {
        let entries = world.list(0, &format!("job {{}} {options}")).await;
        assert_eq!(entries.len(), count);
        for entry in entries {
            assert_eq!(entry["space"], names[entry["data"][0].as_u64().unwrap() as usize], "{options}");
        }
    }
    assert_eq!(world.list(0, "job {}").await[0].get("space"), None);
}

#[tokio::test]
async fn an_entry_that_moves_while_it_is_listed_or_counted_is_met_once() {
    let world = line(3, None).await;
    world.run(0, "write job {}").await;
    for round in 0..180 {
        let moving = async {
            let claim = world.run(if round % 2 == 0 { 2 } else { 0 }, "claim job {} scope all wait 1m").await;
            world
                .run(if round % 2 == 0 { 2 } else { 0 }, &format!("release {}", claim["claim"].as_str().unwrap()))
                .await;
        };
        let looking = async {
            // It starts at each stage of the move in turn.
            for _ in 0..round / 12 {
                tokio::task::yield_now().await;
            }
            match round / 6 % 2 {
                0 => world.run(round % 3, "count job {} scope all").await["count"].as_u64().unwrap() as usize,
                _ => world.list(round % 3, "job {} scope all").await.len(),
            }
        };
        assert_eq!(tokio::join!(moving, looking).1, 1, "round {round}");
    }
}

#[tokio::test]
async fn the_map_of_the_other_spaces_counts_towards_the_limit_on_memory() {
    let mut world = World::new(3, Config::default(), false, None);
    world.link(0, 1, json!({}), Access::full()).await;
    let (hub, share) = (world.node(0).hub, Vec::from_iter((0..200).map(|n| format!("{}{n}", "t".repeat(200)))));
    let before = hub.spare_memory();
    world.link(1, 2, json!({"share": share}), Access::full()).await;
    eventually("both ends' adverts to be counted", async || hub.spare_memory() + 2 * 200 * 200 < before).await;
}

/// Answers with a count of what the asker may see. A space that holds a `brake` never answers.
struct Counter;

impl Layer for Counter {
    fn wants(&self, _: &str, _: &Request) -> bool {
        false
    }

    fn serve(self: Arc<Self>, request: Request, next: Next) -> Replying {
        Box::pin(next.run(request))
    }

    fn answer(self: Arc<Self>, hub: &Hub, space: &str, access: &Arc<Access>, inquiry: &Inquiry) -> Option<Answering> {
        let (hub, access, call) =
            (hub.clone(), access.clone(), Call::new(Op::Count, space.to_owned()).with(Param::Type, "*"));
        let (is_braked, _) = hub.with_space(space, |space, _| space.holds_type("brake")).unwrap();
        (inquiry.topic == "count").then(|| -> Answering {
            Box::pin(async move {
                if is_braked {
                    std::future::pending::<()>().await;
                }
                Ok(hub.call_for_text(call, &access).await?.unwrap())
            })
        })
    }
}

async fn survey(world: &World, scope: Scope, topic: &str, most_bytes: usize) -> Survey {
    let inquiry =
        Inquiry { topic: topic.into(), body: Vec::new(), patience: Duration::from_secs(3), most_bytes, only: None };
    world.node(0).hub.survey("main", &scope, Access::full(), inquiry).await.unwrap()
}

fn counts(survey: &Survey) -> Value {
    let count = |bytes| serde_json::from_slice::<Value>(bytes).unwrap()["count"].clone();
    survey.heard.iter().map(|heard| (heard.name.clone(), count(heard.answer.as_ref().unwrap()))).collect()
}

#[tokio::test]
async fn a_survey_hears_each_space_once_within_what_each_hop_shares_and_names_the_slow() {
    let mut world = World::new(4, Config::default(), false, Some(Arc::new(Counter)));
    world.link(0, 1, json!({"share": ["job", "note"]}), Access::full()).await;
    let token = Access {
        rights: vec![Right::Read, Right::Remote],
        types: vec!["job".into(), "pay".into()],
        ..Access::default()
    };
    world.link(1, 2, json!({}), &Arc::new(token)).await;
    world.link(2, 3, json!({}), Access::full()).await;
    world.until_whole().await;
    for (node, kind) in (0..4).flat_map(|node| ["job", "note", "pay"].map(|kind| (node, kind))) {
        world.run(node, &format!("write {kind} {{}}")).await;
    }
    let all = survey(&world, Scope::All, "count", 100).await;
    assert_eq!((all.here, counts(&all)), (true, json!({"n1": 2, name(2): 1, name(3): 1})));
    let again = survey(&world, all.heard[0].scope(), "count", 100).await;
    assert_eq!((again.here, again.heard.len(), &again.heard[0].name), (false, 1, &all.heard[0].name));
    let cramped = survey(&world, Scope::Named("n1".into()), "count", 5).await;
    assert_eq!(cramped.heard[0].answer.as_ref().unwrap_err().code, Code::Limit);
    assert_eq!(survey(&world, Scope::All, "other", 100).await.unreachable.len(), 3);

    world.run(2, "write brake {}").await;
    let hindered = survey(&world, Scope::All, "count", 100).await;
    assert_eq!((counts(&hindered), hindered.unreachable), (json!({"n1": 2, name(3): 1}), vec![name(2)]));
}

#[tokio::test]
async fn a_link_whose_token_lacks_remote_carries_no_question_beyond_its_ends() {
    let mut world = World::new(4, Config::default(), false, None);
    let near = Arc::new(Access { rights: vec![Right::Read], ..Access::default() });
    for (node, access) in [(1, Access::full()), (2, &near), (3, Access::full())] {
        world.link(node - 1, node, json!({}), access).await;
        world.run(node, &format!("write job [{node}]")).await;
    }
    for (node, seen) in [(0, json!([1])), (1, json!([1, 2]))] {
        let page = world.run(node, "follow job {} scope all current true").await;
        let mut numbers = Vec::from_iter(
            page["events"].as_array().unwrap().iter().filter_map(|event| event["entry"]["data"][0].as_u64()),
        );
        numbers.sort_unstable();
        assert_eq!(json!(numbers), seen);
    }
}
