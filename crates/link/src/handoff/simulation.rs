//! Real spaces trade entries over a network that loses, repeats and reorders, and crash between any two steps.

use std::collections::BTreeMap;
use std::ops::Range;

use tupled_engine::{CallerId, Space};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::entry::{Entry, State};
use tupled_model::json::Json;
use tupled_model::limits::Limits;
use tupled_model::log_record::Chunk;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::parse::Parser;
use tupled_model::time::Now;
use tupled_model::token::Id;

use super::ledger::receive;
use super::outbox::Outbox;
use super::parcel::{Attachment, Purpose, Rivalry, Trip, UNNUMBERED, Verdict};
use crate::entries;
use crate::metadata::{self, SiteId};
use crate::wire::Message;

const SITES: usize = 3;
const NOW: u64 = 1_767_607_200_000;

/// From, to, and the message as it is on the wire.
type Packet = (usize, usize, Vec<u8>);

struct Node {
    space: Space,
    outbox: Outbox,
    disk: Vec<Vec<u8>>,
    /// Lost in a crash, apart from any part of the start that happened to reach the disk.
    unsynced: Vec<Vec<u8>>,
    /// What may be sent after the next sync.
    held: Vec<Packet>,
}

fn site(node: usize) -> SiteId {
    SiteId(node as u64 + 1)
}

fn replayed(disk: &[Vec<u8>], seed: u64) -> Space {
    let now = Now::at(NOW);
    let mut space = Space::new("main", Limits::default(), now, seed, true, Default::default());
    disk.iter().for_each(|records| space.replay(Chunk { space: "main", now, weight: 0, records }).unwrap());
    space.resume(now, seed, false);
    space
}

impl Node {
    fn boot(node: usize, disk: Vec<Vec<u8>>, seed: u64) -> Node {
        let mut space = replayed(&disk, seed);
        Node { outbox: Outbox::recover(site(node), &mut space), space, disk, unsynced: Vec::new(), held: Vec::new() }
    }

    fn flush(&mut self) {
        self.space.wake_favouring(&[]);
        self.unsynced.extend(self.space.flush(|chunk| chunk.records.to_vec()));
    }

    fn write(&mut self, number: u64, key: Option<u64>) {
        let mut call = Call::new(Op::Write, "main").with(Param::Type, "coin").with(Param::Data, format!("[{number}]"));
        if let Some(key) = key {
            call.set(Param::Key, key.to_string());
        }
        let request = Parser::new(Limits::default()).parse(&call, Access::full()).unwrap();
        self.space.handle(Now::at(NOW), CallerId(number + 1), request).unwrap();
        self.flush();
        self.disk.append(&mut self.unsynced);
    }

    /// Writes a coin that is to replace the one with the key 0 at another node.
    fn send(&mut self, number: u64, to: usize) {
        self.write(number, None);
        let entry = metadata::entries(&mut self.space, "coin", None).pop().unwrap();
        let purpose = Purpose::Write { rivalry: Rivalry::Replace, needs_disk: false, has_default_ttl: true };
        let (id, trip) = (entry.id, Trip { to: site(to), number: UNNUMBERED, purpose, dead: false, leads: false });
        let attachment = Attachment { trip: Some(trip), key: Some("0".into()), ..Attachment::default() };
        entries::start_move(&mut self.space, entry, attachment.text());
        self.outbox.post(&mut self.space, id);
        self.flush();
        self.disk.append(&mut self.unsynced);
    }

    fn resume(&mut self) {
        self.outbox.resume(&mut self.space);
        self.flush();
    }
}

/// Each entry's number, id and state, in order of id.
fn coins(space: &mut Space) -> Vec<(u64, Id, State)> {
    let number = |entry: &Entry| Json::new(entry.data()).elements().next().unwrap().integer().unwrap();
    metadata::entries(space, "coin", None).iter().map(|entry| (number(entry), entry.id, entry.state())).collect()
}

struct World {
    random: fastrand::Rng,
    nodes: Vec<Node>,
    network: Vec<Packet>,
    /// What each disk holds, as a restart would find it.
    durable: Vec<Vec<(u64, Id, State)>>,
    verdicts: BTreeMap<&'static str, usize>,
}

impl World {
    fn new(seed: u64) -> World {
        let nodes = (0..SITES).map(|node| Node::boot(node, Vec::new(), seed + node as u64)).collect();
        let (network, durable, verdicts) = (Vec::new(), vec![Vec::new(); SITES], BTreeMap::new());
        World { random: fastrand::Rng::with_seed(seed), nodes, network, durable, verdicts }
    }

    fn post(&mut self, from: usize, to: usize, message: &Message) {
        self.nodes[from].flush();
        self.nodes[from].held.push((from, to, postcard::to_allocvec(message).unwrap()));
    }

    fn depart(&mut self, from: usize, id: Id, to: usize, purpose: Purpose) {
        let node = &mut self.nodes[from];
        node.outbox.depart(&mut node.space, id, site(to), purpose);
        node.flush();
    }

    fn offer(&mut self, from: usize, to: usize) {
        let node = &mut self.nodes[from];
        node.outbox
            .offer(&node.space, site(to), |_| true)
            .into_iter()
            .for_each(|offer| self.post(from, to, &Message::Offer(offer)));
    }

    fn sync(&mut self, at: usize) {
        let node = &mut self.nodes[at];
        node.disk.append(&mut node.unsynced);
        self.network.append(&mut node.held);
        self.durable[at] = coins(&mut node.space);
    }

    fn crash(&mut self, at: usize) {
        let node = &mut self.nodes[at];
        node.disk.extend(node.unsynced.drain(..self.random.usize(..=node.unsynced.len())));
        *node = Node::boot(at, std::mem::take(&mut node.disk), self.random.u64(..));
        self.durable[at] = coins(&mut node.space);
    }

    fn deliver(&mut self, (from, to, bytes): Packet, closed: bool) {
        let node = &mut self.nodes[to];
        match postcard::from_bytes(&bytes).unwrap() {
            Message::Offer(offer) => {
                let (verdicts, _) = receive(&mut node.space, site(from), &offer, closed.then_some("closed"));
                self.post(to, from, &Message::Verdicts(verdicts));
            }
            Message::Verdicts(verdicts) => {
                let settled = node.outbox.settle(&mut node.space, site(from), "there", verdicts);
                node.flush();
                *self.verdicts.entry("accepted").or_default() += settled.delivered.len();
                for (_, verdict) in settled.returned {
                    assert_ne!(verdict, Verdict::Forgotten, "only a restored source may be told that");
                    *self
                        .verdicts
                        .entry(if let Verdict::Refused(_) = verdict { "refused" } else { "deferred" })
                        .or_default() += 1;
                }
            }
            _ => unreachable!(),
        }
    }

    fn pair(&mut self) -> (usize, usize) {
        let from = self.random.usize(..SITES);
        (from, (from + self.random.usize(1..SITES)) % SITES)
    }

    /// Anything but a departure.
    fn stumble(&mut self, may_close: bool) {
        let ((from, to), packet) = (self.pair(), self.random.usize(..self.network.len().max(1)));
        let closed = may_close && self.random.u8(..10) == 0;
        match self.random.u8(..100) {
            0..25 => self.offer(from, to),
            25..50 => self.sync(from),
            50..54 => self.crash(from),
            54..62 => self.nodes[from].outbox.rewind(site(to)),
            _ if self.network.is_empty() => {}
            62..68 => _ = self.network.swap_remove(packet),
            68..78 => self.deliver(self.network[packet].clone(), closed),
            _ => {
                let packet = self.network.swap_remove(packet);
                self.deliver(packet, closed);
            }
        }
    }

    /// The faults end. Stale copies that are still in the network arrive too.
    fn heal(&mut self) {
        for _ in 0..4 {
            for (from, to) in (0..SITES).flat_map(|from| (0..SITES).map(move |to| (from, to))) {
                self.nodes[from].outbox.rewind(site(to));
                self.offer(from, to);
                self.sync(from);
            }
            std::mem::take(&mut self.network).into_iter().for_each(|packet| self.deliver(packet, false));
        }
        (0..SITES).for_each(|node| self.sync(node));
    }

    /// A reply shows only what is durable, so the disks say what can be had.
    fn check(&self, numbers: Range<u64>, settled: bool, seed: u64) {
        for number in numbers {
            let copies = || self.durable.iter().flatten().filter(|coin| coin.0 == number);
            let at_home = copies().filter(|coin| coin.2 != State::Moving).count();
            assert!(at_home <= 1, "seed {seed}: {number} can be had twice");
            assert!(copies().count() >= 1, "seed {seed}: {number} is on no disk");
            assert!(!settled || (at_home, copies().count()) == (1, 1), "seed {seed}: {number} never settled");
        }
    }
}

#[test]
fn an_entry_is_never_available_twice_or_nowhere_for_good() {
    let mut verdicts = BTreeMap::<_, usize>::new();
    for seed in 0..200 {
        let mut world = World::new(seed);
        for number in 0..12 {
            // Some share a key with an entry at another site, so that they are refused.
            world.nodes[number as usize % SITES].write(number, (number < 6).then_some(number / 3));
        }
        (0..SITES).for_each(|node| world.sync(node));
        for _ in 0..500 {
            let (from, to) = world.pair();
            if world.random.u8(..5) > 0 {
                world.stumble(true);
            } else if let Some((_, id, _)) = world.random.choice(coins(&mut world.nodes[from].space)) {
                let purpose = if world.random.bool() { Purpose::Search(1) } else { Purpose::Leave };
                world.depart(from, id, to, purpose);
            }
            world.check(0..12, false, seed);
        }
        world.heal();
        world.check(0..12, true, seed);
        world.verdicts.into_iter().for_each(|(verdict, count)| *verdicts.entry(verdict).or_default() += count);
    }
    assert!(verdicts.len() == 3 && verdicts.values().all(|count| *count > 100), "too little happened: {verdicts:?}");
}

#[test]
fn forwarded_entries_arrive_in_order_whatever_the_network_does() {
    for seed in 0..60 {
        let mut world = World::new(seed);
        (0..20).for_each(|number| world.nodes[0].write(number, None));
        for step in 0..420 {
            let next = coins(&mut world.nodes[0].space).into_iter().find(|coin| coin.2 == State::Ready);
            if let Some((_, id, _)) = next.filter(|_| step >= 400 || world.random.u8(..10) == 0) {
                world.depart(0, id, 1, Purpose::Forward { replace: false });
            } else if step < 400 {
                world.stumble(false);
            }
        }
        world.heal();
        assert_eq!(Vec::from_iter(world.durable[1].iter().map(|coin| coin.0)), Vec::from_iter(0..20), "seed {seed}");
    }
}

#[test]
fn a_write_that_is_put_off_never_replaces_a_later_one() {
    for seed in 0..100 {
        let (mut world, mut sent, mut latest) = (World::new(seed), 0, 0);
        // The third node refuses the second's coin, which is then moving for a while and comes back.
        (1..SITES).for_each(|node| world.nodes[node].write(0, Some(0)));
        world.sync(1);
        for _ in 0..800 {
            match world.random.u8(..100) {
                0..4 => {
                    sent += 1;
                    world.nodes[0].send(sent, 1);
                }
                4 => {
                    let id = coins(&mut world.nodes[1].space)[0].1;
                    world.depart(1, id, 2, Purpose::Search(1));
                }
                5..10 => world.nodes[0].resume(),
                _ => world.stumble(false),
            }
            let number = world.durable[1][0].0;
            assert!(number >= std::mem::replace(&mut latest, number), "seed {seed}: {number} came late");
        }
        for _ in 0..3 {
            world.heal();
            world.nodes[0].resume();
        }
        assert_eq!((world.durable[0].len(), world.durable[1][0].0), (0, sent), "seed {seed}");
    }
}

#[test]
fn a_restored_source_buries_an_entry_whose_verdict_is_forgotten() {
    let mut world = World::new(1);
    world.nodes[0].write(7, None);
    let id = coins(&mut world.nodes[0].space)[0].1;
    world.depart(0, id, 1, Purpose::Search(1));
    world.sync(0);
    let backup = world.nodes[0].disk.clone();
    world.heal();

    let mut source = Node::boot(0, backup, 2);
    let offer = source.outbox.offer(&source.space, site(1), |_| true).unwrap();
    let (verdicts, _) = receive(&mut world.nodes[1].space, site(0), &offer, None);
    source.outbox.settle(&mut source.space, site(1), "there", verdicts);
    assert_eq!(coins(&mut source.space), [(7, id, State::Dead)]);
    assert_eq!(coins(&mut world.nodes[1].space).len(), 1);
}
