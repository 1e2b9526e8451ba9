//! Many spaces around one hub.

use serde_json::json;
use tupled_e2e::Server;

use crate::rig::*;

#[tokio::test]
async fn a_space_hears_of_a_new_link_in_a_few_bytes_however_many_the_hub_has() {
    let server = Server::in_memory().await;
    let (hub, first) = (server.connect().await, url_of(&server, "s0"));
    let join =
        async |n| link(&hub.with_name(format!("s{n}")).unwrap(), "hub", &url_of(&server, "main"), json!({})).await;
    let received = async || report(&first).await["links"][0]["received"]["bytes"].as_u64().unwrap();
    for n in 0..60 {
        join(n).await;
    }
    until_reaching(&first, 60).await;
    let before = received().await;
    join(60).await;
    until_reaching(&first, 61).await;
    let bytes = received().await - before;
    assert!(bytes < 400, "it took {bytes} bytes");

    run(&hub.with_name("s60").unwrap(), r#"write job {"n":1}"#).await;
    assert_eq!(run(&hub.with_name("s0").unwrap(), "take job {} scope all").await["data"]["n"], 1);
}
