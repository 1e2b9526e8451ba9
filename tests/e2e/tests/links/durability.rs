use serde_json::json;
use tupled::Code;
use tupled_e2e::{Server, eventually};

use crate::rig::*;

#[tokio::test]
async fn a_move_is_on_disk_at_both_ends_however_seldom_they_sync() {
    let (mut here, mut there) =
        (Server::with_flags(&["--sync", "1h"]).await, Server::with_flags(&["--sync", "1h"]).await);
    let (a, b) = (here.connect().await, there.connect().await);
    run(&a, r#"write order {"n":1}"#).await;
    here.stop().await;
    here.start().await;
    link(&a, "b", &there.url(), json!({"forward": [{"type": "order"}]})).await;
    until_count(&a, "order {}", 0).await;
    tokio::join!(here.kill(), there.kill());
    tokio::join!(here.start(), there.start());
    assert_eq!((count(&a, "order {} state ready").await, count(&b, "order {} state ready").await), (0, 1));

    for server in [&here, &there] {
        command(&server.url(), "", &["link", "confirm"]).await.unwrap();
    }
    until_count(&a, "order {}", 0).await;
    assert_eq!(numbers(&b, "order {}").await, [1]);
}

#[tokio::test]
async fn a_forward_from_a_disk_to_a_memory_is_refused_unless_it_is_allowed() {
    let (here, mut there) = (Server::durable().await, Server::in_memory().await);
    let (a, url) = (here.connect().await, there.url());
    run(&a, "write order {}").await;
    let add = ["link", "add", "b", &url, "--forward", r#"{"type":"order"}"#];
    assert!(command(&here.url(), "", &add).await.unwrap_err().contains("--allow-memory"));
    assert_eq!(count(&a, "sys.link {}").await, 0);

    // What the other side keeps cannot be known while it is down.
    there.stop().await;
    command(&here.url(), "", &add).await.unwrap();
    there.start().await;
    eventually("a refusal", async || until_state(&here.url(), "b", "up").await.contains("nothing is forwarded")).await;
    assert_eq!(count(&a, "order {} state ready").await, 1);

    command(&here.url(), "", &[&add[..], &["--allow-memory"]].concat()).await.unwrap();
    until_count(&there.connect().await, "order {}", 1).await;
}

#[tokio::test]
async fn neither_a_search_nor_a_leave_moves_an_entry_from_a_disk_to_a_memory_unless_it_is_allowed() {
    let (disk, memory) = (Server::durable().await, Server::in_memory().await);
    let (safe, near) = (disk.connect().await, memory.connect().await);
    let far = near.with_name("far").unwrap();
    link(&safe, "b", &memory.url(), json!({})).await;
    link(&far, "near", &memory.url(), json!({})).await;
    until_reaching(&url_of(&memory, "far"), 2).await;
    let waiting = attempt(&far, "claim job {} scope all wait 1m");
    let writing = async {
        eventually("a question", async || run(&safe, "waiters").await["waiters"] != json!([])).await;
        run(&safe, "write job {}").await
    };
    for refusal in [tokio::join!(waiting, writing).0, attempt(&near, "take job {} scope all").await] {
        let refusal = refusal.unwrap_err();
        assert!(refusal.code() == Code::Conflict && refusal.to_string().contains("--allow-memory"), "{refusal}");
    }
    assert!(command(&disk.url(), "", &["link", "leave", "--to", "b"]).await.unwrap_err().contains("--allow-memory"));
    assert_eq!(run(&far, "read job {} scope all").await["type"], "job");
    assert_eq!(count(&safe, "job {} state ready").await, 1);

    link(&safe, "b", &memory.url(), json!({"allow_memory": true})).await;
    assert_eq!(run(&far, "take job {} scope all wait 1m").await["type"], "job");
    run(&safe, "write job {}").await;
    assert_eq!(command(&disk.url(), "", &["link", "leave", "--to", "b"]).await.unwrap()["moved"], 1);
}
