use serde_json::{Value, json};
use tupled::{Code, Space};
use tupled_e2e::{Proxy, Server, eventually};

use crate::rig::*;

async fn contents(space: &Space, template: &str) -> Vec<(Value, Value)> {
    let mut all: Vec<_> =
        entries(space, template).await.iter().map(|e| (e["data"].clone(), e["version"].clone())).collect();
    all.sort_by_key(|(data, _)| data["n"].as_u64());
    all
}

async fn until_mirrored(mirror: &Space, source: &Space, template: &str) {
    eventually("the mirror to catch up", async || contents(mirror, "* {}").await == contents(source, template).await)
        .await;
}

#[tokio::test]
async fn an_embedded_space_works_offline_and_catches_up_after_a_restart() {
    let (server, folder) = (Server::durable().await, tempfile::tempdir().unwrap());
    let (office, proxy) = (server.connect().await, Proxy::to(server.address()).await);
    for n in 0..30 {
        run(&office, &format!(r#"write product {{"n":{n}}} key p{n}"#)).await;
    }
    let laptop = Space::open(&folder).unwrap();
    let settings = json!({"forward": [{"type": "order"}], "mirror": {"into": "catalogue", "type": "product"}});
    link(&laptop, "office", &proxy.url(), settings).await;
    until_mirrored(&laptop.with_name("catalogue").unwrap(), &office, "product {}").await;

    proxy.refuse();
    eventually("the link to go down", async || laptop.links().await.unwrap()["links"][0]["state"] == "down").await;
    run(&office, r#"purge product {"n":{"$lt":10}}"#).await;
    run(&office, r#"write product {"n":10,"price":5} key p10"#).await;
    run(&office, r#"write product {"n":99}"#).await;
    for n in 0..1000 {
        run(&laptop, &format!(r#"write order {{"n":{n}}}"#)).await;
    }
    laptop.close().await;

    let laptop = Space::open(&folder).unwrap();
    let catalogue = laptop.with_name("catalogue").unwrap();
    assert_eq!(run(&catalogue, "read product {} key p3").await["data"]["n"], 3);
    assert_eq!(attempt(&catalogue, "take product {}").await.unwrap_err().code(), Code::NoPerm);
    assert_eq!(count(&laptop, "order {} state ready").await, 1000);
    proxy.heal();
    proxy.cut_at_random(0.1);
    until_count(&laptop, "order {}", 0).await;
    proxy.heal();
    assert_eq!(numbers(&office, "order {}").await, Vec::from_iter(0..1000));
    until_mirrored(&catalogue, &office, "product {}").await;
    assert_eq!(count(&catalogue, "product {}").await, 21);
}

#[tokio::test]
async fn a_mirror_that_has_missed_too_much_history_still_becomes_a_true_copy() {
    let (source, here) = (Server::with_flags(&["--memory", "--history", "16KiB"]).await, Server::in_memory().await);
    let (there, main, proxy) = (source.connect().await, here.connect().await, Proxy::to(source.address()).await);
    let (copy, template) = (main.with_name("copy").unwrap(), r#"item {"on":true}"#);
    link(&main, "source", &proxy.url(), json!({"mirror": {"into": "copy", "type": "item", "pattern": {"on": true}}}))
        .await;
    for round in 0..3 {
        if round == 2 {
            proxy.refuse();
        }
        for n in 0..200 {
            run(&there, &format!(r#"write item {{"n":{n},"on":{}}} key k{n}"#, (n + round) % 3 > 0)).await;
        }
        run(&there, &format!(r#"purge item {{"n":{{"$gte":{}}}}}"#, 190 - 20 * round)).await;
        proxy.heal();
        until_mirrored(&copy, &there, template).await;
    }
    command(&here.url(), "", &["link", "remove", "source"]).await.unwrap();
    eventually("the copy to be an ordinary space", async || attempt(&copy, "write item {}").await.is_ok()).await;
}

#[tokio::test]
async fn a_refused_forward_is_dead_with_the_reason_unless_the_link_replaces() {
    let (server, [a, b]) = line().await;
    run(&b, r#"write order {"n":1} key k"#).await;
    link(&a, "s1", &url_of(&server, "s1"), json!({"forward": [{"type": "order"}]})).await;
    run(&a, r#"write order {"n":2} key k"#).await;
    until_count(&a, "order {} state dead", 1).await;
    assert!(
        entries(&a, "order {}").await[0]["error"]
            .as_str()
            .unwrap()
            .contains(r#"s1 refused it: CONFLICT the key or graph "k""#)
    );

    assert_eq!(run(&a, "take order {} scope all").await, Value::Null, "an arrival must not overwrite a dead entry");

    link(&a, "s1", &url_of(&server, "s1"), json!({"forward": [{"type": "order"}], "on_conflict": "replace"})).await;
    run(&a, "retry order {}").await;
    until_count(&a, "order {}", 0).await;
    assert_eq!(numbers(&b, "order {}").await, [2]);
}

#[tokio::test]
async fn a_lane_is_forwarded_only_behind_its_claimed_head() {
    let (server, [a, b]) = line().await;
    for rest in [r#"{"n":1} lane l"#, r#"{"n":2} lane l"#, r#"{"n":3}"#] {
        run(&a, &format!("write order {rest}")).await;
    }
    let claim = run(&a, "claim order {} lease 5m").await;
    link(&a, "s1", &url_of(&server, "s1"), json!({"forward": [{"type": "order"}]})).await;
    until_count(&b, "order {}", 1).await;
    run(&a, &format!("release {}", claim["claim"].as_str().unwrap())).await;
    until_count(&b, "order {}", 3).await;
    assert_eq!(numbers(&b, "order {}").await, [3, 1, 2]);
}

#[tokio::test]
async fn in_a_ring_that_is_cut_and_healed_each_change_arrives_once_and_the_deleted_stay_deleted() {
    let server = Server::in_memory().await;
    let main = server.connect().await;
    let [a, b, c] = ["a", "b", "c"].map(|name| main.with_name(name).unwrap());
    let proxy = Proxy::to(server.address()).await;
    let forward = json!({"forward": [{"type": "note"}]});
    link(&a, "b", &format!("{}/b", proxy.url()), forward.clone()).await;
    link(&b, "c", &url_of(&server, "c"), forward.clone()).await;
    link(&c, "a", &url_of(&server, "a"), forward).await;
    until_state(&url_of(&server, "a"), "b", "up").await;
    run(&a, r#"write note {"n":0}"#).await;
    until_count(&c, "note {}", 1).await;

    proxy.refuse();
    until_state(&url_of(&server, "a"), "b", "down").await;
    for n in 1..=5 {
        run(&a, &format!(r#"write note {{"n":{n}}}"#)).await;
    }
    run(&b, r#"write job {"n":7}"#).await;
    assert_eq!(run(&a, "take job {} scope all wait 1m").await["data"]["n"], 7, "it goes the other way round");
    let purged = run(&b, r#"purge note {"n":{"$in":[0,3]}} scope all"#).await;
    assert_eq!(purged, json!({"count": 2, "unreachable": []}));

    proxy.heal();
    until_count(&c, "note {}", 4).await;
    until_count(&a, "note {} scope all", 4).await;
    assert_eq!(numbers(&c, "note {} state ready").await, [1, 2, 4, 5]);
}

#[tokio::test]
async fn a_mirror_keeps_to_what_its_own_link_shares_and_follows_a_change_in_that() {
    let (server, [a, _b, c]) = line().await;
    let (copy, url) = (a.with_name("copy").unwrap(), url_of(&server, "s2"));
    run(&c, r#"write hidden {"n":1}"#).await;
    run(&c, r#"write shown {"n":2}"#).await;
    link(&a, "source", &url, json!({"share": ["shown"], "mirror": {"into": "copy"}})).await;
    until_mirrored(&copy, &c, "shown {}").await;
    link(&a, "source", &url, json!({"share": ["hidden"], "mirror": {"into": "copy"}})).await;
    until_mirrored(&copy, &c, "hidden {}").await;
}
