use serde_json::json;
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
async fn a_forward_from_a_disk_to_a_memory_says_what_it_risks() {
    let (here, there) = (Server::durable().await, Server::in_memory().await);
    link(&here.connect().await, "b", &there.url(), json!({"forward": [{"type": "order"}]})).await;
    eventually("a warning", async || until_state(&here.url(), "b", "up").await.contains("nothing on disk")).await;
}
