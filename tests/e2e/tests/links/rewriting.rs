//! A link that is written again, or comes from an export, opens nothing by accident.

use serde_json::{Value, json};
use tupled_e2e::Server;

use crate::rig::*;

#[tokio::test]
async fn a_link_that_is_added_again_shares_no_more_than_it_did() {
    let server = Server::in_memory().await;
    let (a, url) = (server.connect().await, url_of(&server, "b"));
    let b = a.with_name("b").unwrap();
    run(&b, "write job {}").await;
    run(&b, "write salary {}").await;
    let add = async |rest: &[&str]| command(&server.url(), "", &[&["link", "add", "b", &url], rest].concat()).await;
    let share = async || entries(&a, "sys.link {}").await[0]["data"]["share"].clone();
    add(&["--share", "job"]).await.unwrap();
    add(&["--on-conflict", "replace"]).await.unwrap();
    assert_eq!(share().await, json!(["job"]));
    until_count(&a, "* {} scope all", 1).await;
    add(&["--share", ""]).await.unwrap_err();
    link(&a, "b", &url, json!({"share": null})).await;
    run(&a, &format!("atomic {}", json!([{"op": "write", "type": "sys.link", "key": "b", "data": {"url": url}}])))
        .await;
    assert_eq!(share().await, json!(["job"]));

    add(&["--share", "*"]).await.unwrap();
    until_count(&a, "* {} scope all", 2).await;
}

#[tokio::test]
async fn an_imported_link_is_paused_until_it_is_confirmed_however_it_arrives() {
    let mut server = Server::durable().await;
    let main = server.connect().await;
    let data = json!({"url": url_of(&server, "hq"), "forward": [{"type": "order"}]});
    let step = json!({"op": "write", "type": "sys.link", "data": data, "imported": {"key": "hq"}});
    let names = ["file", "write", "steps", "escaped", "transaction"];
    let spaces = names.map(|name| main.with_name(name).unwrap());
    for space in &spaces {
        run(space, "write order {}").await;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!({"type": "sys.link", "key": "hq", "data": data}).to_string()).unwrap();
    command(&url_of(&server, "file"), "", &["import", file.path().to_str().unwrap()]).await.unwrap();
    run(&spaces[1], &format!("write sys.link {data} key hq imported {{}}")).await;
    run(&spaces[2], &format!("atomic [{step}]")).await;
    let escaped = step.to_string().replace("sys.link", r"sys\u002elink").replace("imported", "IMPORTED");
    run(&spaces[3], &format!("atomic [{escaped}]")).await;
    let txn = run(&spaces[4], "begin").await["txn"].as_str().unwrap().to_owned();
    run(&spaces[4], &format!(r#"write sys.link {data} imported {{"key":"hq"}} txn {txn}"#)).await;
    run(&spaces[4], &format!("commit {txn}")).await;

    let state = |report: Value| report["links"][0]["state"].clone();
    for name in names {
        assert_eq!(state(report(&url_of(&server, name)).await), "paused", "{name}");
    }
    server.restart().await;
    let hq = main.with_name("hq").unwrap();
    for (sent, name) in (0..).zip(names) {
        let url = url_of(&server, name);
        assert!(until_state(&url, "hq", "paused").await.contains("imported"));
        assert_eq!(count(&hq, "order {}").await, sent);
        command(&url, "", &["link", "confirm"]).await.unwrap();
        until_count(&hq, "order {}", sent + 1).await;
    }
}
