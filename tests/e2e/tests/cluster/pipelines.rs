//! A stock client's pipeline, through a follower.

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tupled_e2e::eventually;

use crate::rig::{Rig, metric, reply};

/// Inline commands, in one write.
async fn pipeline(stream: &mut TcpStream, commands: &[String]) -> Vec<String> {
    stream.write_all((commands.join("\r\n") + "\r\n").as_bytes()).await.unwrap();
    let mut replies = Vec::new();
    for _ in commands {
        replies.push(reply(stream).await);
    }
    replies
}

/// Each reply tells whether its command ran once, and in its place.
fn round(number: usize) -> Vec<String> {
    let commands = (0..50).flat_map(|n| {
        let space = if n < 40 { "main" } else { "other" };
        let job = format!(r#"{space} job {{"n":{}}}"#, number * 50 + n);
        ["count", "take", "write", "count"].map(|op| format!("{op} {job}"))
    });
    commands.collect()
}

fn assert_in_order(replies: &[String]) {
    for four in replies.chunks(4) {
        let is_right = four[0] == r#"{"count":0}"#
            && four[1] == "$-1"
            && four[2].contains("version")
            && four[3] == r#"{"count":1}"#;
        assert!(is_right, "{four:?}");
    }
}

#[tokio::test]
async fn a_follower_passes_on_a_whole_pipeline_in_a_few_commits_and_in_order() {
    let rig = Rig::running(3, &[]).await;
    let leader = rig.settled().await;
    let mut stream = TcpStream::connect(rig.nodes[rig.others(leader)[0]].address()).await.unwrap();
    let before = metric(&rig.nodes[leader], "cluster_position").await;
    assert_in_order(&pipeline(&mut stream, &round(0)).await);
    let commits = metric(&rig.nodes[leader], "cluster_position").await - before;
    assert!(commits < 10, "50 writes took {commits} commits");

    // Some of these go alone, and some are refused at one end or the other.
    let large = format!(r#"write main big ["{}"]"#, "x".repeat(60_000));
    let mixed = [
        (r#"write main a {"s":"x"}"#, "version"),
        ("write main a nonsense", "-INVALID"),
        ("write no/space a {}", "-INVALID"),
        ("read main a {} colour red", "-INVALID"),
        (r#"read main a {"s":{"$regex":"^x+$"}}"#, r#""s":"x""#),
        ("ping", "+PONG"),
        ("read main b {} wait 10ms", "$-1"),
        ("write main b {} key k", "version"),
        ("write main b {} key k on_conflict error", "-CONFLICT"),
        ("purge main a {}", r#"{"count":1}"#),
        (&large, "version"),
    ];
    let mixed =
        Vec::from_iter(mixed.into_iter().chain([("read main big {}", "xxxx"); 6]).chain([("count main a {}", ":0")]));
    let replies = pipeline(&mut stream, &Vec::from_iter(mixed.iter().map(|(command, _)| command.to_string()))).await;
    for ((command, expected), reply) in mixed.iter().zip(replies) {
        assert!(reply.contains(expected), "{command:.50}: {reply:.200}");
    }
}

#[tokio::test]
async fn a_pipeline_through_a_follower_outlasts_failovers_with_each_command_run_once_and_in_order() {
    let mut rig = Rig::running(3, &[]).await;
    for (number, has_run) in [(0, true), (2, false)] {
        let leader = rig.settled().await;
        let follower = rig.others(leader)[0];
        let mut stream = TcpStream::connect(rig.nodes[follower].address()).await.unwrap();
        assert_in_order(&pipeline(&mut stream, &round(number)).await);
        // Either the batch is committed with the third node and its answer is lost, or it never arrives.
        let (from, to) = if has_run { (leader, follower) } else { (follower, leader) };
        rig.network.block(from, to);
        let commands = round(number + 1);
        let failing = async {
            let first = format!(r#"count main job {{"n":{}}}"#, (number + 1) * 50);
            let expected = format!(r#"{{"count":{}}}"#, u8::from(has_run));
            eventually("the leader's part", async || rig.raw(leader, &first).await == expected).await;
            rig.nodes[leader].kill().await;
        };
        assert_in_order(&tokio::join!(pipeline(&mut stream, &commands), failing).0);
        assert_eq!(rig.raw(follower, "count main job {}").await, format!(r#"{{"count":{}}}"#, (number + 2) * 40));
        rig.network.heal();
        rig.nodes[leader].start().await;
    }
}
