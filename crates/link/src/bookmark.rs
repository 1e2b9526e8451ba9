//! The cursor of a follower of linked spaces. It holds the follower's whole position, so no site keeps anything for it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use tupled_model::error::{clip, invalid};
use tupled_model::request::MERGED_CURSOR;
use tupled_model::token::Cursor;

use crate::clocks::Reading;
use crate::error::Result;
use crate::map::MOST_SITES;
use crate::metadata::SiteId;

/// Stands for the follower's own space, which has no id until it is linked.
pub const HERE: SiteId = SiteId(0);

#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    /// Each space is listed first, and again after a gap.
    pub lists: bool,
    /// A listing has begun since the last `synced`.
    pub owes_synced: bool,
    /// When following began. With none, a space that is met later is followed from its oldest change.
    pub since: Option<Reading>,
    pub places: BTreeMap<SiteId, Place>,
}

#[derive(Serialize, Deserialize)]
pub struct Place {
    /// It stays as it was first shown, since a copy is keyed by it.
    pub name: String,
    /// `None` after a gap.
    pub cursor: Option<String>,
    /// A digest of what the links let through. One cursor cannot span two filters.
    pub filter: u32,
}

impl Place {
    pub fn is_listing(&self) -> bool {
        self.cursor.as_deref().and_then(|cursor| Cursor::parse(cursor).ok()).is_none_or(|at| at.listing.is_some())
    }
}

impl Bookmark {
    pub fn parse(text: &str) -> Result<Bookmark> {
        let bytes = text.strip_prefix(MERGED_CURSOR).and_then(|rest| URL_SAFE_NO_PAD.decode(rest).ok());
        let is_sound = |bookmark: &Bookmark| {
            let mut cursors = bookmark.places.values().filter_map(|place| place.cursor.as_deref());
            bookmark.places.len() <= 2 * MOST_SITES && cursors.all(|cursor| Cursor::parse(cursor).is_ok())
        };
        bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok()).filter(is_sound).ok_or_else(|| {
            let advice = "pass the \"cursor\" of an earlier reply that had a scope, or start";
            invalid!("after: {:?} is not a cursor for linked spaces; {advice}", clip(text))
        })
    }

    pub fn spelled(&self) -> String {
        let mut text = String::from(MERGED_CURSOR);
        URL_SAFE_NO_PAD.encode_string(postcard::to_allocvec(self).expect("a bookmark can be encoded"), &mut text);
        text
    }

    /// The `after` with which a space is to be asked.
    pub fn after(&self, site: SiteId) -> Option<&str> {
        match self.places.get(&site) {
            Some(Place { cursor: Some(cursor), .. }) => Some(cursor),
            Some(_) => (!self.lists).then_some("start"),
            None => self.since.is_none().then_some("start"),
        }
    }

    /// Makes a place for a space that has none, under a name that no other has.
    pub fn place(&mut self, site: SiteId, name: &str) -> &mut Place {
        let is_new = !self.places.contains_key(&site);
        let is_taken = is_new && self.places.values().any(|place| place.name == name);
        self.places.entry(site).or_insert_with(|| Place {
            name: if is_taken { format!("{name} {site}") } else { name.into() },
            cursor: None,
            filter: 0,
        })
    }
}
