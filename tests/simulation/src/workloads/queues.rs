//! One order of events explains all that the clients of a queue saw.

use std::rc::Rc;
use std::time::Instant;

use futures_util::future::join_all;
use serde_json::json;
use tupled_e2e::history::{Action, Client, Record, is_linearizable};

use crate::actor::{Stage, number};

const NAME: &str = "queues";
const SPACE: &str = "queues";

pub async fn run(stage: Rc<Stage>) {
    let start = Instant::now();
    let now = || start.elapsed().as_nanos() as i64;
    let client = async |client| {
        let mut actor = stage.actor(NAME, SPACE).await;
        let (mut client, mut records) = (Client::new(actor.space.clone(), client, actor.random.u64(..1 << 32)), vec![]);
        while actor.goes_on(500).await || client.holds_a_claim() {
            let called = now();
            match client.act(1).await {
                Ok((queue, action)) => {
                    tracing::info!("{NAME} < {action:?}, called at {:.6}", called as f64 / 1e9);
                    records.push(Record { queue, action, called, returned: now() });
                }
                Err(error) => actor.expect(&error, &[]),
            }
        }
        records
    };
    let mut history = join_all((0..3).map(client)).await.concat();

    let auditor = stage.actor(NAME, SPACE).await;
    auditor.outlast_power_cut().await;
    loop {
        let called = now();
        let entry = auditor.call("take", json!({"type": "queue0"})).await;
        let action = Action::Take((!entry.is_null()).then(|| number(&entry["data"][0])));
        history.push(Record { queue: 0, action, called, returned: now() });
        if entry.is_null() {
            break;
        }
    }
    assert!(is_linearizable(&history), "no order of events explains what the queue's clients saw");
}
