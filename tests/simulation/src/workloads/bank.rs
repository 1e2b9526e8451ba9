//! A transaction happens whole and once if its commit succeeds, and not at all otherwise. A follower sees just that.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use serde_json::{Value, json};
use tupled::Code;

use crate::actor::{Actor, Stage, number};

const NAME: &str = "bank";
const SPACE: &str = "main";
const ACCOUNTS: usize = 3;
const OPENING_BALANCE: u64 = 100_000;

/// How a transaction may end early.
const ENDED: &[Code] = &[Code::Lost, Code::Conflict];

#[derive(Clone, Copy)]
struct Transfer {
    serial: u64,
    from: usize,
    to: usize,
    amount: u64,
}

pub async fn run(stage: Rc<Stage>) {
    let auditor = stage.actor(NAME, SPACE).await;
    let open = |key| json!({"op": "write", "type": "account", "key": format!("{key}"), "data": [OPENING_BALANCE]});
    auditor.call("atomic", json!({"steps": Vec::from_iter((0..ACCOUNTS).map(open))})).await;
    let cursor = auditor.call("follow", json!({"type": "transfer"})).await["cursor"].take();

    let (committed, serial, tellers) = (RefCell::new(Vec::new()), Cell::new(0), Cell::new(2));
    let teller = async || {
        let mut actor = stage.actor(NAME, SPACE).await;
        while actor.goes_on(2500).await {
            let from = actor.random.usize(..ACCOUNTS);
            let (to, amount) = ((from + actor.random.usize(1..ACCOUNTS)) % ACCOUNTS, actor.random.u64(1..100));
            let transfer = Transfer { serial: serial.replace(serial.get() + 1), from, to, amount };
            let Some(begun) = actor.try_call("begin", json!({"lease": "2s"}), &[]).await else { continue };
            match transact(&actor, &begun["txn"], transfer).await {
                Some(_) => committed.borrow_mut().push(transfer),
                None => _ = actor.try_call("abort", json!({"txn": begun["txn"]}), ENDED).await,
            }
            if let Some(balances) = balances(&actor, "0").await {
                let total = balances.iter().sum::<u64>();
                assert_eq!(total, OPENING_BALANCE * ACCOUNTS as u64, "a reader saw half of a transaction");
            }
        }
        tellers.set(tellers.get() - 1);
    };
    let ((), (), (seen, saw_all)) = tokio::join!(teller(), teller(), follow(&auditor, cursor, &tellers));

    auditor.outlast_power_cut().await;
    let (mut expected, mut serials) = (vec![OPENING_BALANCE; ACCOUNTS], Vec::new());
    for Transfer { serial, from, to, amount } in committed.take() {
        (expected[from], expected[to]) = (expected[from] - amount, expected[to] + amount);
        serials.push(serial);
    }
    let stored: Vec<_> = auditor.list("transfer").await.iter().map(|data| number(&data[0])).collect();
    assert_eq!(sorted(&stored), sorted(&serials), "the stored transfers are not those that were committed");
    assert_eq!(balances(&auditor, "30s").await, Some(expected), "the balances do not follow from the transfers");
    serials.retain(|serial| saw_all || seen.contains(serial));
    assert_eq!(sorted(&seen), sorted(&serials), "a follower did not see each committed transfer once");
}

fn sorted(numbers: &[u64]) -> Vec<u64> {
    let mut numbers = numbers.to_vec();
    numbers.sort_unstable();
    numbers
}

async fn transact(actor: &Actor, txn: &Value, Transfer { serial, from, to, amount }: Transfer) -> Option<Value> {
    for (account, change) in [(from, -(amount as i64)), (to, amount as i64)] {
        let key = account.to_string();
        let take = json!({"type": "account", "key": key, "wait": "200ms", "txn": txn});
        let balance = actor.try_call("take", take, ENDED).await?["data"][0].as_i64()?;
        let write = json!({"type": "account", "key": key, "data": [balance + change], "txn": txn});
        actor.try_call("write", write, ENDED).await?;
    }
    actor.try_call("write", json!({"type": "transfer", "data": [serial], "txn": txn}), ENDED).await?;
    actor.try_call("commit", json!({"txn": txn}), ENDED).await
}

/// `None` while a transaction holds an account.
async fn balances(actor: &Actor, wait: &str) -> Option<Vec<u64>> {
    let reads = (0..ACCOUNTS).map(|key| json!({"op": "read", "type": "account", "key": key.to_string()}));
    let entries = actor.call("atomic", json!({"steps": Vec::from_iter(reads), "wait": wait})).await;
    Some(entries.as_array()?.iter().map(|entry| number(&entry["data"][0])).collect())
}

/// Gives the transfers that it saw, and whether it was never told that it had missed some.
async fn follow(actor: &Actor, mut cursor: Value, tellers: &Cell<u8>) -> (Vec<u64>, bool) {
    let (mut seen, mut saw_all) = (Vec::new(), true);
    loop {
        let is_last = tellers.get() == 0;
        let arguments = json!({"type": "transfer", "after": cursor, "wait": "1s"});
        let Some(mut page) = actor.try_call("follow", arguments, &[Code::TooOld]).await else {
            (cursor, saw_all) = (Value::Null, false);
            continue;
        };
        cursor = page["cursor"].take();
        let events = page["events"].as_array().expect("a page has events");
        seen.extend(events.iter().map(|event| number(&event["entry"]["data"][0])));
        if is_last && events.is_empty() {
            return (seen, saw_all);
        }
    }
}
