//! No entry is lost or doubled, whatever happens to connections and futures.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::sync::Barrier;
use tupled::{Code, RunningJob, Space};
use tupled_e2e::{Direction, Proxy, Server, eventually, soon, until_waiters};

#[derive(Default)]
struct Tally {
    taken: Vec<(u32, u32)>,
    dropped: usize,
}

/// Each of eight takers has entries of its own, so that a reply to the wrong caller shows.
async fn pass_through(space: &Space, entries: u32, tally: &Arc<Mutex<Tally>>) {
    const TAKERS: u32 = 8;
    let writers = (0..TAKERS).map(|taker| {
        let space = space.clone();
        tokio::spawn(async move {
            for number in (taker..entries).step_by(TAKERS as usize) {
                space.write("item", (taker, number)).await.unwrap();
            }
        })
    });
    let takers = (0..TAKERS).map(|taker| {
        let (space, tally, mut random) = (space.clone(), tally.clone(), fastrand::Rng::with_seed(taker.into()));
        tokio::spawn(async move {
            let (mut left, mut usual) = (entries / TAKERS, Duration::ZERO);
            while left > 0 {
                let wait = if random.bool() { "forever" } else { "0" };
                let take = space.take::<(u32, u32)>("item").matching(json!([taker, {}])).wait(wait);
                // A limit near the last call's time drops the future at every stage, on a fast machine or a slow one.
                let impatient = random.u8(..4) == 0;
                let limit = if impatient { usual.mul_f64(random.f64()) } else { Duration::MAX };
                let started = std::time::Instant::now();
                match tokio::time::timeout(limit, take).await.map(Result::unwrap) {
                    Ok(Some(entry)) => {
                        assert_eq!(entry.data.0, taker);
                        tally.lock().unwrap().taken.push(entry.data);
                        (left, usual) = (left - 1, started.elapsed());
                    }
                    Ok(None) => {}
                    Err(_) => tally.lock().unwrap().dropped += 1,
                }
            }
        })
    });
    soon("every entry to be taken", try_join_all(writers.chain(takers))).await.unwrap();
    let mut numbers: Vec<_> = tally.lock().unwrap().taken.iter().map(|&(_, number)| number).collect();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..entries), "an entry came twice");
    assert_eq!(space.count("item").await.unwrap().count, 0);
}

#[tokio::test]
async fn ten_thousand_entries_arrive_once_each_through_cuts_dropped_takes_and_a_crash() {
    let mut server = Server::durable().await;
    let proxy = Proxy::to(server.address()).await;
    proxy.cut_at_random(0.01);
    let (space, tally) = (proxy.connect().await, Arc::<Mutex<Tally>>::default());
    let crash = async {
        eventually("half of the entries", async || tally.lock().unwrap().taken.len() > 5000).await;
        server.restart().await;
    };
    tokio::join!(pass_through(&space, 10_000, &tally), crash);
    let (cuts, dropped) = (proxy.random_cuts(), tally.lock().unwrap().dropped);
    println!("{cuts} connections cut, {dropped} takes dropped");
    assert!(cuts > 50 && dropped > 50);
}

#[tokio::test]
async fn takes_dropped_through_a_slow_proxy_lose_nothing_and_confuse_nobody() {
    let server = Server::in_memory().await;
    let proxy = Proxy::to(server.address()).await;
    proxy.delay(Duration::from_millis(10));
    let tally = Arc::default();
    pass_through(&proxy.connect().await, 400, &tally).await;
    assert!(tally.lock().unwrap().dropped > 10);
}

#[tokio::test]
async fn a_take_dropped_after_its_commit_is_undone_before_close_returns() {
    let server = Server::in_memory().await;
    let proxy = Proxy::to(server.address()).await;
    let (direct, space) = (server.connect().await, proxy.connect().await);
    let take = tokio::spawn(space.take::<Value>("job").into_future());
    until_waiters(&direct, 1).await;
    proxy.stall(Direction::Replies);
    let written = direct.write("job", [1]).await.unwrap();
    assert_eq!(direct.count("job").await.unwrap().count, 0);
    proxy.cut();
    take.abort();
    assert!(take.await.unwrap_err().is_cancelled());
    space.close().await;
    assert_eq!(direct.read::<Value>("job").wait("0").await.unwrap().unwrap().id, written.id);
}

/// Lets a call be applied, then loses its reply.
async fn with_reply_lost<F: IntoFuture>(
    (server, proxy, restart): (&mut Server, &Proxy, bool),
    call: F,
    (kind, count): (&str, u64),
) -> F::Output {
    let direct = server.connect().await;
    proxy.partition(Direction::Replies);
    let sabotage = async {
        eventually("the call's effect", async || direct.count(kind).await.unwrap().count == count).await;
        if restart {
            server.restart().await;
        }
        proxy.cut();
        proxy.heal();
    };
    let (output, ()) = tokio::join!(soon("the resent call", call), sabotage);
    assert_eq!(direct.count(kind).await.unwrap().count, count, "the resend had a second effect");
    output
}

#[tokio::test]
async fn a_call_whose_reply_is_lost_has_one_effect_and_its_first_result() {
    for restart in [false, true] {
        let mut server = Server::durable().await;
        let proxy = Proxy::to(server.address()).await;
        let space = proxy.connect().await;

        let write = space.write("job", [1]);
        let first = with_reply_lost((&mut server, &proxy, restart), write, ("job", 1)).await.unwrap();
        space.write("job", [2]).await.unwrap();

        let take = space.take::<Value>("job").wait("0");
        let taken = with_reply_lost((&mut server, &proxy, restart), take, ("job", 1)).await.unwrap();
        assert_eq!(taken.unwrap().id, first.id);

        let ack = space.claim::<Value>("job").await.unwrap().ack();
        with_reply_lost((&mut server, &proxy, restart), ack, ("job", 0)).await.unwrap();

        let txn = space.begin().await.unwrap();
        txn.write("done", [1]).await.unwrap();
        with_reply_lost((&mut server, &proxy, restart), txn.commit(), ("done", 1)).await.unwrap();
    }
}

#[tokio::test]
async fn both_ends_notice_a_silently_dead_connection_and_the_wait_goes_on() {
    let server = Server::in_memory().await;
    let proxy = Proxy::to(server.address()).await;
    let direct = server.connect().await;
    let space = Space::builder(proxy.url()).heartbeat(Duration::from_millis(500)).connect().await.unwrap();
    let take = tokio::spawn(space.take::<[u32; 1]>("job").into_future());
    until_waiters(&direct, 1).await;

    proxy.partition(Direction::Both);
    let before = proxy.connections();
    until_waiters(&direct, 0).await;
    eventually("the client to dial again", async || proxy.connections() > before).await;
    proxy.heal();
    until_waiters(&direct, 1).await;

    // This time the entry goes to the dead connection, and the resend must recover it.
    proxy.stall(Direction::Both);
    direct.write("job", [7]).await.unwrap();
    assert_eq!(soon("the take", take).await.unwrap().unwrap().data, [7]);
    assert_eq!(space.count("job").await.unwrap().count, 0);
}

#[tokio::test]
async fn a_long_wait_keeps_its_place_and_its_connection_from_leg_to_leg() {
    let server = Server::in_memory().await;
    let proxy = Proxy::to(server.address()).await;
    let direct = server.connect().await;
    let space = Space::builder(proxy.url()).heartbeat(Duration::from_secs(3)).connect().await.unwrap();
    let first = tokio::spawn(space.take::<[u32; 1]>("job").into_future());
    until_waiters(&direct, 1).await;
    let _second = tokio::spawn(direct.take::<[u32; 1]>("job").into_future());
    until_waiters(&direct, 2).await;
    let connections = proxy.connections();
    let end_of_leg = async || direct.waiters().await.unwrap()[0]["until"].clone();
    for _ in 0..2 {
        let end = end_of_leg().await;
        eventually("the next leg", async || end_of_leg().await != end).await;
    }
    direct.write("job", [1]).await.unwrap();
    assert_eq!(soon("the first take", first).await.unwrap().unwrap().data, [1]);
    assert_eq!(proxy.connections(), connections);
}

#[tokio::test]
async fn a_claim_and_a_wait_outlive_a_restart_and_a_transaction_does_not() {
    let mut server = Server::durable().await;
    let space = server.connect().await;
    space.write("job", [1]).await.unwrap();
    let job = space.claim::<Value>("job").await.unwrap();
    let txn = space.begin().await.unwrap();
    let take = tokio::spawn(space.take::<[u32; 1]>("later").into_future());
    until_waiters(&space, 1).await;
    server.stop().await;
    server.start().await;
    job.ack().await.unwrap();
    assert_eq!(txn.commit().await.unwrap_err().code(), Code::Lost);
    space.write("later", [2]).await.unwrap();
    assert_eq!(soon("the take", take).await.unwrap().unwrap().data, [2]);
}

#[tokio::test]
async fn a_wait_that_has_begun_outlasts_an_outage_that_ends_other_calls() {
    let mut server = Server::in_memory().await;
    let space = Space::builder(server.url()).timeout(Duration::from_millis(50)).connect().await.unwrap();
    let read = tokio::spawn(space.read::<[u32; 1]>("job").into_future());
    until_waiters(&space, 1).await;
    server.stop().await;
    for _ in 0..3 {
        assert_eq!(space.count("job").await.unwrap_err().code(), Code::TryAgain);
    }
    server.start().await;
    space.write("job", [1]).await.unwrap();
    assert_eq!(soon("the read", read).await.unwrap().unwrap().data, [1]);
}

#[tokio::test]
async fn a_workers_result_outlasts_an_outage_that_ends_other_calls() {
    let mut server = Server::durable().await;
    let job = server.connect().await.submit::<u32>("job", [7]).await.unwrap();
    let space = Space::builder(server.url()).timeout(Duration::from_millis(50)).connect().await.unwrap();
    let meeting = Arc::new(Barrier::new(2));
    let handlers_side = meeting.clone();
    let worker = space.work("job", move |job: RunningJob<[u32; 1]>| {
        let meeting = handlers_side.clone();
        async move {
            meeting.wait().await;
            meeting.wait().await;
            Ok(job.data[0])
        }
    });
    tokio::spawn(worker.lease("10m").into_future());
    soon("the job's start", meeting.wait()).await;
    server.stop().await;
    space.count("job").await.unwrap_err();
    meeting.wait().await;
    for _ in 0..3 {
        assert_eq!(space.count("job").await.unwrap_err().code(), Code::TryAgain);
    }
    server.start().await;
    assert_eq!(soon("the result", job.result()).await.unwrap(), 7);
}

#[tokio::test]
async fn a_holder_that_is_cut_off_learns_that_its_lease_has_run_out() {
    let server = Server::in_memory().await;
    let proxy = Proxy::to(server.address()).await;
    let space = proxy.connect().await;
    space.write("lock", json!({})).await.unwrap();
    let hold = space.hold("lock").lease("300ms").await.unwrap();
    proxy.partition(Direction::Both);
    soon("the loss", hold.lost()).await;
    let next = soon("the lock", server.connect().await.hold("lock")).await.unwrap();
    assert!(next.fence() > hold.fence());
    proxy.heal();
    assert_eq!(hold.release().await.unwrap_err().code(), Code::Lost);
}
