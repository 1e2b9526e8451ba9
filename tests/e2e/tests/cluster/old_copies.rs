//! A node whose folder has been put back as it once was, as from a snapshot of its machine.

use std::path::{Path, PathBuf};

use tupled_e2e::eventually;

use crate::rig::{Rig, is_unavailable, metric};

fn copy(from: &Path, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for file in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// Copies the folder of a running node, which then stores three jobs more.
async fn copy_and_move_on(rig: &Rig, node: usize) -> PathBuf {
    let kept = rig.nodes[node].data().with_file_name("kept");
    rig.nodes[node].signal("STOP").await;
    copy(&rig.nodes[node].data(), &kept);
    rig.nodes[node].signal("CONT").await;
    let space = rig.connect(&[0, 1, 2]).await;
    for job in 0..3 {
        space.write("job", [job]).await.unwrap();
        rig.settled().await;
    }
    kept
}

async fn put_back(rig: &mut Rig, node: usize, kept: &Path) {
    rig.wipe(node).await;
    copy(kept, &rig.nodes[node].data());
    rig.nodes[node].start().await;
}

#[tokio::test]
async fn an_old_copy_of_a_folder_is_refused_until_it_is_added_again() {
    let mut rig = Rig::running(3, &[]).await;
    let leader = rig.settled().await;
    let [old, other] = rig.others(leader)[..] else { unreachable!() };
    let kept = copy_and_move_on(&rig, old).await;
    put_back(&mut rig, old, &kept).await;
    rig.refused(old, "an old copy").await;
    assert!(rig.raw(old, "COUNT main job {}").await.contains("tupled cluster add"));
    eventually("the reason", async || rig.status(leader).await.to_string().contains("an old copy")).await;

    rig.change("add", old, other).await;
    rig.settled().await;
    rig.nodes[leader].kill().await;
    assert_eq!(rig.connect(&[old]).await.count("job").await.unwrap().count, 3);
}

#[tokio::test]
async fn an_old_copy_makes_no_majority_even_when_the_leader_that_knew_it_is_gone() {
    let mut rig = Rig::running(3, &[]).await;
    let leader = rig.settled().await;
    let [old, other] = rig.others(leader)[..] else { unreachable!() };
    let kept = copy_and_move_on(&rig, old).await;
    let position = rig.status(leader).await["position"].as_u64().unwrap();
    eventually("the last commit", async || metric(&rig.nodes[other], "cluster_position").await >= position).await;
    rig.nodes[other].stop().await;
    rig.nodes[leader].kill().await;
    put_back(&mut rig, old, &kept).await;
    rig.nodes[other].start().await;
    rig.refused(old, "an old copy").await;
    assert!(is_unavailable(&rig.raw(other, "WRITE main other [1]").await));

    // With nobody to remind it.
    rig.nodes[other].kill().await;
    let told = rig.nodes[old].log().matches("an old copy").count();
    rig.nodes[old].restart().await;
    eventually("the reason again", async || rig.nodes[old].log().matches("an old copy").count() > told).await;
}
