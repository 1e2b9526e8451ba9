//! Volumes that fill up with jobs: each a small tmpfs, mounted where only the test's own processes can see it.
//!
//! `TUPLED_VOLUME_MIB` makes them larger.

use std::io::Write;
use std::process::Command;

use serde_json::Value;
use tupled::{Code, Space};
use tupled_e2e::{Server, eventually, tupled};

use crate::rig::{Rig, metric};

/// If this is not yet the test's own mount namespace, runs the test again in one.
fn is_in_namespace() -> bool {
    const INSIDE: &str = "TUPLED_TEST_NAMESPACE";
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let dir = tempfile::tempdir().unwrap();
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount"]).env(INSIDE, "1").env("TMPDIR", dir.path());
        command
    };
    let mounted = unshare().args(["mount", "-t", "tmpfs", "tmpfs"]).arg(dir.path()).output();
    if !mounted.is_ok_and(|output| output.status.success()) {
        // Past the harness's capture, so that it is seen.
        _ = writeln!(std::io::stderr(), "skipped: this system does not let a test mount a private volume");
        return false;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let output =
        unshare().arg(std::env::current_exe().unwrap()).args([&test, "--exact", "--nocapture"]).output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
    println!("{report}");
    false
}

fn volume_bytes() -> u64 {
    std::env::var("TUPLED_VOLUME_MIB").map_or(48, |size| size.parse().unwrap()) << 20
}

fn give_volume(server: &Server) {
    std::fs::create_dir(server.data()).unwrap();
    let mut mount = Command::new("mount");
    mount.args(["-t", "tmpfs", "-o", &format!("size={}", volume_bytes()), "tmpfs"]).arg(server.data());
    assert!(mount.status().unwrap().success());
}

async fn try_write(space: &Space) -> bool {
    let written = space.write("job", ["x".repeat(100_000)]).await;
    written.map_err(|error| assert_eq!(error.code(), Code::Limit, "{error}")).is_ok()
}

/// Writes until that is refused even with all history folded.
async fn fill(space: &Space, server: &Server) -> u64 {
    let (mut jobs, mut is_full) = (0, false);
    while !is_full {
        while try_write(space).await {
            jobs += 1;
        }
        eventually("room, or nothing more to fold", async || {
            let is_folded = metric(server, "journal_log_bytes").await < 1 << 20;
            let fits = try_write(space).await;
            (jobs, is_full) = (jobs + u64::from(fits), !fits);
            fits || is_folded
        })
        .await;
    }
    println!("{jobs} jobs fit");
    assert!(jobs * 100_000 > volume_bytes() / 3, "only {jobs} jobs fit");
    jobs
}

async fn take(space: &Space, jobs: u64) {
    for _ in 0..jobs {
        space.take::<Value>("job").await.unwrap();
    }
}

async fn work_off_and_write_again(space: &Space, url: &str) {
    let work = ["work", "job", "--url", url, "--until-empty", "--concurrency", "4", "--", "true"];
    let output = tupled().args(work).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(space.count("job").await.unwrap().count, 0);
    for _ in 0..volume_bytes() / 4 / 100_000 {
        eventually("writes to resume", async || try_write(space).await).await;
    }
}

#[tokio::test]
async fn a_servers_full_volume_is_drained_across_a_restart_and_writes_resume() {
    if !is_in_namespace() {
        return;
    }
    let mut server = Server::stopped();
    give_volume(&server);
    server.start().await;
    let space = server.connect().await;
    let jobs = fill(&space, &server).await;
    server.restart().await;
    take(&space, jobs / 2).await;
    work_off_and_write_again(&space, &server.url()).await;
    server.stop().await;
    assert!(!server.log().contains("ERROR"));
}

#[tokio::test]
async fn a_clusters_full_volumes_are_drained_across_restarts_and_writes_resume() {
    if !is_in_namespace() {
        return;
    }
    let mut rig = Rig::stopped(3, &[]).await;
    rig.nodes.iter().for_each(give_volume);
    rig.start_all().await;
    let (leader, space) = (rig.settled().await, rig.connect(&[0, 1, 2]).await);
    let jobs = fill(&space, &rig.nodes[leader]).await;

    // It misses changes that are folded meanwhile, and has no room for a snapshot.
    let leader = rig.settled().await;
    let absent = rig.others(leader)[0];
    rig.nodes[absent].kill().await;
    let claim = space.claim::<Value>("job").await.unwrap();
    for node in rig.others(absent) {
        let folds = metric(&rig.nodes[node], "journal_folds_total").await;
        eventually("a fold", async || {
            space.renew(claim.token()).await.unwrap();
            metric(&rig.nodes[node], "journal_folds_total").await > folds + 1
        })
        .await;
    }
    claim.ack().await.unwrap();
    rig.nodes[leader].kill().await;
    rig.nodes[absent].start().await;
    take(&space, 2).await;
    rig.nodes[leader].start().await;
    rig.settled().await;

    take(&space, jobs / 2).await;
    work_off_and_write_again(&space, &rig.url(&[0, 1, 2])).await;
    rig.settled().await;
    for node in &mut rig.nodes {
        node.stop().await;
    }
}

#[tokio::test]
async fn a_node_with_no_room_for_a_snapshot_stays_up_and_catches_up_once_there_is() {
    if !is_in_namespace() {
        return;
    }
    let mut rig = Rig::stopped(3, &["--history", "64KiB"]).await;
    give_volume(&rig.nodes[2]);
    rig.start_all().await;
    rig.settled().await;
    rig.nodes[2].kill().await;
    let space = rig.connect(&[0, 1]).await;
    for _ in 0..volume_bytes() / 4 / 100_000 {
        assert!(try_write(&space).await);
    }
    for node in &rig.nodes[..2] {
        eventually("the log to be purged", async || metric(node, "cluster_purged_position").await > 10).await;
    }
    // What is left holds the snapshot as it arrives, but not once it is installed.
    let ballast = rig.nodes[2].data().join("ballast");
    std::fs::write(&ballast, vec![0; volume_bytes() as usize / 3 * 2]).unwrap();
    rig.nodes[2].start().await;
    rig.refused(2, "that a snapshot needs").await;
    std::fs::remove_file(ballast).unwrap();
    rig.settled().await;
    rig.nodes[2].stop().await;
}
