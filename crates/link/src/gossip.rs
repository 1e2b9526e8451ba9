//! Tells the neighbours which links are up, and passes on what they tell.

use std::sync::Arc;

use tupled_engine::Space;

use crate::connection::Connection;
use crate::map::{Advert, Edge};
use crate::metadata::SiteId;
use crate::site::Site;
use crate::state::State;
use crate::wire::Frame;

impl Site {
    /// Brings this site's own advert up to date, and tells everyone who cares.
    pub fn advertise(&self, state: &mut State) {
        let edge =
            |open: &Arc<Connection>| Edge { session: open.session, peer: open.peer, permit: open.permit.clone() };
        let edges: Vec<Edge> = state.connections.values().map(edge).collect();
        let dialled =
            state.links.iter().filter(|(_, link)| !link.needless).map(|(name, link)| (link.private.peer, name));
        let guests =
            state.peers.iter().filter(|(_, peer)| peer.guest.is_some()).map(|(id, peer)| (Some(*id), &peer.name));
        let missing = dialled.chain(guests).filter(|(site, _)| !edges.iter().any(|edge| Some(edge.peer) == *site));
        let missing: Vec<_> = missing.map(|(site, name)| (site, name.clone())).collect();
        let own = &mut state.map.own;
        if (&own.edges, &own.missing) != (&edges, &missing) {
            (own.edges, own.missing, own.version) = (edges, missing, own.version.saturating_add(1));
            state.flood(vec![state.map.public_advert()], None);
        }
        self.map_changed(state);
    }

    pub fn learn(&self, adverts: Vec<Advert>, from: &Connection) {
        if !from.permit.transit {
            return;
        }
        let mut state = self.state.lock();
        let news: Vec<Advert> = adverts.into_iter().filter_map(|advert| state.map.learn(advert)).collect();
        if !news.is_empty() {
            let outbid = news.iter().any(|advert| advert.site == self.id());
            state.flood(news, (!outbid).then_some(from.session));
            self.map_changed(&mut state);
        }
    }

    pub fn forget_guest(&self, space: &mut Space, id: SiteId) {
        let mut state = self.state.lock();
        self.remember(space, &mut state, id, |peer| peer.guest = None);
        self.advertise(&mut state);
    }

    fn map_changed(&self, state: &mut State) {
        let State { map, asked, serving, .. } = state;
        asked.retain(|_, asked| map.is_intact(&asked.route));
        serving.retain(|_, serving| state.connections.contains_key(&serving.session));
        self.topology.send_replace(());
        self.courier.notify_one();
    }
}

impl State {
    pub fn flood(&self, adverts: Vec<Advert>, except: Option<u64>) {
        let frame = Frame::Adverts(adverts).encode();
        let hearers = self.connections.values().filter(|open| open.permit.transit && Some(open.session) != except);
        hearers.for_each(|open| open.send(frame.clone()));
    }
}
