//! Slips that would remove a space or give a token away.

use serde_json::Value;
use tupled::{Code, Space};
use tupled_e2e::{Credentials, Server};

#[tokio::test]
async fn drop_needs_its_space_named() {
    let server = Server::in_memory().await;
    let url = format!("tupled://{}", server.address());
    for unnamed in [url.clone(), format!("{url}/")] {
        let space = Space::connect(unnamed).await.unwrap();
        space.write("job", [1]).await.unwrap();
        assert_eq!(space.drop().await.unwrap_err().code(), Code::Invalid);
    }
    let main = Space::connect(format!("{url}/main")).await.unwrap();
    assert_eq!(main.count("job").await.unwrap().count, 2);
    main.drop().await.unwrap();
    assert_eq!(main.count("job").await.unwrap().count, 0);
}

#[tokio::test]
async fn a_token_may_have_white_space_around_it_and_never_reaches_an_error() {
    let credentials = Credentials::generate();
    let token = credentials.add_token("worker", &["--allow", "admin"]).await;
    let server = Server::with_flags(&["--memory", "--auth", &credentials.path("tokens")]).await;
    let space = Space::builder(server.url()).token(format!(" {token}\r\n")).connect().await.unwrap();
    let id = space.write("job", [1]).await.unwrap().id;
    let error = async || space.show::<Value>(&id).await.unwrap().error.unwrap();

    // The second one lies across the place where a long error is cut.
    let text = format!("{token}{}{token}", "-".repeat(4096 - token.len() - 20));
    space.claim::<Value>("job").await.unwrap().fail(text).delay("0").await.unwrap();
    assert!(error().await.starts_with("[token]-") && !error().await.contains(&token[..16]));

    let claim = space.claim::<Value>("job").await.unwrap();
    space.fail(claim.token()).error(format!("TUPLED_TOKEN={token}")).await.unwrap();
    assert_eq!(error().await, "TUPLED_TOKEN=[token]");
}
