//! What a single server promises holds on any node, and through a change of leader.

use std::cell::Cell;

use serde_json::Value;
use tupled_e2e::{Server, eventually, until_waiters};

use crate::rig::{Rig, http, is_unavailable, reply, run, send};

/// For a command that is safe to repeat, since a loaded machine may hold an election at any time.
async fn ask(rig: &Rig, node: usize, command: &str) -> Value {
    let mut answer = String::new();
    eventually(command, async || {
        answer = rig.raw(node, command).await;
        !is_unavailable(&answer)
    })
    .await;
    serde_json::from_str(&answer).unwrap_or(answer.into())
}

#[tokio::test]
async fn entries_claims_attempts_readers_rules_and_request_ids_outlive_the_leader() {
    let mut rig = Rig::running(3, &[]).await;
    let leader = rig.settled().await;
    let heir = rig.others(leader)[0];
    let written = ask(&rig, leader, "WRITE main job [1] request_id first").await;
    ask(&rig, heir, "WRITE main job [2] request_id second").await;
    assert_eq!(ask(&rig, heir, "READ main job {} reader r request_id read").await["data"][0], 1);
    let claim = ask(&rig, heir, "CLAIM main job {} lease 1h request_id claim").await;
    let rule = r#"{"type":"press","pattern":{},"write":[{"type":"ring","data":[1]}]}"#;
    ask(&rig, heir, &format!("WRITE main sys.rule {rule} key bell")).await;
    rig.nodes[leader].kill().await;

    ask(&rig, heir, "WRITE main press [1] request_id press").await;
    assert_eq!(ask(&rig, heir, "COUNT main ring {}").await["count"], 1);

    assert_eq!(ask(&rig, heir, "WRITE main job [1] request_id first").await, written);
    assert_eq!(ask(&rig, heir, "COUNT main job {}").await["count"], 2);
    assert_eq!(ask(&rig, heir, "READ main job {} reader r request_id next").await["data"][0], 2);
    let shown = ask(&rig, heir, &format!("SHOW main {}", written["id"].as_str().unwrap())).await;
    assert_eq!((&shown["state"], &shown["attempts"]), (&"claimed".into(), &1.into()));
    let later = ask(&rig, heir, "CLAIM main job {} request_id later").await;
    assert!(later["fence"].as_u64().unwrap() > claim["fence"].as_u64().unwrap());
    assert_eq!(ask(&rig, heir, &format!("ACK main {}", claim["claim"].as_str().unwrap())).await["ok"], true);
}

#[tokio::test]
async fn a_minority_grants_nothing_reads_nothing_stale_and_cannot_remove_members() {
    let rig = Rig::running(3, &[]).await;
    ask(&rig, 0, "WRITE main token [1] request_id token").await;
    let leader = rig.settled().await;
    let other = rig.others(leader)[0];
    rig.isolate(leader);
    let remove = format!("DELETE /v1/cluster/nodes/{}", rig.addresses[other]);
    let (minority, removal, majority) = tokio::join!(
        rig.raw(leader, "TAKE main token {}"),
        http(rig.nodes[leader].address(), &remove, ""),
        ask(&rig, other, "TAKE main token {} request_id take"),
    );
    assert!(is_unavailable(&minority), "{minority}");
    assert_eq!(removal.0, 503, "{}", removal.1);
    assert_eq!(majority["data"][0], 1);
    assert!(is_unavailable(&rig.raw(leader, "READ main token {}").await));
    assert_eq!(rig.status(leader).await["leader"], Value::Null);

    rig.network.heal();
    assert_eq!(ask(&rig, leader, "COUNT main token {}").await["count"], 0);
    assert_eq!(rig.status(other).await["nodes"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_node_that_has_just_restarted_never_says_empty() {
    let mut rig = Rig::running(3, &[]).await;
    ask(&rig, 0, "WRITE main job [1] request_id job").await;
    for node in &mut rig.nodes {
        node.kill().await;
    }
    rig.nodes[0].start().await;
    assert!(rig.raw(0, "READ main job {}").await.starts_with("-TRYAGAIN"));
    rig.nodes[1].start().await;
    assert_eq!(ask(&rig, 1, "READ main job {}").await["data"][0], 1);
}

#[tokio::test]
async fn losing_the_leadership_in_mid_commit_gives_indoubt() {
    let rig = Rig::running(3, &[]).await;
    // An election just before the cut leaves nothing in mid-commit, so try until a write is caught there.
    for round in 0.. {
        let leader = rig.settled().await;
        rig.others(leader).into_iter().for_each(|other| rig.network.block(other, leader));
        let answer = rig.raw(leader, &format!("WRITE main job [{round}]")).await;
        rig.network.heal();
        let count = ask(&rig, leader, &format!("COUNT main job [{round}]")).await;
        assert!(is_unavailable(&answer), "{answer}");
        if count["count"] == 1 {
            return assert!(answer.starts_with("-INDOUBT"), "{answer}");
        }
        assert!(round < 10, "no write was caught in mid-commit");
    }
}

#[tokio::test]
async fn a_paused_leader_lapses_nothing_that_was_renewed_at_its_successor() {
    let rig = Rig::running(3, &[]).await;
    ask(&rig, 0, "WRITE main job [1] request_id job").await;
    let leader = rig.settled().await;
    let other = rig.others(leader)[0];
    let claim = ask(&rig, other, "CLAIM main job {} lease 3s request_id claim").await;
    let token = claim["claim"].as_str().unwrap();
    ask(&rig, other, "WRITE main fuse [1] ttl 3s request_id fuse").await;
    rig.nodes[leader].signal("STOP").await;
    assert!(ask(&rig, other, &format!("RENEW main {token} lease 1h")).await["lease_until"].is_string());
    eventually("the old lease to be over", async || ask(&rig, other, "READ main fuse {}").await == "$-1").await;
    rig.nodes[leader].signal("CONT").await;

    assert_eq!(ask(&rig, leader, "CLAIM main job {} request_id rival").await, "$-1");
    rig.settled().await;
    assert_eq!(ask(&rig, leader, &format!("ACK main {token}")).await["ok"], true);
}

#[tokio::test]
async fn a_follower_carries_a_stock_clients_wait_over_a_failover_and_passes_on_a_hang_up() {
    let mut rig = Rig::running(3, &[]).await;
    let leader = rig.settled().await;
    let others = rig.others(leader);
    let (space, follower) = (rig.connect(&others).await, rig.nodes[others[0]].address());
    let quitter = send(follower, "TAKE main job {} wait forever").await;
    until_waiters(&space, 1).await;
    drop(quitter);
    until_waiters(&space, 0).await;

    let mut stayer = send(follower, "TAKE main job {} wait 1h").await;
    until_waiters(&space, 1).await;
    rig.nodes[leader].kill().await;
    space.write("job", [7]).await.unwrap();
    let taken = reply(&mut stayer).await;
    assert!(taken.contains("[7]"), "{taken}");
    assert_eq!(space.count("job").await.unwrap().count, 0);
}

#[tokio::test]
async fn every_node_serves_http_sparql_metrics_and_backups() {
    let rig = Rig::running(3, &[]).await;
    for (number, node) in rig.nodes.iter().enumerate() {
        let post = async |head: &str, body: &str| {
            let mut answer = (0, String::new());
            eventually(head, async || {
                answer = http(node.address(), head, body).await;
                answer.0 < 503
            })
            .await;
            assert!(answer.0 < 300, "{answer:?}");
            answer.1
        };
        post("POST /v1/spaces/main/write", &format!(r#"{{"type":"job","data":[1],"key":"{number}"}}"#)).await;
        let sparql = "POST /v1/spaces/main/sparql\nContent-Type: application/sparql";
        post(&format!("{sparql}-update"), &format!("INSERT DATA {{ <urn:a> <urn:b> {number} }}")).await;
        assert!(
            post(&format!("{sparql}-query"), &format!("ASK {{ <urn:a> <urn:b> {number} }}")).await.contains("true")
        );
        assert!(post("GET /metrics", "").await.contains("tupled_cluster_is_leader"));

        let (file, mut restored) = (node.data().with_file_name("backup"), Server::stopped());
        let file = file.to_str().unwrap();
        eventually("a backup", async || run(&["backup", file, "--url", &node.url()]).await.status.success()).await;
        assert!(run(&["restore", file, "--data", restored.data().to_str().unwrap()]).await.status.success());
        restored.start().await;
        assert_eq!(restored.connect().await.count("job").await.unwrap().count, number as u64 + 1);
    }
}

#[tokio::test]
async fn a_rolling_restart_fails_no_call_and_hands_over_without_an_election_timeout() {
    let mut rig = Rig::running(3, &[]).await;
    let (space, done) = (rig.connect(&[0, 1, 2]).await, Cell::new(false));
    let work = async {
        for number in (0..).take_while(|_| !done.get()) {
            space.write("job", [number]).await.unwrap();
            let claim = space.claim::<[u64; 1]>("job").await.unwrap();
            assert_eq!(claim.data, [number]);
            claim.ack().await.unwrap();
        }
    };
    let roll = async {
        for _ in 0..3 {
            let leader = rig.settled().await;
            rig.nodes[leader].stop().await;
            rig.nodes[leader].start().await;
            eventually("readiness", async || http(rig.nodes[leader].address(), "GET /readyz", "").await.0 == 200).await;
        }
        done.set(true);
    };
    tokio::join!(work, roll);
    assert_eq!(space.count("job").await.unwrap().count, 0);
    assert!(rig.nodes.iter().any(|node| node.log().contains("handed over to")));
}
