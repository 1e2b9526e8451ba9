//! Short ways to link spaces and to look at them.

use serde_json::{Value, json};
use tupled::{Call, Op, Space};
use tupled_e2e::{Server, eventually, soon, tupled};

/// Runs a RESP command that has no spaces in its words and leaves out the space. No match is `null`.
pub async fn attempt(space: &Space, command: &str) -> tupled::Result<Value> {
    let mut words = command.split(' ').map(str::as_bytes);
    let op = Op::from_name(words.next().unwrap()).unwrap();
    let call = Call::from_words(op, [&b""[..]].into_iter().chain(words)).unwrap().into_owned();
    let reply = soon(command, space.request(call)).await?;
    Ok(reply.map_or(Value::Null, |reply| serde_json::from_str(&reply).unwrap()))
}

pub async fn run(space: &Space, command: &str) -> Value {
    attempt(space, command).await.unwrap_or_else(|error| panic!("{command}: {error}"))
}

pub async fn count(space: &Space, template: &str) -> u64 {
    run(space, &format!("count {template}")).await["count"].as_u64().unwrap()
}

pub async fn until_count(space: &Space, template: &str, expected: u64) {
    eventually(&format!("{expected} of {template}"), async || count(space, template).await == expected).await;
}

pub async fn entries(space: &Space, template: &str) -> Vec<Value> {
    run(space, &format!("list {template} limit 10000")).await["entries"].as_array().unwrap().clone()
}

/// Each entry's `n`, oldest first.
pub async fn numbers(space: &Space, template: &str) -> Vec<u64> {
    entries(space, template).await.iter().map(|entry| entry["data"]["n"].as_u64().unwrap()).collect()
}

pub async fn link(space: &Space, name: &str, url: &str, mut settings: Value) {
    settings["url"] = json!(url);
    run(space, &format!("write sys.link {settings} key {name}")).await;
}

/// Gives what the program printed: JSON if it succeeded, or else its complaint.
pub async fn command(url: &str, token: &str, words: &[&str]) -> Result<Value, String> {
    let mut program = tupled();
    let output =
        soon("a command", program.args(words).env("TUPLED_URL", url).env("TUPLED_TOKEN", token).output()).await;
    let output = output.unwrap();
    match output.status.success() {
        true => Ok(serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| json!(str::from_utf8(&output.stdout).unwrap().trim()))),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}

pub async fn report(url: &str) -> Value {
    command(url, "", &["link", "list"]).await.unwrap()
}

/// Waits for a link to be in a state, and gives its problem.
pub async fn until_state(url: &str, name: &str, state: &str) -> String {
    let mut problem = String::new();
    eventually(&format!("the link {name} to be {state}"), async || {
        let report = report(url).await;
        let link = report["links"].as_array().unwrap().iter().find(|link| link["name"] == name);
        problem = link.and_then(|link| link["problem"].as_str()).unwrap_or_default().into();
        link.is_some_and(|link| link["state"] == state)
    })
    .await;
    problem
}

pub async fn until_reaching(url: &str, others: usize) {
    eventually(&format!("{url} to reach {others} spaces"), async || {
        report(url).await["spaces"].as_array().unwrap().iter().filter(|space| space["state"] == "reachable").count()
            == others
    })
    .await;
}

pub fn url_of(server: &Server, space: &str) -> String {
    format!("{}/{space}", server.url())
}

/// The spaces `s0`, `s1` and so on of one server, each linked to the next.
pub async fn line<const N: usize>() -> (Server, [Space; N]) {
    let server = Server::in_memory().await;
    let main = server.connect().await;
    let spaces: [Space; N] = std::array::from_fn(|n| main.with_name(format!("s{n}")).unwrap());
    for pair in spaces.windows(2) {
        link(&pair[0], pair[1].name(), &url_of(&server, pair[1].name()), json!({})).await;
    }
    for space in &spaces {
        until_reaching(&url_of(&server, space.name()), N - 1).await;
    }
    (server, spaces)
}
