use serde_json::{Value, json};
use tupled::{Code, Space};
use tupled_e2e::{Credentials, Server, eventually};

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
    let files = Credentials::generate();
    let path = |name: &str| files.path(name);
    let admin = files.add_token("admin", &["--allow", "admin"]).await;
    let reader = files.add_token("reader", &["--allow", "read", "--type", "job"]).await;
    files.add_token("worker", &["--allow", "read,write,take,remote"]).await;
    files.save("wrong", "nonsense");
    let (here, mut there) = (Server::in_memory().await, Server::stopped());
    there.flags = [files.server_flags(), vec!["--memory".into()]].concat();
    there.start().await;
    let url = format!("tupleds://{}", there.address());
    let connect = async |token: &str| files.connect(&url, token).await;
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
    let files = Credentials::generate();
    let (tokens, admin) = (files.path("tokens"), files.add_token("admin", &["--allow", "admin"]).await);
    let reader = files.add_token("reader", &["--allow", "read,remote"]).await;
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

#[tokio::test]
async fn an_admin_of_one_space_cannot_make_a_mirror_of_another_by_any_operation() {
    let (files, nobody) = (Credentials::generate(), Server::stopped());
    let token = files.add_token("admin", &["--allow", "admin", "--space", "main"]).await;
    let server = Server::with_flags(&["--memory", "--auth", &files.path("tokens")]).await;
    let space = Space::builder(server.url()).token(&token).connect().await.unwrap();
    let plain = run(&space, &format!("write sys.link {} key x", json!({"url": nobody.url()}))).await;
    let (link, txn) = (json!({"url": nobody.url(), "mirror": {"into": "other"}}), run(&space, "begin").await);
    for sly in [
        format!("write sys.link {link} key x"),
        format!("write sys.link {link} key x txn {}", txn["txn"].as_str().unwrap()),
        format!("atomic {}", json!([{"op": "write", "type": "sys.link", "key": "x", "data": link}])),
        format!("update {} {link}", plain["id"].as_str().unwrap()),
    ] {
        assert_eq!(attempt(&space, &sly).await.unwrap_err().code(), Code::NoPerm, "{sly}");
    }
}
