//! Tells the neighbours which links are up, and passes on what they tell.
//!
//! Each neighbour hears every update in order, so it has the version that the next one builds on. Updates wait to go
//! together, but no other message overtakes them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tupled_engine::Space;

use crate::advert::{Advert, Edge, Update};
use crate::connection::Connection;
use crate::map::Learnt;
use crate::metadata::SiteId;
use crate::site::Site;
use crate::state::State;
use crate::wire::Frame;

/// With more neighbours than this, a site pauses between rounds of news, so that their cost does not grow with its links.
const FEW: usize = 8;
const PAUSE_FOR_EACH: Duration = Duration::from_millis(1);
const WEIGH_AT_MOST_EVERY: Duration = Duration::from_secs(1);

impl Site {
    pub async fn spread_news(self: Arc<Self>) {
        loop {
            self.news.notified().await;
            let told = self.state.lock().connections.values().filter(|open| open.send_news()).count();
            if told > FEW {
                tokio::time::sleep(PAUSE_FOR_EACH * (told - FEW) as u32).await;
            }
        }
    }

    /// Has the map count towards `--max-memory`.
    pub async fn weigh_map(self: Arc<Self>) {
        let mut topology = self.topology.subscribe();
        loop {
            let bytes = self.state.lock().map.weight();
            _ = self.with_space(|space| space.map_bytes = bytes);
            tokio::time::sleep(WEIGH_AT_MOST_EVERY).await;
            _ = topology.changed().await;
        }
    }

    /// Brings this site's own advert up to date, and tells everyone who cares.
    pub fn advertise(&self, state: &mut State) {
        let State { connections, links, peers, map, .. } = &mut *state;
        let connected: BTreeSet<SiteId> = connections.values().map(|open| open.peer).collect();
        let dialled = links.iter().filter(|(_, link)| !link.needless).map(|(name, link)| (link.private.peer, name));
        let guests = peers.iter().filter(|(_, peer)| peer.guest.is_some()).map(|(id, peer)| (Some(*id), &peer.name));
        let missing = dialled.chain(guests).filter(|(site, _)| site.is_none_or(|site| !connected.contains(&site)));
        let missing = missing.map(|(site, name)| (site, name.clone())).collect();
        if !map.own.edges.keys().eq(connections.keys()) || map.own.missing != missing {
            let edge = |open: &Arc<Connection>| {
                (open.session, Box::new(Edge { peer: open.peer, permit: open.permit.clone() }))
            };
            let (edges, version) = (connections.values().map(edge).collect(), map.own.version.saturating_add(1));
            let new = Advert { site: self.id(), version, name: self.card.name.clone(), edges, missing };
            let update = new.since(&map.own);
            map.own = new;
            self.flood(state, &update.encode(), None);
        }
        self.map_changed(state);
    }

    pub fn learn(&self, state: &mut State, mut news: &[u8], from: &Connection) {
        let (mut changed, mut gaps) = (false, BTreeSet::new());
        while from.permit.transit && !news.is_empty() {
            let Ok((update, rest)) = postcard::take_from_bytes::<Update>(news) else {
                from.close(false);
                break;
            };
            let (site, encoded) = (update.site, &news[..news.len() - rest.len()]);
            let learnt = state.map.learn(update, encoded.len());
            changed |= matches!(learnt, Learnt::News | Learnt::Outbid);
            match learnt {
                Learnt::Nothing => {}
                Learnt::News => self.flood(state, encoded, Some(from.session)),
                Learnt::Outbid => self.flood(state, &state.map.own.whole().encode(), None),
                Learnt::Gap => _ = gaps.insert(site),
            }
            news = rest;
        }
        if !gaps.is_empty() {
            from.send(Frame::Gaps(gaps).encode());
        }
        if changed {
            self.map_changed(state);
        }
    }

    /// Has a neighbour hear the whole of each advert that is `wanted`.
    pub fn tell(&self, state: &State, to: &Connection, wanted: impl Fn(&Advert) -> bool) {
        for update in state.map.adverts().filter(|advert| to.permit.transit && wanted(advert)).map(Advert::whole) {
            to.add_news(&update.encode());
        }
        to.send_news();
    }

    fn flood(&self, state: &State, update: &[u8], except: Option<u64>) {
        for open in state.connections.values().filter(|open| open.permit.transit && Some(open.session) != except) {
            open.add_news(update);
            self.news.notify_one();
        }
    }

    pub fn forget_guest(&self, space: &mut Space, id: SiteId) {
        let mut state = self.state.lock();
        self.remember(space, &mut state, id, |peer| peer.guest = None);
        self.advertise(&mut state);
    }

    fn map_changed(&self, state: &mut State) {
        let State { map, asked, branches, serving, .. } = state;
        asked.retain(|_, asked| map.is_intact(&asked.route));
        branches.retain(|_, branch| state.connections.contains_key(&branch.session));
        serving.retain(|_, serving| state.connections.contains_key(&serving.session));
        self.topology.send_replace(());
        self.courier.notify_one();
    }
}
