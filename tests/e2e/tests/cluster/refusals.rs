//! A node that does not belong is turned away with the reason. It neither votes nor forms a second cluster.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tupled_e2e::{Server, eventually};

use crate::rig::{Rig, run};

/// Starts a node that must end by itself, and gives what it said.
async fn fails_to_start(node: &Server, flags: &[&str]) -> String {
    let (address, data) = (node.address().to_string(), node.data());
    let output = run(&[&["serve", "--listen", &address, "--data", data.to_str().unwrap()], flags].concat()).await;
    assert!(!output.status.success());
    String::from_utf8_lossy(&output.stderr).into()
}

#[tokio::test]
async fn wiped_nodes_neither_vote_nor_form_a_second_cluster_and_can_be_replaced() {
    let mut rig = Rig::running(3, &[]).await;
    rig.connect(&[0]).await.write("job", [1]).await.unwrap();
    rig.wipe(2).await;
    rig.nodes[2].start().await;
    rig.refused(2, "wiped").await;
    rig.nodes[1].kill().await;
    assert!(rig.raw(0, "WRITE main other [1]").await.starts_with('-'), "the wiped node made up a majority");
    rig.nodes[1].start().await;
    rig.change("add", 2, 0).await;
    rig.settled().await;
    rig.nodes[0].kill().await;
    assert_eq!(rig.connect(&[2]).await.count("job").await.unwrap().count, 1);

    for node in [1, 2] {
        rig.wipe(node).await;
    }
    for node in [1, 2] {
        rig.nodes[node].start().await;
    }
    assert!(rig.raw(1, "READ main job {}").await.contains("a new cluster needs every node"));
}

#[tokio::test]
async fn a_copy_of_another_nodes_folder_neither_votes_nor_leads() {
    let mut rig = Rig::running(3, &[]).await;
    rig.nodes[1].stop().await;
    rig.wipe(2).await;
    std::fs::create_dir(rig.nodes[2].data()).unwrap();
    for file in std::fs::read_dir(rig.nodes[1].data()).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), rig.nodes[2].data().join(file.file_name())).unwrap();
    }
    rig.nodes[0].restart().await;
    rig.nodes[2].start().await;
    rig.refused(2, "if the folder is a copy").await;
    let (first, copy) = tokio::join!(rig.raw(0, "WRITE main job [1]"), rig.raw(2, "WRITE main job [1]"));
    assert!(first.starts_with("-TRYAGAIN") && copy.starts_with("-TRYAGAIN"), "{first} {copy}");
}

#[tokio::test]
async fn a_different_list_or_secret_keeps_a_cluster_from_forming_until_it_is_mended() {
    let mut rig = Rig::stopped(3, &[]).await;
    rig.nodes[2].flags[1] = rig.addresses[1..].join(",");
    rig.start_all().await;
    for node in 0..3 {
        rig.refused(node, "give every node the same --cluster").await;
    }
    let secret = rig.nodes[2].data().with_file_name("secret");
    std::fs::write(&secret, "not what the others have").unwrap();
    rig.set_flags(2, &["--cluster-secret-file", secret.to_str().unwrap()]);
    rig.nodes[2].restart().await;
    for node in 0..3 {
        rig.refused(node, "its secret is different").await;
    }
    rig.set_flags(2, &[]);
    rig.nodes[2].restart().await;
    rig.settled().await;
}

#[tokio::test]
async fn a_folder_that_is_foreign_damaged_newer_or_wrongly_listed_is_refused() {
    let mut rig = Rig::running(3, &[]).await;
    let list = rig.addresses.join(",");
    rig.nodes[2].stop().await;
    let (node, data) = (&rig.nodes[2], rig.nodes[2].data());
    assert!(fails_to_start(node, &[]).await.contains("start it with --cluster"));
    assert!(fails_to_start(node, &["--cluster", &rig.addresses[2]]).await.contains("with the member list"));
    assert!(fails_to_start(node, &["--cluster", &list, "--sync", "1s"]).await.contains("syncs to disk"));
    assert!(fails_to_start(node, &["--cluster", &list, "--auth", "tokens"]).await.contains("--cluster-secret-file"));
    std::fs::write(data.join("format"), "tupled data format 3\n").unwrap();
    assert!(fails_to_start(node, &["--cluster", &list]).await.contains("use a newer tupled"));
    std::fs::write(data.join("format"), "tupled data format 2\n").unwrap();
    let stored = std::fs::read(data.join("log.redb")).unwrap();
    std::fs::write(data.join("log.redb"), stored.iter().map(|byte| byte ^ 1).collect::<Vec<_>>()).unwrap();
    assert!(fails_to_start(node, &["--cluster", &list]).await.contains("is damaged"));

    // The whole of another cluster's life at the same addresses, of which one folder is left.
    let kept = |node: &Server| node.data().with_file_name("kept");
    for node in &mut rig.nodes[..2] {
        node.stop().await;
    }
    rig.nodes.iter().for_each(|node| std::fs::rename(node.data(), kept(node)).unwrap());
    rig.start_all().await;
    rig.settled().await;
    rig.wipe(1).await;
    std::fs::rename(kept(&rig.nodes[1]), rig.nodes[1].data()).unwrap();
    rig.nodes[1].start().await;
    rig.refused(1, "the data of different clusters").await;
    let leader = rig.leader_among(&[0, 2]).await;
    let add = run(&["cluster", "add", &rig.addresses[1], "--url", &rig.url(&[leader])]).await;
    assert!(!add.status.success());
    rig.connect(&[leader]).await.write("job", [1]).await.unwrap();
}

#[tokio::test]
async fn a_host_name_need_be_known_only_to_the_node_that_is_called_by_it() {
    let mut rig = Rig::stopped(3, &[]).await;
    (0..3).for_each(|node| rig.set_flags(node, &["--allow-host", &format!("node{node}.example")]));
    rig.start_all().await;
    rig.settled().await;
    let status = async |node: usize, name: usize| {
        let request =
            format!("GET /v1/spaces/main/sparql?query=ASK%7B%7D HTTP/1.0\r\nHost: node{name}.example\r\n\r\n");
        let mut stream = tokio::net::TcpStream::connect(rig.nodes[node].address()).await.unwrap();
        let mut reply = String::new();
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut reply).await.unwrap();
        reply[9..12].to_owned()
    };
    for node in 0..3 {
        eventually("an answer", async || status(node, node).await == "200").await;
        assert_eq!(status(node, node + 1).await, "403");
    }
}
