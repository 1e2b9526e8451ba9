//! A space that leaves while programs still use it.

use serde_json::json;
use tupled_hub::Config;
use tupled_link::Command;
use tupled_model::access::Access;
use tupled_model::error::Code;

use crate::world::World;

#[tokio::test]
async fn a_space_that_is_leaving_accepts_nothing_that_could_stay_behind() {
    let mut world = World::new(2, Config::default(), false, None);
    world.link(0, 1, json!({}), Access::full()).await;
    world.until_whole().await;
    for n in 0..2 {
        world.run(0, &format!("write job [{n}]")).await;
    }
    let (claim, txn) = (world.run(0, "claim job [0]").await, world.run(0, "begin lease 1h").await);
    let (claim, txn) = (claim["claim"].as_str().unwrap(), txn["txn"].as_str().unwrap());
    world.run(0, &format!("write job [2] txn {txn}")).await;

    let links = world.node(0).links;
    let working = async {
        world.until_count(1, "job [1]", 1).await;
        for late in ["write job [3]".into(), format!("commit {txn}")] {
            let error = world.attempt(0, &late).await.unwrap_err();
            assert!(error.code == Code::Conflict && error.message.contains("write to n1"), "{late}: {error}");
        }
        let finish = json!([{"op": "ack", "claim": claim}, {"op": "write", "type": "result", "data": [0]}]);
        world.run(0, &format!("atomic {finish}")).await;
    };
    tokio::join!(links.manage("main", Command::Leave { to: "n1".into() }, Access::full()), working).0.unwrap();
    assert_eq!((world.list(0, "* {}").await.len(), world.list(1, "* {}").await.len()), (0, 2));
    world.run(0, "write job [4]").await;
}
