//! Clients on every node, through every kind of fault in a seeded order.
//!
//! `TUPLED_FAULT_ROUNDS` makes it longer, `TUPLED_FAULT_SEED` different, and `TUPLED_FAULT_NODES` larger.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use tupled::{Mode, Space};
use tupled_e2e::history::{Record, Recording, is_linearizable};
use tupled_e2e::{bank, eventually, soon};

use crate::rig::{Rig, is_unavailable};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAll,
    Pause,
    Isolate,
    /// The node can send, but hears nothing.
    Deafen,
    Mute,
    /// A partition about as long as an election time-out, so that some proposals are dropped and later ones not.
    Blip,
    RemoveAndAdd,
    WipeAndReplace,
}

use Fault::*;

const FAULTS: [Fault; 9] = [Kill, KillAll, Pause, Isolate, Deafen, Mute, Blip, RemoveAndAdd, WipeAndReplace];
/// How many calls are answered before each fault, and again after it.
const CALLS: usize = 200;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Ends once the other nodes have shown that they serve without the victim. Gives the time for which they had to.
async fn inflict(
    rig: &mut Rig,
    fault: Fault,
    victim: usize,
    recording: &Recording,
    random: &mut fastrand::Rng,
) -> Range<i64> {
    let others = rig.others(victim);
    let majority = rig.connect(&others).await;
    let (began, clients) = (recording.now(), 2 * rig.nodes.len());
    let carry_on = async || {
        let struck = recording.now();
        majority.write("proof", [0]).await.unwrap();
        // Each client may have had one call under way.
        recording.advance(clients + 20).await;
        struck..recording.now()
    };
    let lasted = match fault {
        Kill => {
            rig.nodes[victim].kill().await;
            let lasted = carry_on().await;
            rig.nodes[victim].start().await;
            lasted
        }
        KillAll => {
            futures_util::future::join_all(rig.nodes.iter_mut().map(|node| node.kill())).await;
            rig.start_all().await;
            began..recording.now()
        }
        Pause => {
            rig.nodes[victim].signal("STOP").await;
            let lasted = carry_on().await;
            rig.nodes[victim].signal("CONT").await;
            lasted
        }
        Isolate | Deafen | Mute => {
            match fault {
                Deafen => others.iter().for_each(|other| rig.network.block(*other, victim)),
                Mute => others.iter().for_each(|other| rig.network.block(victim, *other)),
                _ => rig.isolate(victim),
            }
            carry_on().await
        }
        Blip => {
            rig.isolate(victim);
            tokio::time::sleep(Duration::from_millis(random.u64(300..900))).await;
            began..recording.now()
        }
        RemoveAndAdd => {
            rig.change("remove", victim, others[0]).await;
            let lasted = carry_on().await;
            rig.change("add", victim, others[0]).await;
            lasted
        }
        WipeAndReplace => {
            rig.wipe(victim).await;
            let lasted = carry_on().await;
            rig.nodes[victim].start().await;
            rig.change("add", victim, others[0]).await;
            lasted
        }
    };
    rig.network.heal();
    lasted
}

/// A history that ended before its fault, or sat it out, would say nothing about it.
fn assert_overlaps(history: &[Record], fault: Fault, Range { start, end }: Range<i64>) {
    let has = |is_wanted: &dyn Fn(&Record) -> bool| history.iter().any(is_wanted);
    assert!(has(&|call| call.returned < start), "no call was answered before {fault:?}");
    assert!(has(&|call| call.called <= start && start <= call.returned), "{fault:?} met no call under way");
    let was_served = has(&|call| start < call.called && call.returned < end);
    assert!(was_served || matches!(fault, KillAll | Blip), "no call was made and answered during {fault:?}");
    assert!(has(&|call| end < call.called), "no call was made after {fault:?}");
}

/// Under load, a cut-off leader's reads queue behind its writes. Only an idle one would be free to answer stale.
async fn read_from_an_idle_deposed_leader(rig: &Rig, round: u64) {
    let leader = rig.settled().await;
    let majority = rig.connect(&rig.others(leader)).await;
    rig.isolate(leader);
    majority.write("round", [round]).await.unwrap();
    let read = rig.raw(leader, &format!("READ main round [{round}]")).await;
    assert!(is_unavailable(&read), "a node that is cut off answered {read}");
    rig.network.heal();
}

async fn transfer_until(done: &Cell<bool>, space: &Space, mode: Mode, seed: u64) -> Vec<u64> {
    let (mut random, mut committed) = (fastrand::Rng::with_seed(seed), Vec::new());
    while !done.get() {
        committed.extend(bank::transfer(space, mode, &mut random).await);
    }
    committed
}

/// Writes 0, 1, 2 and so on until `done`, and checks that a follower sees each once and in order.
async fn count_until(done: &Cell<bool>, writer: &Space, follower: &Space) {
    let mut events = follower.follow::<(u64, bool)>("tick").await.unwrap();
    let write = async {
        for tick in 0.. {
            let is_last = done.get();
            writer.write("tick", (tick, is_last)).await.unwrap();
            if is_last {
                break;
            }
        }
    };
    let follow = async {
        for expected in 0.. {
            let (tick, is_last) = events.next().await.unwrap().entry.unwrap().data;
            assert_eq!(tick, expected, "a follower saw a gap or a repeat");
            if is_last {
                break;
            }
        }
    };
    tokio::join!(write, follow);
}

#[tokio::test]
async fn histories_stay_linearizable_and_the_books_balance_through_faults() {
    let (seed, rounds) = (setting("TUPLED_FAULT_SEED", 1), setting("TUPLED_FAULT_ROUNDS", FAULTS.len() as u64));
    let all: Vec<_> = (0..setting("TUPLED_FAULT_NODES", 3) as usize).collect();
    let (mut rig, mut random) = (Rig::running(all.len(), &[]).await, fastrand::Rng::with_seed(seed));
    let anywhere = rig.connect(&all).await;
    bank::open_accounts(&anywhere).await;
    let (mut pending, mut acknowledged, mut calls) = (Vec::new(), BTreeSet::new(), 0);
    let began = Instant::now();
    for round in 0..rounds {
        if pending.is_empty() {
            pending.extend(FAULTS);
            random.shuffle(&mut pending);
            read_from_an_idle_deposed_leader(&rig, round).await;
        }
        let (fault, leader) = (pending.pop().unwrap(), rig.settled().await);
        let victim = if random.u8(..4) > 0 { leader } else { rig.others(leader)[random.usize(..all.len() - 1)] };
        eprintln!("{:.0?}: seed {seed}, round {round}: {fault:?} node {victim}, while {leader} leads", began.elapsed());
        let mut clients = Vec::new();
        for node in &rig.nodes {
            clients.push(node.connect().await.with_name(format!("round{round}")).unwrap());
        }
        let (ticker, follower) = (clients[leader].clone(), clients[random.usize(..all.len())].clone());
        let tellers = [rig.nodes[victim].connect().await, anywhere.clone()];
        let (done, round_seed) = (Cell::new(false), seed * 100_000 + round);
        let histories = async {
            let recording = Recording::start([clients.clone(), clients].concat(), 3, round_seed);
            eventually("the load to begin", async || ticker.count("tick").await.unwrap().count >= 5).await;
            recording.advance(CALLS).await;
            let lasted = inflict(&mut rig, fault, victim, &recording, &mut random).await;
            recording.advance(CALLS).await;
            let history = recording.finish().await;
            assert_overlaps(&history, fault, lasted);
            done.set(true);
            history
        };
        let load = async {
            tokio::join!(
                histories,
                transfer_until(&done, &tellers[0], Mode::Locking, round_seed * 2),
                transfer_until(&done, &tellers[1], Mode::Optimistic, round_seed * 2 + 1),
                count_until(&done, &ticker, &follower),
            )
        };
        let (history, locking, optimistic, ()) = soon("the round to end", load).await;
        assert!(is_linearizable(&history), "round {round} of seed {seed} is not linearizable");
        acknowledged.extend(locking.into_iter().chain(optimistic));
        calls += history.len();
    }
    let receipts = bank::audit(&anywhere).await;
    assert!(acknowledged.is_subset(&receipts), "an acknowledged transfer was lost");
    assert!(!acknowledged.is_empty());
    eprintln!("{rounds} faults, {calls} checked calls, {} transfers", receipts.len());
}
