//! Nodes that are far apart.

use std::time::{Duration, Instant};

use crate::rig::{Rig, metric};

async fn leaderships(rig: &Rig, nodes: &[usize]) -> u64 {
    let mut total = 0;
    for node in nodes {
        total += metric(&rig.nodes[*node], "cluster_leaderships_total").await;
    }
    total
}

/// For a few election time-outs with nothing to do, and then a few more with calls at every node.
async fn assert_steady(rig: &Rig, nodes: &[usize]) {
    rig.connect(nodes).await.count("job").await.unwrap();
    let (before, term) = (leaderships(rig, nodes).await, rig.status(nodes[0]).await["term"].clone());
    tokio::time::sleep(Duration::from_secs(3)).await;
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(3) {
        for node in nodes {
            for command in ["WRITE main job [1]", "COUNT main job {}", "TAKE main job {}"] {
                let reply = rig.raw(*node, command).await;
                assert!(reply.starts_with('{'), "{command}: {reply}");
            }
        }
    }
    assert_eq!((leaderships(rig, nodes).await, &rig.status(nodes[0]).await["term"]), (before, &term));
}

#[tokio::test]
async fn a_cluster_with_round_trips_of_150_ms_forms_keeps_its_leader_and_fails_over() {
    let mut rig = Rig::stopped(3, &[]).await;
    rig.network.set_round_trip(Duration::from_millis(150));
    rig.start_all().await;
    rig.settled().await;
    assert_steady(&rig, &[0, 1, 2]).await;

    let leader = rig.settled().await;
    let (others, began) = (rig.others(leader), Instant::now());
    rig.nodes[leader].kill().await;
    rig.connect(&others).await.write("job", [1]).await.unwrap();
    println!("failover took {:?}", began.elapsed());
    assert_steady(&rig, &others).await;
}
