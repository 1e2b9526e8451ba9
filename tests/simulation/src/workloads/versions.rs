//! No node shows an entry older than any client has seen, not even a leader that does not know it has been replaced.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::join_all;
use serde_json::json;

use crate::actor::{Actor, Stage, number};

const NAME: &str = "versions";
const SPACE: &str = "main";

pub async fn run(stage: Rc<Stage>) {
    let (mut auditor, newest) = (stage.actor(NAME, SPACE).await, Cell::new(0));
    auditor.call("write", json!({"type": "notice", "key": "board", "data": {}})).await;
    // Each keeps to one node, and a reader never waits for a write of its own.
    let client = async |(address, writes): (String, bool)| {
        let mut actor = stage.actor_at(NAME, SPACE, address).await;
        while actor.goes_on(if writes { 1500 } else { 700 }).await {
            visit(&actor, writes, &newest).await;
        }
    };
    // Most runs have one writer, since a write that a replaced leader cannot commit holds up every read behind it.
    let mut addresses = stage.plan.addresses();
    auditor.random.shuffle(&mut addresses);
    let writers = addresses.iter().take(if auditor.random.u8(..3) > 0 { 1 } else { usize::MAX });
    let clients = addresses.iter().map(|at| (at.clone(), false)).chain(writers.map(|at| (at.clone(), true)));
    join_all(clients.map(client)).await;

    auditor.outlast_power_cut().await;
    visit(&auditor, false, &newest).await;
}

async fn visit(actor: &Actor, writes: bool, newest: &Cell<u64>) {
    let least = newest.get() + u64::from(writes);
    let reply = match writes {
        true => actor.try_call("write", json!({"type": "notice", "key": "board", "data": [least]}), &[]).await,
        false => actor.try_call("read", json!({"type": "notice"}), &[]).await,
    };
    if let Some(version) = reply.map(|reply| number(&reply["version"])) {
        assert!(version >= least, "a call gave version {version}, after a client had seen {}", newest.get());
        newest.set(newest.get().max(version));
    }
}
