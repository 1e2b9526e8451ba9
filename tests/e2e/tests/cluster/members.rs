//! Nodes come and go, and data gets into a cluster and out of one.

use serde_json::Value;
use tupled::{Space, Step};
use tupled_e2e::{Credentials, Server, eventually};

use crate::rig::{Rig, is_unavailable, run};

async fn fill(space: &Space, entries: u64) {
    for first in (0..entries).step_by(1000) {
        space.atomic((first..first + 1000).map(|n| Step::write("job", (n, "x".repeat(80))))).await.unwrap();
    }
}

async fn count(space: &Space) -> u64 {
    space.count("job").await.unwrap().count
}

/// `TUPLED_SNAPSHOT_ENTRIES` makes it larger.
#[tokio::test]
async fn new_and_lagging_nodes_catch_up_by_snapshot_and_can_then_carry_the_cluster() {
    let entries = std::env::var("TUPLED_SNAPSHOT_ENTRIES").map_or(50_000, |value| value.parse().unwrap());
    let flags = ["--history", "64KiB"];
    let mut rig = Rig::running(3, &flags).await;
    let space = rig.connect(&[0, 1]).await;
    rig.nodes[2].kill().await;
    let snapshots = |rig: &Rig| rig.nodes[2].log().matches("installed a snapshot").count();
    fill(&space, entries).await;
    for node in 0..2 {
        let address = rig.nodes[node].address();
        let metrics = async || crate::rig::http(address, "GET /metrics", "").await.1;
        eventually("the log to be purged", async || {
            let text = metrics().await;
            let purged = text.lines().find_map(|line| line.strip_prefix("tupled_cluster_purged_position "));
            purged.unwrap().parse::<u64>().unwrap() > 10
        })
        .await;
    }
    let before = snapshots(&rig);
    rig.nodes[2].start().await;
    rig.settled().await;
    eventually("a snapshot", async || snapshots(&rig) > before).await;

    let new = rig.grow().await;
    rig.set_flags(new, &flags);
    rig.nodes[new].start().await;
    rig.refused(new, "not a member yet").await;
    tokio::join!(rig.change("add", new, 1), fill(&space, 1000));
    for old in 0..2 {
        rig.change("remove", old, new).await;
    }
    rig.refused(0, "has been removed").await;
    rig.change("remove", 2, new).await;
    rig.nodes[new].restart().await;
    assert_eq!(count(&rig.nodes[new].connect().await).await, entries + 1000);
    let last = run(&["cluster", "remove", &rig.addresses[new], "--url", &rig.url(&[new])]).await;
    assert!(String::from_utf8_lossy(&last.stderr).contains("last node"));
}

#[tokio::test]
async fn a_single_servers_folder_seeds_a_cluster_with_its_claims() {
    let mut rig = Rig::stopped(3, &[]).await;
    let flags = std::mem::take(&mut rig.nodes[1].flags);
    rig.nodes[1].start().await;
    fill(&rig.nodes[1].connect().await, 1000).await;
    let claim: Value = serde_json::from_str(&rig.raw(1, "CLAIM main job {} lease 1h").await).unwrap();
    rig.nodes[1].stop().await;
    rig.nodes[1].flags = flags;
    rig.start_all().await;
    rig.settled().await;
    rig.nodes[1].kill().await;

    let space = rig.connect(&[0, 2]).await;
    assert_eq!(count(&space).await, 1000);
    let ack = format!("ACK main {}", claim["claim"].as_str().unwrap());
    eventually("the ack", async || !is_unavailable(&rig.raw(0, &ack).await)).await;
    assert_eq!(count(&space).await, 999);
}

#[tokio::test]
async fn one_survivor_brings_back_a_lost_majority_in_a_new_history() {
    let mut rig = Rig::running(3, &[]).await;
    let space = rig.connect(&[0]).await;
    fill(&space, 1000).await;
    let claim = space.claim::<Value>("job").lease("1h").await.unwrap();
    rig.settled().await;
    rig.wipe(1).await;
    rig.wipe(2).await;
    rig.nodes[0].kill().await;
    assert!(run(&["cluster", "recover", "--data", rig.nodes[0].data().to_str().unwrap()]).await.status.success());
    rig.start_all().await;
    rig.settled().await;

    assert_eq!(count(&rig.connect(&[2]).await).await, 1000);
    assert_eq!(claim.ack().await.unwrap_err().code(), tupled::Code::Lost);
}

#[tokio::test]
async fn nodes_work_together_under_tls_with_tokens_and_a_secret() {
    let files = Credentials::generate();
    let token = files.add_token("writer", &["--allow", "read,write"]).await;
    let mut rig = Rig::stopped(3, &[]).await;
    rig.nodes.iter_mut().for_each(|node| node.flags.extend(files.node_flags()));
    rig.start_all().await;

    let url = |node: &Server| node.url().replace("tupled:", "tupleds:");
    for (number, node) in (1..).zip(&rig.nodes) {
        let space = files.connect(&url(node), &token).await;
        space.write("job", [number]).await.unwrap();
        assert_eq!(count(&space).await, number);
        assert_eq!(space.take::<Value>("job").await.unwrap_err().code(), tupled::Code::NoPerm);
    }
    let login = ["--url", &url(&rig.nodes[0]), "--ca-file", &files.path("cert"), "--token-file", &files.path("writer")];
    assert!(run(&[&["cluster", "status"], &login[..]].concat()).await.status.success());
    let remove = [&["cluster", "remove", &rig.addresses[1]], &login[..]].concat();
    eventually("a refusal", async || run(&remove).await.status.code() == Some(5)).await;
}
