use serde_json::{Value, json};
use tupled::{Code, Space};
use tupled_e2e::{Server, eventually};

use crate::rig::*;

#[tokio::test]
async fn each_hop_lets_through_only_the_types_that_it_shares() {
    let (server, [a, b, c]) = line().await;
    link(&b, "s2", &url_of(&server, "s2"), json!({"share": ["job.public"]})).await;
    for type_name in ["job.secret", "job.public.big"] {
        run(&c, &format!("write {type_name} {{}}")).await;
        run(&a, &format!("write {type_name} {{}}")).await;
    }
    until_count(&c, "* {} scope all", 3).await;
    run(&a, "purge * {}").await;
    assert_eq!(run(&a, "take * {} scope all wait 1m").await["type"], "job.public.big");
    assert_eq!(run(&a, "take job {} scope all").await, Value::Null);
    assert_eq!(run(&a, "read job.secret {} scope all").await, Value::Null);
    assert_eq!(run(&a, "purge job.secret {} scope all").await["count"], 0);
}

#[tokio::test]
async fn a_link_over_tls_can_do_what_its_token_can_and_never_shows_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let save = |name: &str, text: &str| std::fs::write(path(name), text).unwrap();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    save("cert", &made.cert.pem());
    save("key", &made.signing_key.serialize_pem());
    let token = async |name: &str, rest: &[&str]| {
        let added =
            command("", "", &[&["token", "add", name, "--file", &path("tokens")][..], rest].concat()).await.unwrap();
        let token = added.as_str().or(added["token"].as_str()).unwrap().to_owned();
        save(name, &token);
        token
    };
    let admin = token("admin", &["--allow", "admin"]).await;
    let reader = token("reader", &["--allow", "read", "--type", "job"]).await;
    token("worker", &["--allow", "read,write,take,remote"]).await;
    save("wrong", "nonsense");
    let there = Server::with_flags(&[
        "--memory",
        "--auth",
        &path("tokens"),
        "--tls-cert",
        &path("cert"),
        "--tls-key",
        &path("key"),
    ])
    .await;
    let (url, here) = (format!("tupleds://{}", there.address()), Server::in_memory().await);
    let connect = async |token: &str| Space::builder(&url).ca_file(path("cert")).token(token).connect().await.unwrap();
    let (a, b) = (here.connect().await, connect(&admin).await);
    run(&b, "write job {}").await;
    run(&b, "write salary {}").await;
    assert_eq!(attempt(&connect(&reader).await, "read job {} scope all").await.unwrap_err().code(), Code::NoPerm);

    let add = async |rest: &[&str]| {
        command(&here.url(), "", &[&["link", "add", "b", &url][..], rest].concat()).await.unwrap()
    };
    let until_problem = async |words: &str| {
        eventually(words, async || until_state(&here.url(), "b", "refused").await.contains(words)).await;
    };
    add(&[]).await;
    until_problem("certificate").await;
    add(&["--link-ca-file", &path("cert")]).await;
    until_problem("needs a token").await;
    add(&["--link-ca-file", &path("cert"), "--token-file", &path("wrong")]).await;
    until_problem("does not know the link's token").await;

    add(&["--link-ca-file", &path("cert"), "--token-file", &path("reader")]).await;
    until_count(&a, "* {} scope all", 1).await;
    assert_eq!(run(&a, "take job {} scope all").await, Value::Null);
    let shown = [report(&here.url()).await, run(&a, "follow sys {} after start").await, run(&a, "list sys {}").await];
    assert!(!format!("{shown:?}{}", here.log()).contains(&reader));

    add(&["--link-ca-file", &path("cert"), "--token-file", &path("worker")]).await;
    assert_eq!(run(&a, "take salary {} scope all wait 1m").await["type"], "salary");
    command("", "", &["token", "remove", "worker", "--file", &path("tokens")]).await.unwrap();
    until_problem("does not know the link's token").await;
}

#[tokio::test]
async fn a_leave_gives_a_neighbour_no_more_than_its_token_did() {
    let folder = tempfile::tempdir().unwrap();
    let tokens = folder.path().join("tokens").to_str().unwrap().to_owned();
    let token = async |name: &str, allow: &str| {
        let added = command("", "", &["token", "add", name, "--file", &tokens, "--allow", allow]).await.unwrap();
        added.as_str().or(added["token"].as_str()).unwrap().to_owned()
    };
    let (admin, reader) = (token("admin", "admin").await, token("reader", "read,remote").await);
    let (guarded, open) = (Server::with_flags(&["--memory", "--auth", &tokens]).await, Server::in_memory().await);
    let leaver = Space::builder(guarded.url()).token(&admin).connect().await.unwrap();
    link(&leaver, "heir", &url_of(&guarded, "heir"), json!({"token": admin})).await;
    link(&open.connect().await, "leaver", &guarded.url(), json!({"token": reader})).await;
    until_reaching(&open.url(), 2).await;
    run(&open.connect().await, "count * {} scope all").await;

    let left = command(&guarded.url(), &admin, &["link", "leave", "--to", "heir"]).await.unwrap();
    assert_eq!(left["stranded"], json!([url_of(&open, "main")]));
    assert_eq!(count(&leaver.with_name("heir").unwrap(), "sys.link {}").await, 0);
}
