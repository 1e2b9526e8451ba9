//! The names by which people know sites.

use std::collections::BTreeSet;

use tupled_model::error::{clip, refuse};

use crate::error::Result;
use crate::metadata::SiteId;
use crate::state::State;

impl State {
    /// What people here call a site: the name of our link to it, or else its own.
    pub fn name_of(&self, site: SiteId) -> String {
        let link = self.links.iter().find(|(_, link)| !link.needless && link.private.peer == Some(site));
        link.map_or_else(|| self.own_name_of(site), |(name, _)| name.clone())
    }

    /// Servers on different machines can have one name, and then each is shown with its id.
    pub fn own_name_of(&self, site: SiteId) -> String {
        let Some(name) = self.map.name(site).or(self.peers.get(&site).map(|peer| peer.name.as_str())) else {
            return site.to_string();
        };
        let guests = self.peers.iter().filter(|(_, peer)| peer.guest.is_some()).map(|(id, peer)| (id, &peer.name));
        let mut all = self.map.others.iter().map(|(id, advert)| (id, &advert.name)).chain(guests);
        if all.any(|(id, other)| *id != site && other == name) { format!("{name} {site}") } else { name.into() }
    }

    /// A name can mean several, when a link has led to a space that was since replaced.
    pub fn sites_named(&self, name: &str) -> BTreeSet<SiteId> {
        if let Some(id) = name.rsplit(' ').next().filter(|word| word.len() == 15).and_then(SiteId::parse) {
            return BTreeSet::from([id]);
        }
        let peers = self.peers.iter().filter(|(_, peer)| peer.name == name || peer.link.as_deref() == Some(name));
        let known = self.map.known().into_iter().filter(|site| self.map.name(*site) == Some(name));
        peers.map(|(site, _)| *site).chain(known).collect()
    }
}

pub fn require_one(name: &str, sites: &BTreeSet<SiteId>) -> Result {
    if sites.len() <= 1 {
        return Ok(());
    }
    let ids: Vec<String> = sites.iter().take(20).map(SiteId::to_string).collect();
    Err(refuse!(Invalid, "{:?} could mean several spaces; give one of their ids: {}", clip(name), ids.join(", ")))
}
