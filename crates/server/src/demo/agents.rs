//! Agents that work through a board of tasks, leaving notes as they go.

use serde_json::json;
use tupled_model::error::Error;
use tupled_model::operation::Op;

use super::actor::{Actor, one_of, pause};

const TASKS: [(&str, &str); 4] = [
    ("Cache the thumbnails", "src/thumbnails.py"),
    ("Retry the mail gateway", "src/mail.py"),
    ("Explain the export format", "docs/export.md"),
    ("Accept CMYK scans", "src/thumbnails.py"),
];
const NOTES: [&str; 3] = ["reading the code", "writing a failing test", "running the tests"];

pub(super) async fn start(setup: Actor) -> Result<(), Error> {
    let one_a_file = json!({"type": "task", "by": "data.files", "running": 1});
    setup.write(json!({"type": "sys.limit", "key": "one-agent-a-file", "data": one_a_file})).await?;
    let present = |name: &'static str| {
        let agent = setup.named(json!({"app": "agent", "instance": name}));
        agent.clone().repeat(4000..5000, move |agent| async move {
            agent
                .write(json!({"type": "agent", "key": name, "data": {"name": name, "transport": "http"}, "ttl": "15s"}))
                .await
        });
        agent
    };
    present("planner").repeat(2000..5000, plan);
    for name in ["coder-1", "coder-2"] {
        present(name).repeat(500..1500, work);
    }
    Ok(())
}

async fn plan(planner: Actor) -> Result<(), Error> {
    let (title, file) = one_of(&TASKS);
    let data = json!({"title": title, "files": [file]});
    planner.write(json!({"type": "task", "key": title, "data": data, "on_conflict": "keep", "record_ttl": "10m"})).await
}

async fn work(agent: Actor) -> Result<(), Error> {
    let task = agent.call(Op::Claim, json!({"type": "task", "wait": "5m"})).await?;
    if task.is_null() {
        return Ok(());
    }
    for note in NOTES {
        agent.call(Op::Renew, json!({"claim": task["claim"], "progress": note})).await?;
        pause(4000..9000).await;
    }
    agent.call(Op::Ack, json!({"claim": task["claim"], "result": "the tests pass"})).await.map(drop)
}
