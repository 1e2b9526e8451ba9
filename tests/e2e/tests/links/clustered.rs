use serde_json::json;
use tupled::Space;
use tupled_e2e::{PATIENCE, Server, eventually};

use crate::rig::*;

#[tokio::test]
async fn links_to_and_from_a_cluster_deliver_once_across_a_failover() {
    let mut nodes: [Server; 3] = std::array::from_fn(|_| Server::stopped());
    let hosts = nodes.each_ref().map(|node| node.address().to_string()).join(",");
    for node in &mut nodes {
        node.flags = vec!["--cluster".into(), hosts.clone()];
        node.start().await;
    }
    let (url, single) = (format!("tupled://{hosts}"), Server::in_memory().await);
    let cluster = Space::builder(&url).timeout(PATIENCE).connect().await.unwrap();
    let source = single.connect().await;
    link(&source, "cluster", &url, json!({"forward": [{"type": "order"}]})).await;
    link(&cluster, "sink", &url_of(&single, "sink"), json!({"forward": [{"type": "order"}], "allow_memory": true}))
        .await;

    for n in 0..100 {
        run(&source, &format!(r#"write order {{"n":{n}}}"#)).await;
        if n == 50 {
            let mut leader = json!(null);
            eventually("a leader", async || {
                leader = command(&url, "", &["cluster", "status"]).await.unwrap_or_default()["leader"].clone();
                leader.is_string()
            })
            .await;
            nodes.iter_mut().find(|node| leader == node.address().to_string()).unwrap().kill().await;
        }
    }
    let sink = source.with_name("sink").unwrap();
    until_count(&sink, "order {}", 100).await;
    until_count(&cluster, "order {}", 0).await;
    assert_eq!(numbers(&sink, "order {}").await, Vec::from_iter(0..100));
    assert_eq!(run(&source, "take order {} scope all wait 1m").await["data"]["n"], 0);
    eventually("the new leader to list its links", async || {
        command(&url, "", &["link", "list"]).await.is_ok_and(|report| report["links"][0]["state"] == "up")
    })
    .await;
}
